//! What a decoded record says about a cart.

use serde::{Deserialize, Serialize};

use super::cart::Cart;
use super::null::{KeyHash, Null};
use super::record::{Place, Source};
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
    /// Its `updated_at`. For a removal that has none, when it was sent.
    pub time: Time,
    /// Its record's key, unless that names the cart or there is none.
    pub foreign_key: Option<KeyHash>,
    /// Debezium sent it, so its place in the partition is its place in the table's history.
    pub is_from_log: bool,
    pub content: Content,
}

impl State {
    /// That of a removal in format 1. It was no later than the null value that followed it.
    pub(super) const UNKNOWN_TIME: Time = Time::MAX;

    /// One that came from nowhere, and is before all others of its version.
    pub fn made_up(version: Version, content: Content) -> Self {
        Self {
            version,
            place: Place {
                source: Source::Post,
                offset: 0,
            },
            time: Time::MIN,
            foreign_key: None,
            is_from_log: false,
            content,
        }
    }

    pub(super) fn is_made_up(&self) -> bool {
        self.time == Time::MIN
    }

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

/// What the merge takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    State(State),
    Null(Null),
}

impl Fact {
    /// When it happened. If that is not known, it was long ago.
    pub fn time(&self) -> Time {
        match self {
            Self::State(state) if state.time == State::UNKNOWN_TIME => Time::MIN,
            Self::State(state) => state.time,
            Self::Null(null) => null.time,
        }
    }
}

/// What a record says about one cart.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub id: String,
    pub fact: Fact,
    /// The state's value in each field of the pod's indexes, filtered or not, or [`NOT_PLAIN`](super::NOT_PLAIN).
    /// Deletes and null values have none.
    pub keys: Option<Vec<Option<String>>>,
    /// The places in `keys` whose field is not there at all, even as null.
    pub absent_keys: Vec<usize>,
}

impl Event {
    pub fn without_keys(id: String, fact: Fact) -> Self {
        Self {
            id,
            fact,
            keys: None,
            absent_keys: Vec::new(),
        }
    }

    pub fn null(id: String, null: Null) -> Self {
        Self::without_keys(id, Fact::Null(null))
    }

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
