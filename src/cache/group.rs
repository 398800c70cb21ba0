//! A *group* is the carts that have one key in an index.

use triomphe::ThinArc;

use super::held::{Shared, Weigh, allocated};
use super::packed::PackedCart;
use super::sorted::{Bounds, Item, Revision, Sorted, Stretch, stretches};
use super::timeline::{Mark, Timeline};
use crate::time::Time;

/// What a group's count takes in an answer, beside its key.
const COUNT_BYTES: usize = 64;
/// A group within both limits is a plain list. In an index by user, nearly all are.
const MAX_FEW_CARTS: usize = 16;
const MAX_FEW_JSON_BYTES: usize = 16 << 10;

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

fn mark(cart: &PackedCart, index: usize, key: &[u8]) -> Mark {
    Mark::new(cart.updated_at(), cart.addends(index, key))
}

fn json_bytes(carts: &[PackedCart]) -> usize {
    carts.iter().map(PackedCart::json_len).sum()
}

fn is_few(carts: usize, json_bytes: usize) -> bool {
    carts <= MAX_FEW_CARTS && json_bytes <= MAX_FEW_JSON_BYTES
}

/// At least one cart. A clone is cheap, and stays as it is when the original changes.
#[derive(Clone)]
pub struct Group(Shape);

#[derive(Clone)]
enum Shape {
    /// One allocation, which every change replaces. It counts as one leaf.
    Few(ThinArc<FewHead, PackedCart>),
    Many(Shared<Many>),
}

struct FewHead {
    /// Where its first cart has the key: in which index, and where in that list.
    index: u32,
    key_start: u32,
    revision: Revision,
}

#[derive(Clone)]
struct Many {
    key: Box<[u8]>,
    carts: Sorted<PackedCart>,
    timeline: Timeline,
    json_bytes: usize,
}

impl Weigh for Many {
    fn own_bytes(&self) -> usize {
        self.key.len() + self.carts.own_bytes() + self.timeline.own_bytes()
    }
}

impl Many {
    fn insert(&mut self, index: usize, cart: &PackedCart) {
        self.json_bytes += cart.json_len();
        self.timeline.insert(mark(cart, index, &self.key));
        if let Some(replaced) = self.carts.insert(cart.clone()) {
            self.subtract(index, &replaced);
        }
    }

    fn remove(&mut self, index: usize, id: &[u8]) {
        if let Some(removed) = self.carts.remove(id) {
            self.subtract(index, &removed);
        }
    }

    fn subtract(&mut self, index: usize, cart: &PackedCart) {
        self.json_bytes -= cart.json_len();
        self.timeline.remove(&mark(cart, index, &self.key));
    }
}

impl Group {
    /// `carts` must be in the order of their ids, and all have the key in this index.
    pub(super) fn new(index: usize, key: &[u8], carts: &[PackedCart]) -> Self {
        let json_bytes = json_bytes(carts);
        if is_few(carts.len(), json_bytes) {
            let head = FewHead {
                index: index as u32,
                key_start: carts[0].keys(index).find(key).expect("its carts have the key") as u32,
                revision: Revision::next(),
            };
            let few = ThinArc::from_header_and_iter(head, carts.iter().cloned());
            return Self(Shape::Few(few));
        }
        Self(Shape::Many(Shared::new(Many {
            key: key.into(),
            carts: Sorted::new(carts),
            timeline: Timeline::new(carts.iter().map(|cart| mark(cart, index, key)).collect()),
            json_bytes,
        })))
    }

    pub fn key(&self) -> &[u8] {
        match &self.0 {
            Shape::Few(few) => {
                let FewHead { index, key_start, .. } = few.header.header;
                few.slice[0].keys(index as usize).key_at(key_start as usize)
            }
            Shape::Many(many) => &many.key,
        }
    }

    /// How many carts it holds. One may have left the window a moment ago.
    pub fn count(&self) -> usize {
        match &self.0 {
            Shape::Few(few) => few.slice.len(),
            Shape::Many(many) => many.carts.len(),
        }
    }

    /// The length of all its carts' JSON.
    pub(super) fn json_bytes(&self) -> usize {
        match &self.0 {
            Shape::Few(few) => json_bytes(&few.slice),
            Shape::Many(many) => many.json_bytes,
        }
    }

    pub(super) fn revision(&self) -> Revision {
        match &self.0 {
            Shape::Few(few) => few.header.header.revision,
            Shape::Many(many) => many.carts.revision(),
        }
    }

    /// The revision and the carts of the leaf with this number.
    pub(super) fn leaf(&self, number: usize) -> Option<(Revision, &[PackedCart])> {
        match &self.0 {
            Shape::Few(few) => (number == 0).then(|| (self.revision(), &few.slice)),
            Shape::Many(many) => many.carts.leaf(number),
        }
    }

    /// Its carts whose ids are within the bounds, leaf by leaf.
    pub(super) fn stretches(&self, bounds: Bounds) -> impl Iterator<Item = (usize, Stretch, &[PackedCart])> {
        let (few, many) = match &self.0 {
            Shape::Few(few) => (Some((0, self.revision(), &few.slice)), None),
            Shape::Many(many) => (None, Some(many.carts.leaves_from(&bounds.from))),
        };
        stretches(few.into_iter().chain(many.into_iter().flatten()), bounds)
    }

    pub(super) fn carts(&self, bounds: Bounds) -> impl Iterator<Item = &PackedCart> {
        self.stretches(bounds).flat_map(|(_, _, carts)| carts)
    }

    /// A group of a few carts has none.
    pub(super) fn timeline(&self) -> Option<&Timeline> {
        match &self.0 {
            Shape::Few(_) => None,
            Shape::Many(many) => Some(&many.timeline),
        }
    }

    /// An estimate of the memory that it takes, without its carts.
    pub(super) fn bytes(&self) -> usize {
        const COUNT_AND_LENGTH: usize = 2 * size_of::<usize>();
        match &self.0 {
            Shape::Few(few) => allocated(COUNT_AND_LENGTH + size_of::<FewHead>() + size_of_val(&few.slice)),
            Shape::Many(many) => {
                let own = allocated(COUNT_AND_LENGTH + size_of::<Many>()) + allocated(many.key.len());
                own + many.carts.bytes() + many.timeline.bytes(many.carts.len())
            }
        }
    }

    /// Puts the cart in the place of any that has its id. `index` is the one that the group is in.
    pub(super) fn insert(&mut self, index: usize, cart: &PackedCart) {
        match &mut self.0 {
            Shape::Few(few) => {
                let mut carts = without(&few.slice, cart.id());
                carts.insert(carts.partition_point(|other| other.id() < cart.id()), cart.clone());
                *self = Self::new(index, self.key(), &carts);
            }
            Shape::Many(many) => many.make_mut().insert(index, cart),
        }
    }

    /// It must have another cart.
    pub(super) fn remove(&mut self, index: usize, id: &[u8]) {
        match &mut self.0 {
            Shape::Few(few) => {
                let carts = without(&few.slice, id);
                *self = Self::new(index, self.key(), &carts);
            }
            Shape::Many(many) => {
                let many = many.make_mut();
                many.remove(index, id);
                if is_few(many.carts.len(), many.json_bytes) {
                    let carts: Vec<PackedCart> = many.carts.iter().cloned().collect();
                    *self = Self::new(index, self.key(), &carts);
                }
            }
        }
    }
}

fn without(carts: &[PackedCart], id: &[u8]) -> Vec<PackedCart> {
    carts.iter().filter(|cart| cart.id() != id).cloned().collect()
}

impl Item for Group {
    fn sort_key(&self) -> &[u8] {
        self.key()
    }

    fn rendered_bytes(&self) -> usize {
        self.key().len() + COUNT_BYTES
    }
}
