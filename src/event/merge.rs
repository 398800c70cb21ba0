//! The version guard: what a cart is, given any set of its events.
//!
//! [`Entry::apply`] is commutative and idempotent, so an entry depends on which events it has
//! seen and never on their order or number.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::Cart;
use crate::blob::Blob;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub i64);

/// A sequence of records with an order of its own. The order of sources settles ties between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// A topic that is made anew has a new, higher incarnation.
    Kafka {
        incarnation: i64,
        partition: i32,
    },
    Post,
}

impl Source {
    pub fn partition(self) -> Option<i32> {
        match self {
            Self::Kafka { partition, .. } => Some(partition),
            Self::Post => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub source: Source,
    pub offset: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// `unkept`: the JSON of the filter fields that the cart does not show, for `export`.
    Cart {
        cart: Cart,
        unkept: Vec<String>,
    },
    Deleted,
    /// `keys`: the groups that it would be in, for `explain`.
    Filtered {
        keys: Vec<Option<String>>,
    },
}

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
            Content::Deleted | Content::Filtered { .. } => None,
        }
    }

    pub fn updated_at(&self) -> Option<Time> {
        self.cart().map(Cart::updated_at)
    }

    fn rank(&self) -> (Version, bool, Place) {
        (self.version, self.cart().is_none(), self.place)
    }
}

/// A record with a null value: a removal with no version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Null {
    pub place: Place,
    pub time: Time,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    State(State),
    Null(Null),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub id: String,
    pub statement: Statement,
}

impl Event {
    pub fn state(&self) -> Option<&State> {
        match &self.statement {
            Statement::State(state) => Some(state),
            Statement::Null(_) => None,
        }
    }

    pub fn place(&self) -> Place {
        match &self.statement {
            Statement::State(State { place, .. }) | Statement::Null(Null { place, .. }) => *place,
        }
    }
}

/// How an event compared with what was known of its cart when its turn came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    Stale,
    Duplicate,
    /// The same version, with other content.
    Clash,
    /// A lower version, with a later time.
    Regressed,
    Refused,
}

impl Outcome {
    pub const ALL: [Self; 6] = [
        Self::Applied,
        Self::Stale,
        Self::Duplicate,
        Self::Clash,
        Self::Regressed,
        Self::Refused,
    ];

    pub fn name(self) -> &'static str {
        ["applied", "stale", "duplicate", "clash", "regressed", "refused"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Deleted,
    Filtered,
}

/// What a cache must do about one cart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Upsert(Cart),
    Remove(String, Removal),
}

/// All that the store remembers of one cart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub winner: Option<State>,
    /// Where each source first had the winning version.
    copies: Vec<Place>,
    /// Each source's highest offset and latest time of a null value.
    pub nulls: Vec<Null>,
}

impl Blob for Entry {
    const FORMAT: u8 = 1;
    const COMPRESSED: bool = false;
}

impl Entry {
    pub fn apply(&mut self, statement: &Statement) -> Outcome {
        match statement {
            Statement::State(state) => self.apply_state(state),
            Statement::Null(null) => self.apply_null(*null),
        }
    }

    fn apply_state(&mut self, state: &State) -> Outcome {
        let outcome = match self
            .winner
            .as_ref()
            .map(|winner| (state.version.cmp(&winner.version), winner))
        {
            None | Some((Ordering::Greater, _)) => {
                self.copies.clear();
                Outcome::Applied
            }
            Some((Ordering::Less, winner)) => {
                let later = state
                    .updated_at()
                    .zip(winner.updated_at())
                    .is_some_and(|(its, best)| its > best);
                return if later { Outcome::Regressed } else { Outcome::Stale };
            }
            Some((Ordering::Equal, winner)) if winner.content == state.content => Outcome::Duplicate,
            // A producer may well delete a row without raising its version.
            Some((Ordering::Equal, _)) if state.content == Content::Deleted => Outcome::Applied,
            Some((Ordering::Equal, winner)) if winner.content == Content::Deleted => Outcome::Stale,
            Some((Ordering::Equal, _)) => Outcome::Clash,
        };
        match self
            .copies
            .binary_search_by_key(&state.place.source, |copy| copy.source)
        {
            Ok(at) => self.copies[at] = self.copies[at].min(state.place),
            Err(at) => self.copies.insert(at, state.place),
        }
        if self.winner.as_ref().is_none_or(|winner| state.rank() > winner.rank()) {
            self.winner = Some(state.clone());
        }
        outcome
    }

    fn apply_null(&mut self, null: Null) -> Outcome {
        match self
            .nulls
            .binary_search_by_key(&null.place.source, |known| known.place.source)
        {
            Ok(at) if self.nulls[at] == null => return Outcome::Duplicate,
            Ok(at) => {
                let known = self.nulls[at];
                self.nulls[at] = Null {
                    place: known.place.max(null.place),
                    time: known.time.max(null.time),
                };
            }
            Err(at) => self.nulls.insert(at, null),
        }
        if self.served().is_ok() {
            Outcome::Stale
        } else {
            Outcome::Applied
        }
    }

    /// The null value that removes a copy of the winning state, if one does.
    pub fn nulled_by(&self) -> Option<&Null> {
        let updated_at = self.winner.as_ref()?.updated_at()?;
        self.nulls.iter().find(|null| {
            self.copies.iter().any(|copy| {
                if copy.source == null.place.source {
                    copy.offset < null.place.offset
                } else {
                    updated_at <= null.time
                }
            })
        })
    }

    /// The cart to serve while it is in the window, or why there is none.
    pub fn served(&self) -> Result<&Cart, Removal> {
        match self.winner.as_ref().map(|winner| &winner.content) {
            Some(Content::Cart { cart, .. }) if self.nulled_by().is_none() => Ok(cart),
            Some(Content::Filtered { .. }) => Err(Removal::Filtered),
            _ => Err(Removal::Deleted),
        }
    }

    pub fn change(&self, id: &str) -> Change {
        self.served().map_or_else(
            |removal| Change::Remove(id.to_owned(), removal),
            |cart| Change::Upsert(cart.clone()),
        )
    }
}
