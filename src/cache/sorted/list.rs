//! The list itself, which splits and joins its leaves.

use super::leaf::{Item, Leaf, Revision, Tagged, prefix, starts_leaf};
use crate::cache::held::Weigh;
use crate::time::Time;

#[derive(Clone)]
pub struct Sorted<T> {
    leaves: Vec<Leaf<T>>,
    len: usize,
    revision: Revision,
}

impl<T> Weigh for Sorted<T> {
    fn own_bytes(&self) -> usize {
        self.leaves.own_bytes()
    }
}

impl<T: Item> Sorted<T> {
    /// `items` must be in order.
    pub fn new(items: &[T]) -> Self {
        let runs = items.chunk_by(|_, next| !starts_leaf(next));
        let mut leaves: Vec<Leaf<T>> = runs.map(|run| Leaf::new(Tagged::new(run.to_vec()))).collect();
        leaves.shrink_to_fit();
        Self {
            leaves,
            len: items.len(),
            revision: Revision::next(),
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn revision(&self) -> Revision {
        self.revision
    }

    /// An estimate of the memory that the list takes, without what its items point to.
    pub fn bytes(&self) -> usize {
        const LEAF_OVERHEAD_BYTES: usize = 128;
        let items = self.len * (size_of::<T>() + size_of::<u8>());
        items + items / 8 + self.leaves.len() * LEAF_OVERHEAD_BYTES
    }

    /// The revision and the items of the leaf with this number.
    pub fn leaf(&self, number: usize) -> Option<(Revision, &[T])> {
        self.leaves.get(number).map(|leaf| (leaf.revision(), leaf.items()))
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.leaves.iter().flat_map(Leaf::items)
    }

    /// The items whose keys come after `key`.
    pub fn after<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = &'a T> {
        let from_its_leaf = self.leaves[self.leaf_for(key)..].iter().flat_map(Leaf::items);
        from_its_leaf.skip_while(move |item| item.sort_key() <= key)
    }

    /// Each leaf's number, revision and items, from the one that would take the key.
    pub fn leaves_from<'a>(&'a self, key: &[u8]) -> impl Iterator<Item = (usize, Revision, &'a [T])> + use<'a, T> {
        let leaves = self.leaves.iter().enumerate().skip(self.leaf_for(key));
        leaves.map(|(number, leaf)| (number, leaf.revision(), leaf.items()))
    }

    /// The leaf that has the key, or would take it.
    fn leaf_for(&self, key: &[u8]) -> usize {
        let key_prefix = prefix(key);
        let starts_by_key = |leaf: &Leaf<T>| {
            let order = leaf.prefix.cmp(&key_prefix);
            order.then_with(|| leaf.items()[0].sort_key().cmp(key)).is_le()
        };
        self.leaves.partition_point(starts_by_key).saturating_sub(1)
    }

    /// The number of the key's leaf, and its place in that.
    fn find(&self, key: &[u8]) -> Option<(usize, usize)> {
        let leaf = self.leaf_for(key);
        Some((leaf, self.leaves.get(leaf)?.content.position(key)?))
    }

    pub fn get(&self, key: &[u8]) -> Option<&T> {
        let (leaf, at) = self.find(key)?;
        Some(&self.leaves[leaf].items()[at])
    }

    /// The caller must leave what the [`Item`] methods give as it is.
    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut T> {
        let (leaf, at) = self.find(key)?;
        self.revision = Revision::next();
        Some(&mut self.leaves[leaf].content_mut().items[at])
    }

    /// Returns the item that it replaces.
    pub fn insert(&mut self, item: T) -> Option<T> {
        self.revision = Revision::next();
        let number = self.leaf_for(item.sort_key());
        let Some(leaf) = self.leaves.get_mut(number) else {
            self.leaves = vec![Leaf::new(Tagged::new(vec![item]))];
            self.len = 1;
            return None;
        };
        leaf.time_floor = leaf.time_floor.min(item.time());
        if let Some(at) = leaf.content.position(item.sort_key()) {
            let replaced = std::mem::replace(&mut leaf.content_mut().items[at], item);
            self.mend_boundary(number, at);
            return Some(replaced);
        }
        let at = leaf.content_mut().insert(item);
        self.len += 1;
        if at == 0 {
            // The list's first item starts a leaf whatever it is, and has just become the second.
            self.mend_boundary(number, 1);
        }
        self.mend_boundary(number, at);
        None
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<T> {
        let (number, at) = self.find(key)?;
        self.revision = Revision::next();
        self.len -= 1;
        let removed = self.leaves[number].content_mut().remove(at);
        if self.leaves[number].items().is_empty() {
            self.leaves.remove(number);
        } else if at == 0 {
            self.mend_boundary(number, 0);
        }
        Some(removed)
    }

    /// Splits or joins leaves so that this item starts one just if it should.
    fn mend_boundary(&mut self, number: usize, at: usize) {
        let leaf = &mut self.leaves[number];
        let should_start = starts_leaf(&leaf.items()[at]);
        if at > 0 {
            if should_start {
                let later = Leaf::new(leaf.content_mut().split_off(at));
                self.leaves.insert(number + 1, later);
            }
        } else if should_start || number == 0 {
            leaf.prefix = prefix(leaf.items()[0].sort_key());
        } else {
            let leaf = self.leaves.remove(number);
            let earlier = &mut self.leaves[number - 1];
            earlier.time_floor = earlier.time_floor.min(leaf.time_floor);
            earlier.content_mut().append(&leaf.content);
            leaf.content.retire();
        }
    }

    /// The number of the first leaf, from `first` on, that may have items from before `cutoff`.
    pub fn next_leaf_older_than(&self, first: usize, cutoff: Time) -> Option<usize> {
        (first..self.leaves.len()).find(|&number| self.leaves[number].time_floor < cutoff)
    }

    /// One leaf's items from before `cutoff`. The caller must remove them.
    pub fn older_than(&mut self, number: usize, cutoff: Time) -> Vec<T> {
        let leaf = &mut self.leaves[number];
        let staying = leaf.items().iter().map(Item::time).filter(|&time| time >= cutoff);
        leaf.time_floor = staying.min().unwrap_or(Time::MAX);
        leaf.items()
            .iter()
            .filter(|item| item.time() < cutoff)
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, HashSet};

    use fastrand::Rng;

    use super::*;

    #[derive(Clone, Debug, PartialEq)]
    struct Thing {
        key: String,
        bytes: usize,
        time: i64,
    }

    impl Item for Thing {
        fn sort_key(&self) -> &[u8] {
            self.key.as_bytes()
        }

        fn rendered_bytes(&self) -> usize {
            self.bytes
        }

        fn time(&self) -> Time {
            Time(self.time)
        }
    }

    /// About one in eight starts a leaf, and half of the keys share their prefix.
    fn thing(rng: &mut Rng) -> Thing {
        Thing {
            key: format!("{}{}", rng.choice(["", "cart-000"]).unwrap(), rng.u8(..60)),
            bytes: rng.usize(..4 << 10),
            time: rng.i64(0..1000),
        }
    }

    fn layout(list: &Sorted<Thing>) -> Vec<Vec<Thing>> {
        list.leaves.iter().map(|leaf| leaf.items().to_vec()).collect()
    }

    #[test]
    fn it_equals_a_map_and_its_leaves_depend_only_on_what_it_holds() {
        for seed in 0..30 {
            let rng = &mut Rng::with_seed(seed);
            let mut list = Sorted::<Thing>::new(&[]);
            let mut map = BTreeMap::new();
            for _ in 0..400 {
                let thing = thing(rng);
                let key = thing.key.clone();
                match rng.u8(..20) {
                    0 => {
                        let cutoff = rng.i64(0..300);
                        map.retain(|_, thing: &mut Thing| thing.time >= cutoff);
                        let mut leaf = 0;
                        while let Some(next) = list.next_leaf_older_than(leaf, Time(cutoff)) {
                            leaf = next;
                            for old in list.older_than(leaf, Time(cutoff)) {
                                list.remove(old.sort_key());
                            }
                        }
                    }
                    1..7 => assert_eq!(list.remove(key.as_bytes()), map.remove(&key)),
                    _ => assert_eq!(list.insert(thing.clone()), map.insert(key.clone(), thing)),
                }
                let things: Vec<Thing> = map.values().cloned().collect();
                assert_eq!(layout(&list), layout(&Sorted::new(&things)), "seed {seed}");
                assert_eq!(list.len(), things.len());
                assert!(things.iter().all(|thing| list.get(thing.sort_key()) == Some(thing)));
                assert!(
                    list.after(key.as_bytes())
                        .eq(things.iter().filter(|thing| thing.key > key))
                );
            }
        }
    }

    #[test]
    fn a_copy_stays_as_it_was_and_a_change_makes_at_most_two_new_leaves() {
        let rng = &mut Rng::with_seed(1);
        let mut list = Sorted::new(&[]);
        for _ in 0..400 {
            let copy = list.clone();
            let before = layout(&copy);
            list.insert(thing(rng));
            assert_eq!(layout(&copy), before);
            let known: HashSet<Revision> = copy.leaves.iter().map(Leaf::revision).collect();
            let new = list.leaves.iter().filter(|leaf| !known.contains(&leaf.revision()));
            assert!((1..=2).contains(&new.count()));
        }
        assert!(list.leaves.len() > 5);
    }
}
