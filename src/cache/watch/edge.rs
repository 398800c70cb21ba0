//! One end of a watch's span. It moves on with the time, and carts cross it with no change of their own.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cache::packed::PackedCart;
use crate::cache::scope::Scope;
use crate::cache::sorted::Bounds;
use crate::query::Subject;
use crate::time::Time;

/// No list has the carts in the order of time, so an edge looks through its subject once in this long.
const LOOK_AHEAD: Duration = Duration::from_secs(10);

pub(super) struct Edge {
    /// The carts from before this have crossed.
    pub at: Time,
    /// The subject's carts from `at` to before `horizon`, by their times and ids.
    ahead: BTreeMap<(Time, Box<[u8]>), PackedCart>,
    horizon: Time,
}

fn place_of(cart: &PackedCart) -> (Time, Box<[u8]>) {
    (cart.updated_at(), cart.id().into())
}

impl Edge {
    pub fn new(at: Time) -> Self {
        Self {
            at,
            ahead: BTreeMap::new(),
            horizon: at,
        }
    }

    fn is_ahead(&self, cart: &PackedCart) -> bool {
        (self.at..self.horizon).contains(&cart.updated_at())
    }

    /// For a cart that has come into the subject.
    pub fn add(&mut self, cart: &PackedCart) {
        if self.is_ahead(cart) {
            self.ahead.insert(place_of(cart), cart.clone());
        }
    }

    pub fn remove(&mut self, cart: &PackedCart) {
        if self.is_ahead(cart) {
            self.ahead.remove(&place_of(cart));
        }
    }

    /// Returns the carts that cross, oldest first. It never moves back. `scope` gives the subject's present state.
    pub fn move_to(&mut self, time: Time, subject: &Subject, scope: impl FnOnce() -> Scope) -> Vec<PackedCart> {
        if time > self.horizon {
            self.horizon = time + LOOK_AHEAD;
            for group in scope().groups(subject) {
                group.carts(Bounds::default()).for_each(|cart| self.add(cart));
            }
        }
        self.at = self.at.max(time);
        let later = self.ahead.split_off(&(self.at, Box::default()));
        std::mem::replace(&mut self.ahead, later).into_values().collect()
    }
}
