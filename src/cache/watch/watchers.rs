//! Who watches what, and which changes each of them hears of.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::audience::{Audience, Candidate};
use super::client::Watch;
use crate::cache::carts::Delta;
use crate::cache::held::Charge;
use crate::cache::packed::PackedCart;
use crate::cache::reader::Cache;
use crate::cache::scope::Scope;
use crate::cache::selector::{Selector, Tallies};
use crate::event::IndexFields;
use crate::query::{Keys, Query};
use crate::time::Time;
use crate::wire::{End, Names};

/// A watcher that keeps up begins a round each second.
const SLOW_AFTER: Duration = Duration::from_secs(10);
/// The cache's writer tries each of them on every change under their key.
const MAX_FILTERS_ON_A_KEY: usize = 256;
/// `idle` or `within` has all of a subject looked through now and then. On a part of an index, it counts as so many.
const TIMED_FILTER_WEIGHT: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("the pod has as many different filters on watches of those groups as it may")]
pub struct TooManyFilters;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct AudienceId(u64);

/// By each key that their subjects list, or each start of one.
type ByKey = HashMap<Vec<u8>, Vec<AudienceId>>;

pub(in crate::cache) struct Watchers {
    names: Arc<Names>,
    tallies: Arc<Tallies>,
    audiences: HashMap<AudienceId, Audience>,
    audiences_ever: u64,
    /// By the index's place in the rules.
    by_index: HashMap<usize, ByKey>,
    logs_charge: Charge,
}

impl Watchers {
    pub fn new(names: Arc<Names>, tallies: Arc<Tallies>) -> Self {
        Self {
            names,
            tallies,
            audiences: HashMap::new(),
            audiences_ever: 0,
            by_index: HashMap::new(),
            logs_charge: Charge::default(),
        }
    }

    /// `scope` must be the subject's present state, and the audiences must have been brought up to these times.
    pub fn add(&mut self, query: Arc<Query>, scope: Scope, now: Time, as_of: Time) -> Result<Watch, TooManyFilters> {
        let id = match self.find(&query) {
            Some(id) => id,
            None => self.register(Audience::new(query.clone(), now, as_of))?,
        };
        let audience = &self.audiences[&id];
        let selector = Selector::new(query, audience.span(), &self.tallies);
        let log = audience.log.clone();
        Ok(Watch::new(
            self.names.clone(),
            selector,
            scope,
            log,
            audience.news.subscribe(),
        ))
    }

    fn listening(&self, index: usize, key: &str) -> impl Iterator<Item = (AudienceId, &Query)> {
        let ids = self.by_index.get(&index).and_then(|by_key| by_key.get(key.as_bytes()));
        ids.into_iter().flatten().map(|id| (*id, &*self.audiences[id].query))
    }

    fn find(&self, query: &Query) -> Option<AudienceId> {
        let mut candidates = self.listening(query.subject.index, &query.subject.keys.listed()[0]);
        let (id, _) = candidates.find(|(_, other)| other.subject == query.subject && other.filter == query.filter)?;
        Some(id)
    }

    fn register(&mut self, audience: Audience) -> Result<AudienceId, TooManyFilters> {
        let subject = &audience.query.subject;
        let is_full = |key: &String| {
            let others: usize = self.listening(subject.index, key).map(|(_, other)| weight(other)).sum();
            others + weight(&audience.query) > MAX_FILTERS_ON_A_KEY
        };
        if subject.keys.listed().iter().any(is_full) {
            return Err(TooManyFilters);
        }
        self.audiences_ever += 1;
        let id = AudienceId(self.audiences_ever);
        let by_key = self.by_index.entry(subject.index).or_default();
        for key in subject.keys.listed() {
            by_key.entry(key.clone().into_bytes()).or_default().push(id);
        }
        self.audiences.insert(id, audience);
        Ok(id)
    }

    pub fn end_all(&mut self, reason: End) {
        for audience in self.audiences.values() {
            audience.log.lock().end(reason);
        }
        self.audiences.clear();
        self.by_index.clear();
    }

    /// Ends the watch that is furthest behind, unless even that keeps up.
    pub fn end_slowest(&mut self) {
        let audiences = self.audiences.values();
        let candidates = audiences.filter_map(|audience| Some((audience.log.lock().slowest()?, audience)));
        let slowest = candidates.min_by_key(|&((since, _), _)| since);
        if let Some(((since, watcher), audience)) = slowest
            && since.elapsed() > SLOW_AFTER
        {
            audience.log.lock().remove_watcher(watcher);
        }
    }

    /// Forgets the changes that nobody needs and the audiences that have left. Returns how many watchers are left.
    pub fn tidy(&mut self) -> usize {
        let mut watchers = 0;
        let mut bytes = 0;
        let audiences = self.audiences.len();
        self.audiences.retain(|_, audience| {
            let mut log = audience.log.lock();
            log.vacuum();
            watchers += log.watchers();
            bytes += log.bytes();
            log.watchers() > 0
        });
        if self.audiences.len() < audiences {
            self.by_index.retain(|_, by_key| {
                by_key.retain(|_, ids| {
                    ids.retain(|id| self.audiences.contains_key(id));
                    !ids.is_empty()
                });
                !by_key.is_empty()
            });
        }
        self.logs_charge.set(bytes);
        watchers
    }

    pub fn advance_within(&mut self, now: Time, cache: &Cache) {
        let audiences = self.audiences.values_mut();
        for audience in audiences.filter(|audience| audience.query.filter.within.is_some()) {
            audience.advance_within(now, cache);
        }
    }

    pub fn advance_idle(&mut self, as_of: Time, cache: &Cache) {
        let audiences = self.audiences.values_mut();
        for audience in audiences.filter(|audience| audience.query.filter.idle.is_some()) {
            audience.advance_idle(as_of, cache);
        }
    }

    pub fn tell(&mut self, deltas: &[Delta]) {
        let mut told = Vec::new();
        for delta in deltas {
            let old = delta.old.as_ref().map(Candidate::new);
            let new = delta.new.as_ref().map(Candidate::new);
            let had_it = self.audiences_of(delta.old.as_ref());
            let have_it = self.audiences_of(delta.new.as_ref());
            let only_had_it = had_it.iter().filter(|id| have_it.binary_search(id).is_err());
            for id in have_it.iter().chain(only_had_it) {
                let old = old.as_ref().filter(|_| had_it.binary_search(id).is_ok());
                let new = new.as_ref().filter(|_| have_it.binary_search(id).is_ok());
                let audience = self
                    .audiences
                    .get_mut(id)
                    .expect("only those that are there are listed");
                if audience.hear(old, new, delta.reason) {
                    told.push(*id);
                }
            }
        }
        // Each is woken once, and only now, so that one write to its socket takes all of these.
        told.sort_unstable();
        told.dedup();
        for id in told {
            self.audiences[&id].news.send_replace(());
        }
    }

    /// Those in whose subjects the cart is, in order.
    fn audiences_of(&self, cart: Option<&PackedCart>) -> Vec<AudienceId> {
        let mut ids = Vec::new();
        let Some(cart) = cart else { return ids };
        for (&index, by_key) in &self.by_index {
            let mut previous: Option<&[u8]> = None;
            for key in cart.keys(index).keys() {
                // The keys are in order, so a start that has been looked up is one of the previous key's.
                let is_new = |start: &&[u8]| previous.is_none_or(|previous| !previous.starts_with(start));
                ids.extend(
                    starts_of(key)
                        .filter(is_new)
                        .filter_map(|start| by_key.get(start))
                        .flatten(),
                );
                previous = Some(key);
            }
        }
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

fn weight(Query { subject, filter, .. }: &Query) -> usize {
    match (&subject.keys, filter.within.or(filter.idle)) {
        (Keys::Under(_), Some(_)) => TIMED_FILTER_WEIGHT,
        _ => usize::from(!filter.passes_all()),
    }
}

/// All that a subject may list for a key: nothing, its first values, and the whole of it.
fn starts_of(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    let after_joints = memchr::memchr_iter(IndexFields::JOINT.as_bytes()[0], key).map(|at| at + 1);
    [0].into_iter()
        .chain(after_joints)
        .chain([key.len()])
        .map(|end| &key[..end])
}
