//! The active carts by id, by time and by group. A change costs a few tree steps, whatever the size.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::packed::PackedCart;
use super::sum::Totals;
use crate::event::{Removal, Rules};
use crate::time::Time;

/// A cart in a tree. The rank settles most comparisons without following the pointer.
#[derive(Clone)]
struct Ranked<R> {
    rank: R,
    cart: PackedCart,
}

impl<R: Ord> Ord for Ranked<R> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank
            .cmp(&other.rank)
            .then_with(|| self.cart.id().cmp(other.cart.id()))
    }
}

impl<R: Ord> PartialOrd for Ranked<R> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R: Ord> PartialEq for Ranked<R> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<R: Ord> Eq for Ranked<R> {}

/// Ranked by the first bytes of its id.
type ById = Ranked<u64>;
type ByTime = Ranked<Time>;
/// In the order of ids too, at half the size: a group's tree is shallow.
type Member = Ranked<()>;

impl Borrow<[u8]> for ById {
    fn borrow(&self) -> &[u8] {
        self.cart.id()
    }
}

impl Borrow<[u8]> for Member {
    fn borrow(&self) -> &[u8] {
        self.cart.id()
    }
}

fn by_id(cart: &PackedCart) -> ById {
    let first = std::array::from_fn(|at| cart.id().get(at).copied().unwrap_or(0));
    Ranked {
        rank: u64::from_be_bytes(first),
        cart: cart.clone(),
    }
}

fn member(cart: &PackedCart) -> Member {
    Ranked {
        rank: (),
        cart: cart.clone(),
    }
}

fn by_time(cart: &PackedCart) -> ByTime {
    Ranked {
        rank: cart.updated_at(),
        cart: cart.clone(),
    }
}

pub struct Group {
    carts: BTreeSet<Member>,
    pub totals: Totals,
    revision: u64,
}

impl Group {
    /// In the order of their ids' bytes.
    pub fn carts(&self) -> impl Iterator<Item = &PackedCart> + Clone {
        self.carts.iter().map(|entry| &entry.cart)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Reason {
    Removed(Removal),
    Expired,
    Moved,
}

/// What became of one cart. `reason` is why it left any group that it is no longer in.
pub struct Delta {
    pub old: Option<PackedCart>,
    pub new: Option<PackedCart>,
    pub reason: Reason,
}

pub struct Carts {
    by_id: BTreeSet<ById>,
    by_time: BTreeSet<ByTime>,
    indexes: Vec<BTreeMap<Box<[u8]>, Group>>,
    sums: usize,
    bytes: usize,
    /// Counts changes. It starts at random, so that a full load repeats no earlier revision.
    revision: u64,
}

impl Carts {
    /// The carts' ids must differ.
    pub fn new(rules: &Rules, carts: Vec<PackedCart>) -> Self {
        let (sums, revision) = (rules.sum.len(), fastrand::u64(..1 << 63));
        let by_id: BTreeSet<_> = carts.iter().map(by_id).collect();
        let index = |index| {
            let mut groups = BTreeMap::<&[u8], (Vec<Member>, Totals)>::new();
            for entry in &by_id {
                let Some(key) = entry.cart.key(index) else { continue };
                let (members, totals) = groups.entry(key).or_insert_with(|| (Vec::new(), Totals::new(sums)));
                members.push(member(&entry.cart));
                totals.add(&entry.cart);
            }
            let group = |(members, totals): (Vec<_>, _)| Group {
                carts: BTreeSet::from_iter(members),
                totals,
                revision,
            };
            groups
                .into_iter()
                .map(|(key, members)| (key.into(), group(members)))
                .collect()
        };
        let indexes = (0..rules.indexes.len()).map(index).collect();
        let (by_time, bytes) = (
            carts.iter().map(by_time).collect(),
            carts.iter().map(PackedCart::size).sum(),
        );
        Self {
            by_id,
            by_time,
            indexes,
            sums,
            bytes,
            revision,
        }
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    /// The carts' allocations, and an estimate for the trees around them.
    pub(super) fn bytes(&self) -> usize {
        let entries = size_of::<ByTime>() + size_of::<ById>() + size_of::<Member>() * self.indexes.len();
        self.bytes + self.count() * entries * 3 / 2
    }

    pub fn oldest(&self) -> Option<Time> {
        self.by_time.first().map(|entry| entry.rank)
    }

    pub fn newest(&self) -> Option<Time> {
        self.by_time.last().map(|entry| entry.rank)
    }

    pub fn get(&self, id: &[u8]) -> Option<&PackedCart> {
        self.by_id.get(id).map(|entry| &entry.cart)
    }

    /// The carts with ids after `after`, up to and including `last`.
    pub fn between(&self, after: &[u8], last: Option<&[u8]>) -> impl Iterator<Item = &PackedCart> {
        let ids = (Bound::Excluded(after), last.map_or(Bound::Unbounded, Bound::Included));
        self.by_id.range::<[u8], _>(ids).map(|entry| &entry.cart)
    }

    pub fn group(&self, index: usize, key: &str) -> Option<&Group> {
        self.indexes[index].get(key.as_bytes())
    }

    /// In the order of their keys' bytes.
    pub fn groups(&self, index: usize) -> impl Iterator<Item = (&[u8], &Group)> {
        self.indexes[index].iter().map(|(key, group)| (&**key, group))
    }

    /// A number that changes whenever the group does, or any group. `None` if there is no such group.
    pub fn revision(&self, index: usize, key: Option<&str>) -> Option<u64> {
        key.map_or(Some(self.revision), |key| {
            self.group(index, key).map(|group| group.revision)
        })
    }

    pub(super) fn upsert(&mut self, cart: PackedCart) -> Delta {
        let old = self.by_id.replace(by_id(&cart)).map(|entry| entry.cart);
        self.reindex(Delta {
            old,
            new: Some(cart),
            reason: Reason::Moved,
        })
    }

    pub(super) fn expire_one(&mut self, cutoff: Time) -> Option<Delta> {
        let oldest = self.by_time.first().filter(|entry| entry.rank < cutoff)?.cart.clone();
        self.remove(oldest.id(), Reason::Expired)
    }

    pub(super) fn remove(&mut self, id: &[u8], reason: Reason) -> Option<Delta> {
        let old = self.by_id.take(id)?.cart;
        Some(self.reindex(Delta {
            old: Some(old),
            new: None,
            reason,
        }))
    }

    fn reindex(&mut self, delta: Delta) -> Delta {
        self.revision += 1;
        if let Some(old) = &delta.old {
            self.bytes -= old.size();
            self.by_time.remove(&by_time(old));
        }
        if let Some(new) = &delta.new {
            self.bytes += new.size();
            self.by_time.insert(by_time(new));
        }
        for (index, groups) in self.indexes.iter_mut().enumerate() {
            let [old, new] =
                [&delta.old, &delta.new].map(|cart| cart.as_ref().and_then(|cart| Some((cart, cart.key(index)?))));
            if let Some((cart, key)) = new {
                let group = match groups.get_mut(key) {
                    Some(group) => group,
                    None => groups.entry(key.into()).or_insert(Group {
                        carts: BTreeSet::new(),
                        totals: Totals::new(self.sums),
                        revision: 0,
                    }),
                };
                group.revision = self.revision;
                group.totals.add(cart);
                if let Some(replaced) = group.carts.replace(member(cart)) {
                    group.totals.subtract(&replaced.cart);
                    continue;
                }
            }
            if let Some((cart, key)) = old
                && let Some(group) = groups.get_mut(key)
            {
                group.revision = self.revision;
                group.totals.subtract(cart);
                group.carts.remove(cart.id());
                if group.carts.is_empty() {
                    groups.remove(key);
                }
            }
        }
        delta
    }
}
