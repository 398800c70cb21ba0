//! A *group* is the carts that have one key in an index, and an *index* is all its groups.

use std::sync::Arc;

use super::packed::PackedCart;
use super::sorted::{Item, Revision, Sorted};
use super::timeline::{Mark, Timeline, Totals};
use crate::time::Time;

/// What a group's count takes in an answer, beside its key.
const COUNT_BYTES: usize = 64;

impl Item for PackedCart {
    fn sort_key(&self) -> &[u8] {
        self.id()
    }

    fn rendered_bytes(&self) -> usize {
        self.json_len()
    }

    fn time(&self) -> Time {
        self.updated_at()
    }
}

fn mark(cart: &PackedCart) -> Mark {
    Mark::new(cart.updated_at(), cart.addends())
}

/// At least one cart.
#[derive(Clone)]
pub struct Group {
    key: Box<[u8]>,
    pub(super) carts: Sorted<PackedCart>,
    timeline: Timeline,
    /// The length of all its carts' JSON.
    pub(super) json_bytes: usize,
}

impl Group {
    /// An estimate of the memory that a group takes whatever its size.
    pub(super) const OVERHEAD_BYTES: usize = 400;

    /// `carts` must be in the order of their ids.
    pub(super) fn new(key: &[u8], carts: &[PackedCart]) -> Self {
        Self {
            key: key.into(),
            carts: Sorted::new(carts),
            timeline: Timeline::new(carts.iter().map(mark).collect()),
            json_bytes: carts.iter().map(PackedCart::json_len).sum(),
        }
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// How many carts it holds. One may have left the window a moment ago.
    pub fn count(&self) -> usize {
        self.carts.len()
    }

    pub(super) fn totals(&self, cutoff: Time, fields: usize) -> Totals {
        self.timeline.totals(cutoff, fields)
    }

    fn insert(&mut self, cart: &PackedCart) {
        self.json_bytes += cart.json_len();
        self.timeline.insert(mark(cart));
        if let Some(replaced) = self.carts.insert(cart.clone()) {
            self.subtract(&replaced);
        }
    }

    fn remove(&mut self, id: &[u8]) {
        if let Some(removed) = self.carts.remove(id) {
            self.subtract(&removed);
        }
    }

    fn subtract(&mut self, cart: &PackedCart) {
        self.json_bytes -= cart.json_len();
        self.timeline.remove(&mark(cart));
    }
}

impl Item for Arc<Group> {
    fn sort_key(&self) -> &[u8] {
        &self.key
    }

    fn rendered_bytes(&self) -> usize {
        self.key.len() + COUNT_BYTES
    }
}

/// One index's groups, in the order of their keys' bytes.
#[derive(Clone)]
pub struct Index {
    pub(super) groups: Sorted<Arc<Group>>,
}

impl Index {
    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().map(Arc::as_ref)
    }

    /// Adds the cart to the key's group, in place of any that has its id there.
    pub(super) fn insert(&mut self, key: &[u8], cart: &PackedCart) {
        if let Some(group) = self.groups.get_mut(key) {
            Arc::make_mut(group).insert(cart);
        } else {
            let group = Group::new(key, std::slice::from_ref(cart));
            self.groups.insert(Arc::new(group));
        }
    }

    pub(super) fn remove(&mut self, key: &[u8], id: &[u8]) {
        let Some(group) = self.groups.get_mut(key) else { return };
        let group = Arc::make_mut(group);
        group.remove(id);
        if group.carts.is_empty() {
            self.groups.remove(key);
        }
    }
}

/// What a read or a watch is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    /// The index's place in the rules.
    pub index: usize,
    /// `None` is every group.
    pub key: Option<String>,
}

impl Subject {
    /// Empty for every group, since no key is.
    pub(super) fn key_bytes(&self) -> &[u8] {
        self.key.as_deref().unwrap_or("").as_bytes()
    }
}

/// What the cache held for a subject. It never changes: while a reader has it, the writer changes a copy.
#[derive(Clone)]
pub enum Scope {
    /// No cart has the key.
    Nothing,
    Group(Arc<Group>),
    Index(Arc<Index>),
}

impl Scope {
    pub(super) fn revision(&self) -> Option<Revision> {
        match self {
            Self::Nothing => None,
            Self::Group(group) => Some(group.carts.revision()),
            Self::Index(index) => Some(index.groups.revision()),
        }
    }
}
