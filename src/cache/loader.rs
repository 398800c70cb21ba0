//! Builds a whole cache, beside the one that is being served.

use std::sync::Arc;

use super::carts::Carts;
use super::packed::{PackedCart, Packer};
use crate::event::{Cart, Rules};
use crate::time::Time;

/// Takes each cart once, in any order.
pub struct Loader {
    packer: Packer,
    carts: Vec<PackedCart>,
    newest_event: Time,
}

/// What [`Writer::replace`](super::Writer::replace) takes.
pub struct Loaded {
    pub(super) packer: Packer,
    pub(super) carts: Carts,
    pub(super) newest_event: Time,
}

impl Loader {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self {
            packer: Packer::new(rules),
            carts: Vec::new(),
            newest_event: Time(0),
        }
    }

    pub fn add(&mut self, cart: &Cart) {
        self.newest_event = self.newest_event.max(cart.updated_at);
        self.carts.push(self.packer.pack(cart));
    }

    pub fn count(&self) -> usize {
        self.carts.len()
    }

    pub fn finish(self) -> Loaded {
        Loaded {
            carts: Carts::new(self.packer.rules(), self.carts),
            packer: self.packer,
            newest_event: self.newest_event,
        }
    }
}
