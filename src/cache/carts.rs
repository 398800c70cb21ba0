//! All the carts, by id and in each index.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::group::{Group, Index, Scope, Subject};
use super::packed::PackedCart;
use super::sorted::{Sorted, prefix};
use super::timeline::Timeline;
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

pub(super) struct Carts {
    pub by_id: Arc<Sorted<PackedCart>>,
    indexes: Vec<Arc<Index>>,
    sum_fields: usize,
    /// The size of the carts' own allocations.
    packed_bytes: usize,
}

impl Carts {
    /// The carts' ids must differ.
    pub fn new(rules: &Rules, carts: Vec<PackedCart>) -> Self {
        let carts = sorted_by_id(carts);
        let index = |index| Arc::new(build_index(index, &carts));
        Self {
            by_id: Arc::new(Sorted::new(&carts)),
            indexes: (0..rules.indexes.len()).map(index).collect(),
            sum_fields: rules.sum.len(),
            packed_bytes: carts.iter().map(PackedCart::size).sum(),
        }
    }

    /// The carts' allocations, and an estimate for the lists around them.
    pub fn bytes(&self) -> usize {
        let in_a_list = size_of::<PackedCart>() + size_of::<u8>();
        let in_an_index = in_a_list + Timeline::mark_bytes(self.sum_fields);
        let for_each_cart = in_a_list + in_an_index * self.indexes.len();
        let groups: usize = self.indexes.iter().map(|index| index.groups.len()).sum();
        self.packed_bytes + self.by_id.len() * for_each_cart + groups * Group::OVERHEAD_BYTES
    }

    pub fn index(&self, index: usize) -> Arc<Index> {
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
        let old = Arc::make_mut(&mut self.by_id).insert(cart.clone());
        self.reindex(Delta {
            old,
            new: Some(cart),
            reason: Reason::Moved,
        })
    }

    pub fn remove(&mut self, id: &[u8], reason: Reason) -> Option<Delta> {
        let old = Arc::make_mut(&mut self.by_id).remove(id)?;
        Some(self.reindex(Delta {
            old: Some(old),
            new: None,
            reason,
        }))
    }

    /// Removes one leaf's carts from before `cutoff`.
    pub fn expire_leaf(&mut self, leaf: usize, cutoff: Time) -> Vec<Delta> {
        let expired = Arc::make_mut(&mut self.by_id).older_than(leaf, cutoff);
        let remove = |cart: &PackedCart| self.remove(cart.id(), Reason::Expired);
        expired.iter().filter_map(remove).collect()
    }

    fn reindex(&mut self, delta: Delta) -> Delta {
        self.packed_bytes += delta.new.as_ref().map_or(0, PackedCart::size);
        self.packed_bytes -= delta.old.as_ref().map_or(0, PackedCart::size);
        for (number, index) in self.indexes.iter_mut().enumerate() {
            if let Some((key, cart)) = delta.joined(number) {
                Arc::make_mut(index).insert(key, cart);
            }
            if let Some((key, cart)) = delta.left(number) {
                Arc::make_mut(index).remove(key, cart.id());
            }
        }
        delta
    }
}

fn sorted_by_id(carts: Vec<PackedCart>) -> Vec<PackedCart> {
    let mut ranked: Vec<(u64, PackedCart)> = carts.into_iter().map(|cart| (prefix(cart.id()), cart)).collect();
    ranked.sort_unstable_by(|(a_prefix, a), (b_prefix, b)| a_prefix.cmp(b_prefix).then_with(|| a.id().cmp(b.id())));
    ranked.into_iter().map(|(_, cart)| cart).collect()
}

/// `carts` are in the order of their ids.
fn build_index(index: usize, carts: &[PackedCart]) -> Index {
    let mut members = BTreeMap::<&[u8], Vec<PackedCart>>::new();
    for cart in carts {
        if let Some(key) = cart.key(index) {
            members.entry(key).or_default().push(cart.clone());
        }
    }
    let group = |(key, carts): (&[u8], Vec<PackedCart>)| Arc::new(Group::new(key, &carts));
    let groups: Vec<Arc<Group>> = members.into_iter().map(group).collect();
    Index {
        groups: Sorted::new(&groups),
    }
}
