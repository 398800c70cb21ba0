//! Whether the fields that a query names are there to be asked about. A condition on a misspelt one would give
//! a count of 0 that looks right.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

use super::packed::PackedCart;
use super::reader::Cache;
use super::sorted::Revision;
use crate::event::{Field, Raw};
use crate::query::{Query, WrongParameter};
use crate::time::Time;

/// Among fewer active carts, a field may well be absent by chance.
const MIN_CARTS: usize = 100;
const REMEMBERED_FIELDS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// What the last search for a field found.
#[derive(Clone)]
enum Finding {
    InCart(Box<[u8]>),
    /// No leaf of this load had it, up to this revision.
    Nowhere {
        load: u64,
        before: Revision,
    },
}

/// For the fields that have been asked about lately.
pub(super) struct Findings(Mutex<LruCache<Field, Finding>>);

impl Default for Findings {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED_FIELDS)))
    }
}

fn has(cart: &PackedCart, field: &Field, buffer: &mut Vec<u8>) -> bool {
    cart.may_have_name(field.last_name()) && Raw(cart.text(buffer)).has(field)
}

impl Cache {
    pub fn check_kept(&self, query: &Query) -> Result<(), WrongParameter> {
        let kept = self.published.read().kept.clone();
        let not_kept = |name: String, field: &Field| {
            WrongParameter::new(name, format!("names `{field:.100}`, which `events.keep` does not keep"))
        };
        if let Some(condition) = query.filter.conditions.iter().find(|each| !kept.covers(&each.field)) {
            return Err(not_kept(condition.parameter(), &condition.field));
        }
        let mut listed = query.fields.iter().flat_map(|fields| &fields.listed);
        match listed.find(|field| !kept.touches(field)) {
            Some(field) => Err(not_kept("fields".to_owned(), field)),
            None => Ok(()),
        }
    }

    /// Whether `check_present` is sure to be quick.
    pub fn knows_present(&self, query: &Query, cutoff: Time) -> bool {
        let mut conditions = query.filter.conditions.iter();
        self.summary().carts < MIN_CARTS || conditions.all(|condition| self.has_witness(&condition.field, cutoff))
    }

    fn has_witness(&self, field: &Field, cutoff: Time) -> bool {
        let Some(Finding::InCart(id)) = self.findings.0.lock().get(field).cloned() else {
            return false;
        };
        let cart = self.published.read().carts.by_id.get(&id).cloned();
        cart.is_some_and(|cart| cart.updated_at() >= cutoff && has(&cart, field, &mut Vec::new()))
    }

    /// The first search for a field may look at every cart. Later ones look at the leaves that have changed.
    pub fn check_present(&self, query: &Query, cutoff: Time) -> Result<(), WrongParameter> {
        let is_missed = |field| !self.has_witness(field, cutoff) && self.search_in_vain(field, cutoff);
        let Some(condition) = query.filter.conditions.iter().find(|each| is_missed(&each.field)) else {
            return Ok(());
        };
        let fault = format!("names `{:.100}`, which no active cart has", condition.field);
        Err(WrongParameter::new(condition.parameter(), fault))
    }

    /// Whether there are enough active carts, and none has the field.
    fn search_in_vain(&self, field: &Field, cutoff: Time) -> bool {
        let published = self.published.read();
        let carts = published.carts.by_id.clone();
        let this_load = published.loads;
        let nowhere = Finding::Nowhere {
            load: this_load,
            before: Revision::next(),
        };
        drop(published);

        let searched_before = match self.findings.0.lock().get(field) {
            Some(&Finding::Nowhere { load, before }) if load == this_load => Some(before),
            _ => None,
        };
        let is_active = |cart: &&PackedCart| cart.updated_at() >= cutoff;
        let changed = carts
            .leaves_from(b"")
            .filter(|&(_, revision, _)| Some(revision) > searched_before);
        let mut buffer = Vec::new();
        let found = changed
            .flat_map(|(_, _, carts)| carts)
            .filter(is_active)
            .find(|cart| has(cart, field, &mut buffer));
        let finding = found.map_or(nowhere, |cart| Finding::InCart(cart.id().into()));
        self.findings.0.lock().put(field.clone(), finding);
        found.is_none() && carts.iter().filter(is_active).nth(MIN_CARTS - 1).is_some()
    }
}
