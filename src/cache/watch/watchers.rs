//! Who watches what, and which changes each of them hears of.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::client::Watch;
use super::log::Log;
use crate::cache::carts::Delta;
use crate::cache::held::Charge;
use crate::cache::packed::PackedCart;
use crate::cache::scope::{Scope, Subject};
use crate::wire::{End, Names, Reason};

/// The key under which the watchers of every group are kept.
const EVERY_GROUP: &[u8] = b"";
/// A watcher that keeps up begins a round each second.
const SLOW_AFTER: Duration = Duration::from_secs(10);

/// The watchers of one subject.
#[derive(Default)]
struct Audience {
    log: Arc<Mutex<Log>>,
    news: watch::Sender<()>,
}

pub(in crate::cache) struct Watchers {
    names: Arc<Names>,
    /// By the index's place in the rules, and then by key.
    audiences: HashMap<usize, HashMap<Vec<u8>, Audience>>,
    logs_charge: Charge,
}

impl Watchers {
    pub fn new(names: Arc<Names>) -> Self {
        Self {
            names,
            audiences: HashMap::new(),
            logs_charge: Charge::default(),
        }
    }

    fn each_audience(&self) -> impl Iterator<Item = &Audience> {
        self.audiences.values().flat_map(HashMap::values)
    }

    /// `scope` must be the subject's present state.
    pub fn add(&mut self, subject: &Subject, scope: Scope) -> Watch {
        let by_key = self.audiences.entry(subject.index).or_default();
        let Audience { log, news } = by_key.entry(subject.key_bytes().to_vec()).or_default();
        Watch::new(self.names.clone(), subject, scope, log.clone(), news.subscribe())
    }

    pub fn end_all(&mut self, reason: End) {
        for audience in self.each_audience() {
            audience.log.lock().end(reason);
        }
        self.audiences.clear();
    }

    /// Ends the watch that is furthest behind, unless even that keeps up.
    pub fn end_slowest(&mut self) {
        let candidates = self
            .each_audience()
            .filter_map(|audience| Some((audience.log.lock().slowest()?, audience)));
        let slowest = candidates.min_by_key(|&((since, _), _)| since);
        if let Some(((since, watcher), audience)) = slowest
            && since.elapsed() > SLOW_AFTER
        {
            audience.log.lock().remove_watcher(watcher);
        }
    }

    /// Forgets the changes that nobody needs and the subjects that nobody watches. Returns how many watchers are left.
    pub fn tidy(&mut self) -> usize {
        let mut watchers = 0;
        let mut bytes = 0;
        self.audiences.retain(|_, by_key| {
            by_key.retain(|_, audience| {
                let mut log = audience.log.lock();
                log.vacuum();
                watchers += log.watchers();
                bytes += log.bytes();
                log.watchers() > 0
            });
            !by_key.is_empty()
        });
        self.logs_charge.set(bytes);
        watchers
    }

    pub fn tell(&mut self, deltas: &[Delta]) {
        for (&index, by_key) in &self.audiences {
            let mut told = Vec::new();
            let mut tell = |key: &[u8], cart: &PackedCart, was_member: bool, removed: Option<Reason>| {
                if let Some(audience) = by_key.get(key) {
                    audience.log.lock().append(cart, was_member, removed);
                    told.push(audience);
                }
            };
            for delta in deltas {
                let old_key = delta.old.as_ref().and_then(|old| old.key(index));
                let joined = delta.joined(index);
                if let Some((key, cart)) = delta.left(index) {
                    tell(key, cart, true, Some(delta.reason));
                    // To a watcher of every group, a move is just an upsert.
                    if joined.is_none() {
                        tell(EVERY_GROUP, cart, true, Some(delta.reason));
                    }
                }
                if let Some((key, cart)) = joined {
                    tell(key, cart, old_key == Some(key), None);
                    tell(EVERY_GROUP, cart, old_key.is_some(), None);
                }
            }
            // Each is woken once, and only now, so that one write to its socket takes all of these.
            told.sort_unstable_by_key(|audience| Arc::as_ptr(&audience.log));
            told.dedup_by_key(|audience| Arc::as_ptr(&audience.log));
            for audience in told {
                audience.news.send_replace(());
            }
        }
    }
}
