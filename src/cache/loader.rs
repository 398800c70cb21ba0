//! Builds a whole cache, beside the one that is being served. The two share whatever has not changed.

use std::sync::Arc;

use super::carts::Carts;
use super::history::{Departure, Horizon, Journal, Position, Stamp};
use super::packed::{PackedCart, Packer};
use super::reader::Cache;
use crate::event::{Cart, Keep, Rules};
use crate::time::Time;

/// Takes each cart once, in any order.
pub struct Loader {
    packer: Packer,
    kept: Arc<Keep>,
    earlier: Carts,
    carts: Vec<PackedCart>,
    journal: Journal,
    newest_event: Time,
}

/// What [`Writer::replace`](super::Writer::replace) takes.
pub struct Loaded {
    pub(super) carts: Carts,
    pub(super) kept: Arc<Keep>,
    pub(super) journal: Journal,
    pub(super) position: Position,
    pub(super) newest_event: Time,
}

impl Loader {
    pub fn new(rules: Arc<Rules>, kept: Arc<Keep>, cache: &Cache) -> Self {
        let published = cache.published.read();
        Self {
            earlier: match published.is_torn {
                true => Carts::empty(&rules),
                false => published.carts.clone(),
            },
            packer: Packer::new(rules).counting_in(&published.template_bytes),
            kept,
            carts: Vec::new(),
            journal: Journal::default(),
            newest_event: Time(0),
        }
    }

    pub fn add(&mut self, cart: &Cart, stamp: Stamp) {
        self.newest_event = self.newest_event.max(cart.updated_at);
        let is_same = |known: &&PackedCart| {
            known.stamp() == stamp && known.updated_at() == cart.updated_at && known.json() == cart.json.as_bytes()
        };
        let known = self.earlier.by_id.get(cart.id.as_bytes()).filter(is_same);
        self.carts
            .push(known.cloned().unwrap_or_else(|| self.packer.pack(cart, stamp)));
    }

    pub fn add_departure(&mut self, departure: Departure) {
        self.journal.add(departure);
    }

    pub fn count(&self) -> usize {
        self.carts.len()
    }

    pub fn finish(mut self, position: Position, horizon: Horizon) -> Loaded {
        self.journal.horizon = horizon;
        Loaded {
            carts: self.earlier.with_only(self.carts),
            kept: self.kept,
            journal: self.journal,
            position,
            newest_event: self.newest_event,
        }
    }
}
