//! What a decoded record says about a cart.

use serde::{Deserialize, Serialize};

use super::cart::Cart;
use super::record::Place;
use crate::time::Time;

/// Of two states of a cart, the one with the higher version wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub i64);

/// A cart to serve, or the reason that there is none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Cart {
        cart: Cart,
        /// The JSON of the filter fields that the cart does not show, for `export`.
        unkept: Vec<String>,
    },
    Deleted,
    Filtered,
}

/// One version of a cart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    pub version: Version,
    pub place: Place,
    pub content: Content,
}

impl State {
    pub fn cart(&self) -> Option<&Cart> {
        match &self.content {
            Content::Cart { cart, .. } => Some(cart),
            Content::Deleted | Content::Filtered => None,
        }
    }

    pub fn updated_at(&self) -> Option<Time> {
        self.cart().map(|cart| cart.updated_at)
    }

    /// The highest wins: by version, then a removal over a cart, then the later place.
    pub fn rank(&self) -> (Version, bool, Place) {
        (self.version, self.cart().is_none(), self.place)
    }
}

/// A record with a null value: a removal with no version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Null {
    pub place: Place,
    pub time: Time,
}

/// What the merge takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    State(State),
    Null(Null),
}

/// A decoded record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub id: String,
    pub fact: Fact,
    /// The state's key in each of the rules' indexes, filtered or not. Deletes and null values have none.
    pub keys: Option<Vec<Option<String>>>,
    /// The places in `keys` whose field is not there at all, even as null.
    pub absent_keys: Vec<usize>,
}

impl Event {
    pub fn state(&self) -> Option<&State> {
        match &self.fact {
            Fact::State(state) => Some(state),
            Fact::Null(_) => None,
        }
    }

    pub fn place(&self) -> Place {
        match &self.fact {
            Fact::State(state) => state.place,
            Fact::Null(null) => null.place,
        }
    }
}
