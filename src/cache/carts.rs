//! All the carts, by id and in each index.

use super::held::Shared;
use super::history::Stamp;
use super::index::Index;
use super::packed::PackedCart;
use super::scope::Scope;
use super::sorted::{Sorted, in_order};
use crate::event::Rules;
use crate::query::{Keys, Subject};
use crate::wire::Reason;

/// What became of one cart.
pub(super) struct Delta {
    pub old: Option<PackedCart>,
    pub new: Option<PackedCart>,
    /// Why it left any group that it is no longer in.
    pub reason: Reason,
    /// Of the write that did it, or of its last if it expired.
    pub stamp: Stamp,
}

impl Delta {
    /// Both of its states, of those that it has.
    pub fn carts(&self) -> impl Iterator<Item = &PackedCart> {
        self.old.iter().chain(&self.new)
    }

    /// The keys that it had in this index and has no more, in order.
    pub fn keys_left(&self, index: usize) -> impl Iterator<Item = &[u8]> {
        let has_left = move |key: &&[u8]| self.new.as_ref().and_then(|new| new.keys(index).find(key)).is_none();
        self.old
            .iter()
            .flat_map(move |old| old.keys(index).keys())
            .filter(has_left)
    }
}

/// A clone is cheap, and stays as it is when the original changes.
#[derive(Clone)]
pub(super) struct Carts {
    pub by_id: Shared<Sorted<PackedCart>>,
    indexes: Vec<Index>,
    /// The size of the carts' own allocations.
    packed_bytes: usize,
    pub with_unusable_value: usize,
}

impl Carts {
    pub fn empty(rules: &Rules) -> Self {
        Self::new(rules.indexes.len(), &[])
    }

    /// `carts` must be in the order of their ids.
    fn new(indexes: usize, carts: &[PackedCart]) -> Self {
        Self {
            by_id: Shared::new(Sorted::new(carts)),
            indexes: (0..indexes).map(|index| Index::new(index, carts)).collect(),
            packed_bytes: carts.iter().map(PackedCart::size).sum(),
            with_unusable_value: carts.iter().filter(|cart| cart.has_unusable_value()).count(),
        }
    }

    /// Just these carts, whose ids must differ. It shares with `self` all the lists that are the same.
    pub fn with_only(&self, carts: Vec<PackedCart>) -> Self {
        let carts = in_order(carts);
        if self.by_id.is_empty() {
            return Self::new(self.indexes.len(), &carts);
        }
        let mut changed = self.clone();
        let mut known = self.by_id.iter().peekable();
        for cart in carts {
            while let Some(gone) = known.next_if(|known| known.id() < cart.id()) {
                changed.remove(gone.id(), Reason::Deleted, None);
            }
            let namesake = known.next_if(|known| known.id() == cart.id());
            if namesake.map(PackedCart::address) != Some(cart.address()) {
                changed.upsert(cart);
            }
        }
        for gone in known {
            changed.remove(gone.id(), Reason::Deleted, None);
        }
        changed
    }

    /// The carts' allocations, and an estimate for the lists around them.
    pub fn bytes(&self) -> usize {
        self.packed_bytes + self.by_id.bytes() + self.indexes.iter().map(Index::bytes).sum::<usize>()
    }

    pub fn index(&self, index: usize) -> Index {
        self.indexes[index].clone()
    }

    pub fn scope(&self, subject: &Subject) -> Scope {
        let index = &self.indexes[subject.index];
        let group = |key: &String| index.groups.get(key.as_bytes()).cloned();
        match &subject.keys {
            Keys::One(key) => Scope::One(group(key)),
            Keys::Each(keys) => Scope::Each(keys.iter().map(group).collect()),
            Keys::Under(_) => Scope::Index(index.clone()),
        }
    }

    pub fn upsert(&mut self, cart: PackedCart) -> Delta {
        let old = self.by_id.make_mut().insert(cart.clone());
        self.reindex(Delta {
            old,
            stamp: cart.stamp(),
            new: Some(cart),
            reason: Reason::Moved,
        })
    }

    /// `stamp` is `None` unless a write removes it.
    pub fn remove(&mut self, id: &[u8], reason: Reason, stamp: Option<Stamp>) -> Option<Delta> {
        let old = self.by_id.make_mut().remove(id)?;
        Some(self.reindex(Delta {
            stamp: stamp.unwrap_or(old.stamp()),
            old: Some(old),
            new: None,
            reason,
        }))
    }

    fn reindex(&mut self, delta: Delta) -> Delta {
        if let Some(cart) = &delta.new {
            self.packed_bytes += cart.size();
            self.with_unusable_value += usize::from(cart.has_unusable_value());
            for (number, index) in self.indexes.iter_mut().enumerate() {
                cart.keys(number).keys().for_each(|key| index.insert(key, cart));
            }
        }
        if let Some(cart) = &delta.old {
            self.packed_bytes -= cart.size();
            self.with_unusable_value -= usize::from(cart.has_unusable_value());
            for (number, index) in self.indexes.iter_mut().enumerate() {
                delta.keys_left(number).for_each(|key| index.remove(key, cart.id()));
            }
        }
        delta
    }
}
