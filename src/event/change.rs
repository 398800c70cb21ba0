//! What the feed tells the caches.

use serde::{Deserialize, Serialize};

use super::cart::Cart;
use crate::time::Time;

/// Why an entry has no cart to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Deleted,
    Filtered,
    /// Its earlier changes may have been struck out of the feed.
    Erased,
}

/// What a cache must do about one cart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Upsert(Cart),
    Remove(String, Removal),
}

/// What one write changed: a row of the feed.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    /// The time of the newest event behind them.
    pub newest_event: Time,
    pub carts: Vec<Change>,
}

impl Changes {
    /// About the memory that they take.
    pub fn bytes(&self) -> usize {
        let bytes = |change: &Change| match change {
            Change::Upsert(cart) => size_of::<Change>() + cart.id.len() + cart.json.len(),
            Change::Remove(id, _) => size_of::<Change>() + id.len(),
        };
        self.carts.iter().map(bytes).sum()
    }
}
