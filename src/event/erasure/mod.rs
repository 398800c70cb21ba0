//! Erasures: a cart, or all the carts that have a key, forgotten up to a time.

mod remains;

#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use remains::Remains;
use sha2::{Digest as _, Sha256};

use super::cart::Cart;
use super::derive::keys_of;
use super::field::{Field, IndexFields};
use super::state::{Content, Event, Fact};
use crate::time::Time;

/// Stands for an id or a key, so that an erasure does not itself hold what it erases. It is stored, so the
/// function is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub fn of_id(id: &str) -> Self {
        Self::of(&[], id)
    }

    pub fn of_key(index: &IndexFields, key: &str) -> Self {
        Self::of(&index.0, key)
    }

    fn of(fields: &[Field], name: &str) -> Self {
        let paths: Vec<&str> = fields.iter().map(Field::path).collect();
        let text = [&paths.join("\0"), "\0\0", name].concat();
        Self(Sha256::digest(text).into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Erasure {
    pub digest: Digest,
    /// The index whose key it is. `None` for a cart's id.
    pub index: Option<IndexFields>,
    pub until: Time,
}

/// Some of the erasures: at least those that matter to what is at hand.
#[derive(Default)]
pub struct Erasures {
    indexes: Vec<IndexFields>,
    until: HashMap<Digest, Time>,
}

impl Extend<Erasure> for Erasures {
    fn extend<I: IntoIterator<Item = Erasure>>(&mut self, erasures: I) {
        for Erasure { digest, index, until } in erasures {
            self.indexes.extend(index.filter(|index| !self.indexes.contains(index)));
            let known = self.until.entry(digest).or_insert(until);
            *known = until.max(*known);
        }
    }
}

impl Erasures {
    /// With none yet, but ready to name what could be erased by these indexes.
    pub fn by(indexes: Vec<IndexFields>) -> Self {
        let until = HashMap::new();
        Self { indexes, until }
    }

    pub fn indexes(&self) -> &[IndexFields] {
        &self.indexes
    }

    pub fn until(&self, digest: Digest) -> Option<Time> {
        self.until.get(&digest).copied()
    }

    fn any_reaches(&self, digests: impl IntoIterator<Item = Digest>, time: Time) -> bool {
        digests.into_iter().any(|digest| self.until(digest) >= Some(time))
    }

    fn keys_of_cart(&self, cart: &Cart) -> Vec<Digest> {
        let in_index = |index| {
            let keys = keys_of(&cart.json, index).into_iter();
            keys.map(move |key| Digest::of_key(index, &key))
        };
        self.indexes.iter().flat_map(in_index).collect()
    }

    /// `index_fields` are those that the event has its keys for.
    fn keys_of_event(&self, event: &Event, index_fields: &[Field]) -> Vec<Digest> {
        if let Some(cart) = event.state().and_then(|state| state.cart()) {
            return self.keys_of_cart(cart);
        }
        let value = |field: &Field| {
            let place = index_fields.iter().position(|known| known == field)?;
            event.keys.as_ref()?.get(place)?.as_deref()
        };
        let digest = |index: &IndexFields| Some(Digest::of_key(index, &index.key_from(value)?));
        self.indexes.iter().filter_map(digest).collect()
    }

    /// The erasures that could matter to the event.
    pub fn candidates(&self, event: &Event, index_fields: &[Field]) -> Vec<Digest> {
        let mut digests = self.keys_of_event(event, index_fields);
        digests.push(Digest::of_id(&event.id));
        digests
    }

    /// What is left of the event. A state that has an erased key becomes a delete: the cart's earlier states may
    /// lack the key, and must not take its place.
    pub fn sift(&self, mut event: Event, index_fields: &[Field]) -> Option<Event> {
        let time = event.fact.time();
        if self.any_reaches([Digest::of_id(&event.id)], time) {
            return None;
        }
        if self.any_reaches(self.keys_of_event(&event, index_fields), time)
            && let Fact::State(state) = &mut event.fact
        {
            state.content = Content::Deleted;
            event.keys = None;
        }
        Some(event)
    }

    pub fn reaches_cart(&self, cart: &Cart) -> bool {
        let id = Digest::of_id(&cart.id);
        self.any_reaches(self.keys_of_cart(cart).into_iter().chain([id]), cart.updated_at)
    }

    /// The erasures that could matter to a refused record.
    pub fn candidates_in(&self, remains: &Remains, id_field: &Field) -> Vec<Digest> {
        let mut digests: Vec<Digest> = remains.ids(id_field).iter().map(|id| Digest::of_id(id)).collect();
        for index in &self.indexes {
            digests.extend(remains.keys(index).iter().map(|key| Digest::of_key(index, key)));
        }
        digests
    }

    pub fn reaches_remains(&self, remains: &Remains, id_field: &Field) -> bool {
        self.any_reaches(self.candidates_in(remains, id_field), remains.sent)
    }
}
