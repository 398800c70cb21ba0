//! All the carts, by id and in each index.

use super::held::Shared;
use super::index::Index;
use super::packed::PackedCart;
use super::scope::{Scope, Subject};
use super::sorted::{Sorted, in_order};
use crate::event::Rules;
use crate::time::Time;
use crate::wire::Reason;

/// What became of one cart.
pub(super) struct Delta {
    pub old: Option<PackedCart>,
    pub new: Option<PackedCart>,
    /// Why it left any group that it is no longer in.
    pub reason: Reason,
}

impl Delta {
    /// The key that it has in this index now, with the cart.
    pub fn joined(&self, index: usize) -> Option<(&[u8], &PackedCart)> {
        let cart = self.new.as_ref()?;
        Some((cart.key(index)?, cart))
    }

    /// The key that it had in this index and has no more, with the cart as it was.
    pub fn left(&self, index: usize) -> Option<(&[u8], &PackedCart)> {
        let cart = self.old.as_ref()?;
        let key = cart.key(index)?;
        let stays = self.joined(index).is_some_and(|(new_key, _)| new_key == key);
        (!stays).then_some((key, cart))
    }
}

/// A clone is cheap, and stays as it is when the original changes.
#[derive(Clone)]
pub(super) struct Carts {
    pub by_id: Shared<Sorted<PackedCart>>,
    indexes: Vec<Index>,
    /// The size of the carts' own allocations.
    packed_bytes: usize,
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
                changed.remove(gone.id(), Reason::Deleted);
            }
            let namesake = known.next_if(|known| known.id() == cart.id());
            if namesake.map(PackedCart::address) != Some(cart.address()) {
                changed.upsert(cart);
            }
        }
        for gone in known {
            changed.remove(gone.id(), Reason::Deleted);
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
        let Some(key) = &subject.key else {
            return Scope::Index(self.index(subject.index));
        };
        match self.indexes[subject.index].groups.get(key.as_bytes()) {
            Some(group) => Scope::Group(group.clone()),
            None => Scope::Nothing,
        }
    }

    pub fn upsert(&mut self, cart: PackedCart) -> Delta {
        let old = self.by_id.make_mut().insert(cart.clone());
        self.reindex(Delta {
            old,
            new: Some(cart),
            reason: Reason::Moved,
        })
    }

    pub fn remove(&mut self, id: &[u8], reason: Reason) -> Option<Delta> {
        let old = self.by_id.make_mut().remove(id)?;
        Some(self.reindex(Delta {
            old: Some(old),
            new: None,
            reason,
        }))
    }

    /// Removes one leaf's carts from before `cutoff`.
    pub fn expire_leaf(&mut self, leaf: usize, cutoff: Time) -> Vec<Delta> {
        let expired = self.by_id.make_mut().older_than(leaf, cutoff);
        let remove = |cart: &PackedCart| self.remove(cart.id(), Reason::Expired);
        expired.iter().filter_map(remove).collect()
    }

    fn reindex(&mut self, delta: Delta) -> Delta {
        self.packed_bytes += delta.new.as_ref().map_or(0, PackedCart::size);
        self.packed_bytes -= delta.old.as_ref().map_or(0, PackedCart::size);
        for (number, index) in self.indexes.iter_mut().enumerate() {
            if let Some((key, cart)) = delta.joined(number) {
                index.insert(key, cart);
            }
            if let Some((key, cart)) = delta.left(number) {
                index.remove(key, cart.id());
            }
        }
        delta
    }
}
