//! An *index* is the groups of one field.

use xxhash_rust::xxh3::xxh3_64;

use super::group::Group;
use super::held::Shared;
use super::packed::PackedCart;
use super::sorted::{Sorted, in_order};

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

    /// An estimate of the memory that it takes, without its carts.
    pub(super) fn bytes(&self) -> usize {
        self.groups.bytes() + self.group_bytes
    }

    /// Adds the cart to the key's group, in place of any that has its id there.
    pub(super) fn insert(&mut self, key: &[u8], cart: &PackedCart) {
        let groups = self.groups.make_mut();
        if let Some(group) = groups.get_mut(key) {
            self.group_bytes -= group.bytes();
            group.insert(cart);
            self.group_bytes += group.bytes();
        } else {
            let group = Group::new(self.number, std::slice::from_ref(cart));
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
    let hash_and_place = |(place, cart): (usize, &PackedCart)| Some((xxh3_64(cart.key(index)?), place));
    let mut hashed: Vec<(u64, usize)> = carts.iter().enumerate().filter_map(hash_and_place).collect();
    hashed.sort_unstable();

    let mut groups = Vec::new();
    for alike in hashed.chunk_by(|(a, _), (b, _)| a == b) {
        let mut members: Vec<PackedCart> = alike.iter().map(|&(_, place)| carts[place].clone()).collect();
        // Two keys may have one hash.
        members.sort_by(|a, b| a.key(index).cmp(&b.key(index)));
        let same_keys = members.chunk_by(|a, b| a.key(index) == b.key(index));
        groups.extend(same_keys.map(|carts| Group::new(index, carts)));
    }
    groups
}
