//! The one writer of a cache.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::sync::watch;

use super::carts::{Carts, Delta};
use super::freshness::Freshness;
use super::held::{Retired, held_bytes};
use super::loader::Loaded;
use super::packed::{PackedCart, Packer};
use super::reader::{Cache, Published, View};
use super::selector::Tallies;
use super::watch::{TooManyFilters, Watch, Watchers};
use crate::event::{Change, Changes, Keep, Rules};
use crate::holes::Holes;
use crate::query::Query;
use crate::time::Time;
use crate::wire::{End, Names, Reason};

/// The most changes that are made while readers wait for the lock.
const CHANGES_IN_A_STEP: usize = 64;
/// A step also ends once its carts' keys are this long, since one cart may be in thousands of groups.
const KEY_BYTES_IN_A_STEP: usize = 8 << 10;

/// A change with its cart packed, so that readers do not wait for that.
enum Prepared<'a> {
    Upsert(PackedCart),
    Remove(&'a [u8], Reason),
}

/// It cannot be cloned, so whoever has it makes every change, and watchers hear of them in order.
pub struct Writer {
    cache: Cache,
    packer: Packer,
    watchers: Watchers,
    retired: Retired,
    refreshed: watch::Sender<()>,
}

impl Writer {
    /// Makes an empty cache.
    pub fn new(rules: Arc<Rules>, names: Arc<Names>, window: Duration) -> Self {
        let carts = Carts::empty(&rules);
        let tallies = Arc::new(Tallies::new(rules.sum.len()));
        let packer = Packer::new(rules);
        let published = Published {
            carts,
            kept: Arc::new(Keep::All),
            loads: 0,
            is_torn: false,
            freshness: None,
            holes: Holes::default(),
            newest_event: Time(0),
            template_bytes: packer.template_bytes.clone(),
        };
        let refreshed = watch::Sender::new(());
        let cache = Cache {
            published: Arc::new(RwLock::new(published)),
            refreshed: refreshed.subscribe(),
            window,
            tallies: tallies.clone(),
            findings: Arc::default(),
        };
        Self {
            cache,
            packer,
            watchers: Watchers::new(names, tallies),
            retired: Retired::default(),
            refreshed,
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Applies changes in the order that the store made them. A state from before the window
    /// removes the cart's earlier state, and is not held itself.
    pub fn apply(&mut self, changes: &Changes, now: Time) {
        let cutoff = self.cache.cutoff(now, None);
        for step in changes.carts.chunks(CHANGES_IN_A_STEP) {
            let prepared: Vec<Prepared> = step.iter().map(|change| self.prepare(change, cutoff)).collect();
            self.make_in_steps(prepared);
        }
        let mut published = self.cache.published.write();
        published.newest_event = published.newest_event.max(changes.newest_event);
    }

    fn prepare<'a>(&mut self, change: &'a Change, cutoff: Time) -> Prepared<'a> {
        match change {
            Change::Remove(id, removal) => Prepared::Remove(id.as_bytes(), Reason::from(*removal)),
            Change::Upsert(cart) if cart.updated_at < cutoff => Prepared::Remove(cart.id.as_bytes(), Reason::Expired),
            Change::Upsert(cart) => Prepared::Upsert(self.packer.pack(cart)),
        }
    }

    /// Removes the carts that have left the window, which frees their memory and tells their watchers.
    pub fn expire(&mut self, now: Time) {
        let cutoff = self.cache.cutoff(now, None);
        let mut leaf = 0;
        while let Some(next) = self.next_leaf_to_expire(leaf, cutoff) {
            leaf = next;
            let expired = self
                .cache
                .published
                .write()
                .carts
                .by_id
                .make_mut()
                .older_than(leaf, cutoff);
            // The carts themselves would count as held.
            let ids: Vec<Vec<u8>> = expired.into_iter().map(|cart| cart.id().to_vec()).collect();
            self.make_in_steps(ids.iter().map(|id| Prepared::Remove(id, Reason::Expired)).collect());
        }
        self.watchers.advance_within(now, &self.cache);
    }

    fn make_in_steps(&mut self, changes: Vec<Prepared>) {
        let mut changes = changes.into_iter();
        while changes.len() > 0 {
            self.change(|carts| {
                let mut deltas = Vec::new();
                let mut key_bytes = 0;
                while key_bytes < KEY_BYTES_IN_A_STEP
                    && let Some(change) = changes.next()
                {
                    let delta = match change {
                        Prepared::Upsert(cart) => Some(carts.upsert(cart)),
                        Prepared::Remove(id, reason) => carts.remove(id, reason),
                    };
                    key_bytes += delta
                        .iter()
                        .flat_map(Delta::carts)
                        .map(PackedCart::key_bytes)
                        .sum::<usize>();
                    deltas.extend(delta);
                }
                deltas
            });
        }
    }

    fn next_leaf_to_expire(&self, first: usize, cutoff: Time) -> Option<usize> {
        let published = self.cache.published.read();
        published.carts.by_id.next_leaf_older_than(first, cutoff)
    }

    fn change(&mut self, make: impl FnOnce(&mut Carts) -> Vec<Delta>) {
        let mut published = self.cache.published.write();
        // If `make` panics halfway, the cache is left vouching for nothing.
        let freshness = published.freshness.take();
        let was_torn = std::mem::replace(&mut published.is_torn, true);
        let deltas = make(&mut published.carts);
        published.is_torn = was_torn;
        published.freshness = freshness;
        // Readers that wait go first, or a long run of steps would keep them out.
        RwLockWriteGuard::unlock_fair(published);
        self.watchers.tell(&deltas);
        for old in deltas.into_iter().filter_map(|delta| delta.old) {
            self.retired.add(old);
        }
    }

    /// Call it once the changes that `freshness` covers are applied. The cache never gets staler by it.
    pub fn advance(&mut self, freshness: Freshness) {
        let known = self.cache.freshness();
        if known.is_none_or(|known| freshness.improves_on(&known)) {
            // First, so that a `progress` with this time follows the carts that are idle by then.
            self.watchers.advance_idle(freshness.as_of, &self.cache);
            self.cache.published.write().freshness = Some(freshness);
            self.refreshed.send_replace(());
        }
    }

    /// A hole must be set before the changes that open it, and stay until those that close it are applied.
    pub fn set_holes(&mut self, holes: Holes) {
        self.cache.published.write().holes = holes;
    }

    /// Swaps in a full load. Watchers start again, since it may hold older versions than they saw.
    pub fn replace(&mut self, loaded: Loaded, freshness: Option<Freshness>, holes: Holes) {
        self.end_watches(End::Reloaded);
        let mut published = self.cache.published.write();
        let old_carts = std::mem::replace(&mut published.carts, loaded.carts);
        published.kept = loaded.kept;
        published.loads += 1;
        published.is_torn = false;
        published.freshness = freshness;
        published.holes = holes;
        published.newest_event = published.newest_event.max(loaded.newest_event);
        drop(published);
        self.refreshed.send_replace(());
        // Last, because freeing them takes a while.
        drop(old_carts);
    }

    /// A snapshot of the carts that the query selects at `now`, followed by every later change to that.
    pub fn watch(&mut self, query: Arc<Query>, now: Time) -> Result<View<Watch>, TooManyFilters> {
        self.expire(now);
        let View {
            content,
            freshness,
            holes,
        } = self.cache.scope(&query.subject);
        let as_of = freshness.as_ref().map_or(Time::MIN, |freshness| freshness.as_of);
        Ok(View {
            content: self.watchers.add(query, content, now, as_of)?,
            freshness,
            holes,
        })
    }

    pub fn end_watches(&mut self, reason: End) {
        self.watchers.end_all(reason);
    }

    /// Frees what no client needs any more, and returns how many watchers are left.
    pub fn tidy(&mut self) -> usize {
        // No one watcher can hold this much, however slow it is.
        let last_resort = self.cache.held_budget() + 2 * self.cache.summary().bytes;
        if held_bytes() > last_resort {
            self.watchers.end_slowest();
        }
        let watchers = self.watchers.tidy();
        self.retired.sweep();
        watchers
    }
}
