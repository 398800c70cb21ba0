//! Whether the fields that a query names are there to be asked about. A condition on a misspelt one would give
//! a count of 0 that looks right.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;

use super::packed::PackedCart;
use super::reader::Cache;
use crate::event::{Field, Raw};
use crate::query::{Query, WrongParameter};
use crate::time::Time;

/// Among fewer active carts, a field may well be absent by chance.
const MIN_CARTS: usize = 100;
const REMEMBERED_FIELDS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// For each field that has been asked about lately, the id of a cart that had it.
pub(super) struct Witnesses(Mutex<LruCache<Field, Box<[u8]>>>);

impl Default for Witnesses {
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
        let Some(id) = self.witnesses.0.lock().get(field).cloned() else {
            return false;
        };
        let cart = self.published.read().carts.by_id.get(&id).cloned();
        cart.is_some_and(|cart| cart.updated_at() >= cutoff && has(&cart, field, &mut Vec::new()))
    }

    /// It may look at every cart.
    pub fn check_present(&self, query: &Query, cutoff: Time) -> Result<(), WrongParameter> {
        let carts = self.published.read().carts.by_id.clone();
        let active = || carts.iter().filter(|cart| cart.updated_at() >= cutoff);
        let mut buffer = Vec::new();
        for condition in &query.filter.conditions {
            let field = &condition.field;
            if self.has_witness(field, cutoff) {
                continue;
            }
            if let Some(cart) = active().find(|cart| has(cart, field, &mut buffer)) {
                self.witnesses.0.lock().put(field.clone(), cart.id().into());
            } else if active().nth(MIN_CARTS - 1).is_some() {
                let fault = format!("names `{field:.100}`, which no active cart has");
                return Err(WrongParameter::new(condition.parameter(), fault));
            }
        }
        Ok(())
    }
}
