//! An *index* is the groups of one field, or of several together.

use xxhash_rust::xxh3::xxh3_64;

use super::group::Group;
use super::held::Shared;
use super::packed::PackedCart;
use super::sorted::{Bounds, Sorted, Stretch, in_order, stretches};

/// Its groups are in the order of their keys' bytes. A clone is cheap, and stays as it is when the original changes.
#[derive(Clone)]
pub struct Index {
    /// Its place in the rules.
    number: usize,
    pub(super) groups: Shared<Sorted<Group>>,
    group_bytes: usize,
}

impl Index {
    /// `carts` must be in the order of their ids.
    pub(super) fn new(number: usize, carts: &[PackedCart]) -> Self {
        let groups = in_order(groups_of(number, carts));
        Self {
            number,
            group_bytes: groups.iter().map(Group::bytes).sum(),
            groups: Shared::new(Sorted::new(&groups)),
        }
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter()
    }

    /// The groups whose keys are within the bounds, leaf by leaf.
    pub(super) fn stretches(&self, bounds: Bounds) -> impl Iterator<Item = (usize, Stretch, &[Group])> {
        stretches(self.groups.leaves_from(&bounds.from), bounds)
    }

    pub(super) fn groups_within(&self, bounds: Bounds) -> impl Iterator<Item = &Group> {
        self.stretches(bounds).flat_map(|(_, _, groups)| groups)
    }

    /// An estimate of the memory that it takes, without its carts.
    pub(super) fn bytes(&self) -> usize {
        self.groups.bytes() + self.group_bytes
    }

    /// Adds the cart to the key's group, in place of any that has its id there.
    pub(super) fn insert(&mut self, key: &[u8], cart: &PackedCart) {
        let groups = self.groups.make_mut();
        if let Some(group) = groups.get_mut(key) {
            self.group_bytes -= group.bytes();
            group.insert(self.number, cart);
            self.group_bytes += group.bytes();
        } else {
            let group = Group::new(self.number, key, std::slice::from_ref(cart));
            self.group_bytes += group.bytes();
            groups.insert(group);
        }
    }

    /// The cart must be in the key's group.
    pub(super) fn remove(&mut self, key: &[u8], id: &[u8]) {
        let groups = self.groups.make_mut();
        let Some(group) = groups.get_mut(key) else { return };
        self.group_bytes -= group.bytes();
        if group.count() > 1 {
            group.remove(self.number, id);
            self.group_bytes += group.bytes();
        } else {
            groups.remove(key);
        }
    }
}

/// In no order. A map from keys to lists would, for a million keys, take more memory than the index.
fn groups_of(index: usize, carts: &[PackedCart]) -> Vec<Group> {
    /// One key of one cart.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Member {
        hash: u64,
        cart: u32,
        key_start: u32,
    }

    let mut members = Vec::with_capacity(carts.iter().map(|cart| cart.keys(index).iter().count()).sum());
    for (place, cart) in (0..).zip(carts) {
        members.extend(cart.keys(index).iter().map(|(start, key)| Member {
            hash: xxh3_64(key),
            cart: place,
            key_start: start as u32,
        }));
    }
    members.sort_unstable();

    let cart = |member: &Member| &carts[member.cart as usize];
    let key = |member: &Member| cart(member).keys(index).key_at(member.key_start as usize);
    let mut groups = Vec::new();
    for alike in members.chunk_by_mut(|a, b| a.hash == b.hash) {
        // Two keys may have one hash.
        alike.sort_by_key(key);
        for members in alike.chunk_by(|a, b| key(a) == key(b)) {
            let carts: Vec<PackedCart> = members.iter().map(cart).cloned().collect();
            groups.push(Group::new(index, key(&members[0]), &carts));
        }
    }
    groups
}
