//! One stretch of a list.

use std::sync::atomic::{AtomicU64, Ordering};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::cache::held::{Shared, Weigh};
use crate::time::Time;

/// On average, a leaf renders to this many bytes. Smaller leaves make a change cheaper, and compress worse.
const MEAN_LEAF_BYTES: u64 = 16 << 10;

/// Names one state of a list or of a leaf. No two states in a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Revision(u64);

impl Revision {
    pub fn next() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Ordering::Relaxed))
    }

    pub fn digest(self, seed: u64) -> u128 {
        xxh3_128_with_seed(&self.0.to_le_bytes(), seed)
    }
}

/// What a list holds.
pub trait Item: Clone {
    /// Items are in the order of these bytes, and no two have the same.
    fn sort_key(&self) -> &[u8];

    /// About how long it is in an answer.
    fn rendered_bytes(&self) -> usize;

    /// For finding what has expired.
    fn time(&self) -> Time {
        Time::MAX
    }
}

pub(super) fn starts_leaf(item: &impl Item) -> bool {
    xxh3_64(item.sort_key()) % MEAN_LEAF_BYTES < item.rendered_bytes() as u64
}

/// A key's first bytes, as a number that sorts as they do.
pub(super) fn prefix(key: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| key.get(at).copied().unwrap_or(0)))
}

/// In the order of their keys.
pub fn in_order<T: Item>(items: Vec<T>) -> Vec<T> {
    let mut ranked: Vec<(u64, T)> = items.into_iter().map(|item| (prefix(item.sort_key()), item)).collect();
    ranked.sort_unstable_by(|(a_prefix, a), (b_prefix, b)| {
        let by_key = || a.sort_key().cmp(b.sort_key());
        a_prefix.cmp(b_prefix).then_with(by_key)
    });
    ranked.into_iter().map(|(_, item)| item).collect()
}

/// One byte of a key's hash. Looking for it finds an item without fetching the others from memory.
fn tag(key: &[u8]) -> u8 {
    xxh3_64(key).to_be_bytes()[0]
}

/// Items in order, and the tag of each.
#[derive(Clone)]
pub(super) struct Tagged<T> {
    pub(super) items: Vec<T>,
    tags: Vec<u8>,
}

impl<T> Weigh for Tagged<T> {
    fn own_bytes(&self) -> usize {
        self.items.own_bytes() + self.tags.own_bytes()
    }
}

impl<T: Item> Tagged<T> {
    pub(super) fn new(items: Vec<T>) -> Self {
        let tags = items.iter().map(|item| tag(item.sort_key())).collect();
        Self { items, tags }
    }

    pub(super) fn position(&self, key: &[u8]) -> Option<usize> {
        memchr::memchr_iter(tag(key), &self.tags).find(|&at| self.items[at].sort_key() == key)
    }

    /// Returns the new item's place.
    pub(super) fn insert(&mut self, item: T) -> usize {
        let at = self.items.partition_point(|other| other.sort_key() < item.sort_key());
        grow(&mut self.tags, 1);
        grow(&mut self.items, 1);
        self.tags.insert(at, tag(item.sort_key()));
        self.items.insert(at, item);
        at
    }

    pub(super) fn remove(&mut self, at: usize) -> T {
        self.tags.remove(at);
        self.items.remove(at)
    }

    pub(super) fn split_off(&mut self, at: usize) -> Self {
        let later = Self {
            items: self.items.split_off(at),
            tags: self.tags.split_off(at),
        };
        self.items.shrink_to_fit();
        self.tags.shrink_to_fit();
        later
    }

    pub(super) fn append(&mut self, later: &Self) {
        grow(&mut self.items, later.items.len());
        grow(&mut self.tags, later.tags.len());
        self.items.extend_from_slice(&later.items);
        self.tags.extend_from_slice(&later.tags);
    }
}

/// At least one item.
#[derive(Clone)]
pub struct Leaf<T> {
    pub(super) content: Shared<Tagged<T>>,
    revision: Revision,
    /// Of the first key. It settles most comparisons without following a pointer.
    pub(super) prefix: u64,
    /// No item is older, though none may be this old any more.
    pub(super) time_floor: Time,
}

impl<T: Item> Leaf<T> {
    pub(super) fn new(content: Tagged<T>) -> Self {
        Self {
            revision: Revision::next(),
            prefix: prefix(content.items[0].sort_key()),
            time_floor: oldest(&content.items),
            content: Shared::new(content),
        }
    }

    pub fn items(&self) -> &[T] {
        &self.content.items
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// Copies the content first if a reader has it.
    pub(super) fn content_mut(&mut self) -> &mut Tagged<T> {
        self.revision = Revision::next();
        self.content.make_mut()
    }
}

fn oldest(items: &[impl Item]) -> Time {
    items.iter().map(Item::time).min().unwrap_or(Time::MAX)
}

/// Makes room for `more` items. Doubling would leave a third of the cache's lists unused.
pub fn grow<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() < items.len() + more {
        items.reserve_exact(more + items.len() / 8);
    }
}
