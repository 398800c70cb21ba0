//! Which carts a query selects at one moment, and what they add up to.
//!
//! Without conditions, a count reads a group's timeline. With them it must unpack each cart, so it remembers
//! each leaf's *tally*, and after a change reads only that leaf again.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::group::Group;
use super::packed::PackedCart;
use super::sorted::{Bounds, Revision};
use super::totals::Totals;
use crate::event::Cart;
use crate::query::{Condition, Filter, Query, Span, Spans};
use crate::wire::Sum;

const TALLY_BYTES_IN_ALL: usize = 16 << 20;
/// An allowance for one, without its sums.
const TALLY_BYTES: usize = 192;

/// Stands for a filter. Its keys are secret, so no client can make its filter pass for another's.
type FilterHash = [u64; 2];

/// The latest tallies, for all queries.
pub(super) struct Tallies {
    sum_fields: usize,
    hashers: [RandomState; 2],
    recent: Mutex<LruCache<(FilterHash, Revision), Totals>>,
}

impl Tallies {
    pub fn new(sum_fields: usize) -> Self {
        let room = TALLY_BYTES_IN_ALL / (TALLY_BYTES + sum_fields * size_of::<Sum>());
        Self {
            sum_fields,
            hashers: Default::default(),
            recent: Mutex::new(LruCache::sparse(NonZeroUsize::new(room).unwrap_or(NonZeroUsize::MIN))),
        }
    }

    fn hash(&self, filter: &Filter) -> FilterHash {
        match filter.conditions.is_empty() {
            true => FilterHash::default(),
            false => self.hashers.each_ref().map(|hasher| hasher.hash_one(filter)),
        }
    }
}

/// `buffer` is for the cart's JSON.
pub(super) fn passes(cart: &PackedCart, conditions: &[Condition], buffer: &mut Vec<u8>) -> bool {
    conditions.is_empty() || text_passes(cart.text(buffer), cart, conditions)
}

pub(super) fn text_passes(json: &str, cart: &PackedCart, conditions: &[Condition]) -> bool {
    conditions
        .iter()
        .all(|condition| condition.passes(json, cart.updated_at()))
}

pub(super) struct Selector {
    pub query: Arc<Query>,
    pub span: Span,
    tallies: Arc<Tallies>,
    filter_hash: FilterHash,
}

impl Selector {
    pub fn new(query: Arc<Query>, span: Span, tallies: &Arc<Tallies>) -> Self {
        Self {
            filter_hash: tallies.hash(&query.filter),
            tallies: tallies.clone(),
            query,
            span,
        }
    }

    pub fn conditions(&self) -> &[Condition] {
        &self.query.filter.conditions
    }

    /// Narrows `spans` to those that would say the same. `buffer` is for the cart's JSON.
    pub fn selects(&self, cart: &PackedCart, spans: &mut Spans, buffer: &mut Vec<u8>) -> bool {
        spans.admit(self.span, cart.updated_at()) && passes(cart, self.conditions(), buffer)
    }

    /// Only its listed fields, if the query has any.
    pub fn project(&self, cart: &PackedCart, buffer: &mut Vec<u8>) -> Option<String> {
        let fields = self.query.fields.as_ref()?;
        Some(fields.keep.project(cart.text(buffer)))
    }

    /// Writes those, or else all. `buffer` is for the whole JSON.
    pub fn write_json(&self, cart: &PackedCart, buffer: &mut Vec<u8>, out: &mut Vec<u8>) {
        match self.project(cart, buffer) {
            Some(fields) => out.extend_from_slice(fields.as_bytes()),
            None => cart.write_json(out),
        }
    }

    /// With only its listed fields, if the query has any.
    pub fn unpack(&self, cart: &PackedCart) -> Cart {
        let mut cart = cart.unpack();
        if let Some(fields) = &self.query.fields {
            cart.json = fields.keep.project(&cart.json).into();
        }
        cart
    }

    pub fn zero(&self) -> Totals {
        Totals::zero(self.tallies.sum_fields)
    }

    /// Whether `totals` takes no more than a look at a few carts.
    pub fn counts_quickly(&self, group: &Group) -> bool {
        self.conditions().is_empty() || group.timeline().is_none()
    }

    pub fn totals(&self, group: &Group) -> Totals {
        let Some(timeline) = group.timeline() else {
            return self.walk(group, group.carts(Bounds::default()));
        };
        if self.conditions().is_empty() {
            return timeline.totals(self.span, self.tallies.sum_fields);
        }
        let mut totals = self.zero();
        for tally in (0..).map_while(|leaf| self.tally(group, leaf)) {
            totals.add(&tally);
        }
        totals
    }

    /// The totals of the group's leaf with this number, if it has one.
    pub fn tally(&self, group: &Group, leaf: usize) -> Option<Totals> {
        let (revision, carts) = group.leaf(leaf)?;
        let key = (self.filter_hash, revision);
        let known = self.tallies.recent.lock().get(&key).cloned();
        known.filter(|known| known.spans.contains(self.span)).or_else(|| {
            let tally = self.walk(group, carts.iter());
            self.tallies.recent.lock().put(key, tally.clone());
            Some(tally)
        })
    }

    fn walk<'a>(&self, group: &Group, carts: impl Iterator<Item = &'a PackedCart>) -> Totals {
        let mut totals = self.zero();
        let mut buffer = Vec::new();
        let key = group.key();
        for cart in carts {
            if self.selects(cart, &mut totals.spans, &mut buffer) {
                totals.add_cart(cart.addends(self.query.subject.index, key));
            }
        }
        totals
    }
}
