//! Null values: removals that have no version, and reach carts through the record's key.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::record::Place;
use super::state::Event;
use crate::time::Time;

/// A key's bytes in one partition. It is stored, so the function is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyHash(pub [u8; 16]);

impl KeyHash {
    pub fn new(partition: i32, key: &[u8]) -> Self {
        Self(xxh3_128_with_seed(key, partition.cast_unsigned().into()).to_be_bytes())
    }
}

/// Which of a cart's states a null value is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Target {
    /// All: a deleted row that has no key has named the cart.
    Cart,
    /// Those that have no foreign key: the null value's key or its row names the cart.
    OwnKey,
    /// Those that came under this key, which does not name the cart.
    ForeignKey(KeyHash),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Null {
    pub place: Place,
    pub time: Time,
    pub target: Target,
}

impl Null {
    pub fn foreign_key(&self) -> Option<KeyHash> {
        match self.target {
            Target::ForeignKey(key) => Some(key),
            Target::Cart | Target::OwnKey => None,
        }
    }

    pub(super) fn is_about(&self, foreign_key: Option<KeyHash>) -> bool {
        self.target == Target::Cart || self.foreign_key() == foreign_key
    }

    /// What one record gives after a null value has the same offset.
    pub(super) fn precedes(&self, place: Place) -> bool {
        self.place.source == place.source && self.place.offset <= place.offset
    }

    /// Makes this one stand for both. They must have one target.
    pub fn absorb(&mut self, other: Self) {
        self.place = self.place.max(other.place);
        self.time = self.time.max(other.time);
    }
}

/// For each key, one null value that stands for all that came under it.
#[derive(Default)]
pub struct NullsByKey(HashMap<KeyHash, Null>);

impl NullsByKey {
    pub fn get(&self, key: KeyHash) -> Option<Null> {
        self.0.get(&key).copied()
    }

    pub fn keys(&self) -> impl Iterator<Item = KeyHash> {
        self.0.keys().copied()
    }

    /// What they mean for the carts of these events.
    pub fn events_for<'a>(&self, events: impl Iterator<Item = &'a Event>) -> Vec<Event> {
        let null_event = |event: &Event| {
            let null = self.get(event.state()?.foreign_key?)?;
            Some(Event::null(event.id.clone(), null))
        };
        events.filter_map(null_event).collect()
    }
}

/// Leaves out those that have no foreign key.
impl FromIterator<Null> for NullsByKey {
    fn from_iter<I: IntoIterator<Item = Null>>(nulls: I) -> Self {
        let mut by_key = HashMap::new();
        for null in nulls {
            if let Some(key) = null.foreign_key() {
                by_key.entry(key).or_insert(null).absorb(null);
            }
        }
        Self(by_key)
    }
}
