//! The one writer of a cache.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::sync::watch;

use super::carts::{Carts, Delta};
use super::held::{Retired, held_bytes};
use super::history::{Cursor, Journal, Past, Stamp};
use super::loader::Loaded;
use super::packed::{PackedCart, Packer};
use super::reader::{Cache, Published, Standing, View};
use super::relay::{Relay, Request, Subscription};
use super::selector::Tallies;
use super::update::{Arrival, Edit, Update};
use super::watch::{TooManyFilters, Watch, Watchers};
use crate::event::{Keep, Rules};
use crate::holes::Holes;
use crate::query::Query;
use crate::time::Time;
use crate::wire::{End, Names, Reason};

/// The journal may take this much, or as much as the carts if that is more.
const MIN_JOURNAL_BYTES: usize = 32 << 20;
/// The most changes that are made while readers wait for the lock.
const CHANGES_IN_A_STEP: usize = 64;
/// A step also ends once its carts' keys are this long, since one cart may be in thousands of groups.
const KEY_BYTES_IN_A_STEP: usize = 8 << 10;

/// A change with its cart packed, so that readers do not wait for that.
enum Prepared<'a> {
    Upsert(PackedCart),
    Remove(&'a [u8], Reason, Option<Stamp>),
}

/// The cache vouches for nothing until it has had a full load.
#[derive(Debug, thiserror::Error)]
#[error("the cache's checksum differs from its upstream's")]
pub struct Differs;

/// It cannot be cloned, so whoever has it makes every change, and watchers hear of them in order.
pub struct Writer {
    cache: Cache,
    packer: Packer,
    indexes: usize,
    journal: Journal,
    watchers: Watchers,
    relay: Relay,
    retired: Retired,
    refreshed: watch::Sender<()>,
}

impl Writer {
    /// Makes an empty cache.
    pub fn new(rules: Arc<Rules>, names: Arc<Names>, window: Duration) -> Self {
        let carts = Carts::empty(&rules);
        let tallies = Arc::new(Tallies::new(rules.sum.len()));
        let indexes = rules.indexes.len();
        let packer = Packer::new(rules);
        let published = Published {
            carts,
            kept: Arc::new(Keep::All),
            loads: 0,
            is_torn: false,
            standing: None,
            expired_until: Time::MIN,
            journal_bytes: 0,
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
            indexes,
            journal: Journal::default(),
            relay: Relay::default(),
            watchers: Watchers::new(names, tallies),
            retired: Retired::default(),
            refreshed,
        }
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// With an `arrival`, it is the last step to its position. Returns how many carts its checksum covered.
    pub fn update(&mut self, mut update: Update, arrival: Option<Arrival>, now: Time) -> Result<usize, Differs> {
        self.set_out(&update);
        for departure in &mut update.departures {
            departure.noted = now;
            self.journal.add(departure.clone());
        }
        let cutoff = self.cache.cutoff(now, None);
        for step in update.edits.chunks(CHANGES_IN_A_STEP) {
            let prepared: Vec<Prepared> = step.iter().map(|edit| self.prepare(edit, cutoff)).collect();
            self.make_in_steps(prepared, now);
        }
        let compared = update
            .checksum
            .take()
            .map_or(Some(0), |checksum| checksum.compare(&self.cache));
        let Some(compared) = compared else {
            self.retire(End::Reloaded);
            return Err(Differs);
        };
        let has_arrived = arrival.is_some();
        if let Some(arrival) = arrival {
            self.arrive(&update, arrival);
        }
        self.relay.pass_on(update, has_arrived, &self.cache, now);
        Ok(compared)
    }

    /// Reads see each change as it is made, so meanwhile they get the holes of both states.
    fn set_out(&mut self, update: &Update) {
        let mut published = self.cache.published.write();
        if let Some(standing) = &mut published.standing
            && update.toward.covers(&standing.toward)
        {
            standing.toward.clone_from(&update.toward);
        }
        if !update
            .holes
            .all()
            .iter()
            .all(|hole| published.holes.all().contains(hole))
        {
            published.holes = update.holes.together_with(&published.holes);
        }
        published.newest_event = published.newest_event.max(update.newest_event);
    }

    /// The cache never gets staler by it.
    fn arrive(&mut self, update: &Update, Arrival { read, freshness }: Arrival) {
        let known = self.cache.freshness();
        let better = freshness.filter(|new| known.as_ref().is_none_or(|known| new.improves_on(known)));
        if let Some(freshness) = &better {
            // First, so that a `progress` with this time follows the carts that are idle by then.
            self.watchers.advance_idle(freshness.as_of, &self.cache);
        }
        let mut published = self.cache.published.write();
        published.freshness = better.or(known);
        published.holes = update.holes.clone();
        if let Some(standing) = &mut published.standing {
            standing.position.clone_from(&update.toward);
            standing.read = read;
        }
        drop(published);
        self.refreshed.send_replace(());
    }

    /// It vouches for nothing until its next full load, if it has one.
    pub fn retire(&mut self, reason: End) {
        let mut published = self.cache.published.write();
        published.freshness = None;
        published.standing = None;
        published.is_torn = true;
        drop(published);
        self.end_streams(reason);
    }

    /// A state from before the window removes the cart's earlier state, and is not held itself.
    fn prepare<'a>(&mut self, edit: &'a Edit, cutoff: Time) -> Prepared<'a> {
        match edit {
            Edit::Remove(stamp, id, reason) => Prepared::Remove(id, *reason, Some(*stamp)),
            Edit::Upsert(stamp, cart) if cart.updated_at < cutoff => {
                Prepared::Remove(cart.id.as_bytes(), Reason::Expired, Some(*stamp))
            }
            Edit::Upsert(stamp, cart) => Prepared::Upsert(self.packer.pack(cart, *stamp)),
        }
    }

    /// Removes the carts that have left the window, which frees their memory and tells their watchers.
    pub fn expire(&mut self, now: Time) {
        let cutoff = self.cache.cutoff(now, None);
        let mut leaf = 0;
        while let Some(next) = self.next_leaf_to_expire(leaf, cutoff) {
            leaf = next;
            let mut published = self.cache.published.write();
            let expired = published.carts.by_id.make_mut().older_than(leaf, cutoff);
            drop(published);
            // The carts themselves would count as held.
            let ids: Vec<Vec<u8>> = expired.into_iter().map(|cart| cart.id().to_vec()).collect();
            let removals = ids.iter().map(|id| Prepared::Remove(id, Reason::Expired, None));
            self.make_in_steps(removals.collect(), now);
        }
        self.watchers.advance_within(now, &self.cache);
        // Through an outage, cursors stay at the last read, and must go on serving.
        let last_read = self.cache.standing().map_or(now, |standing| standing.read.as_of);
        self.journal
            .trim(last_read, MIN_JOURNAL_BYTES.max(self.cache.summary().bytes));
        let mut published = self.cache.published.write();
        published.expired_until = now;
        published.journal_bytes = self.journal.bytes();
    }

    fn make_in_steps(&mut self, changes: Vec<Prepared>, now: Time) {
        let mut changes = changes.into_iter();
        while changes.len() > 0 {
            self.change(now, |carts| {
                let mut deltas = Vec::new();
                let mut key_bytes = 0;
                while key_bytes < KEY_BYTES_IN_A_STEP
                    && let Some(change) = changes.next()
                {
                    let delta = match change {
                        Prepared::Upsert(cart) => Some(carts.upsert(cart)),
                        Prepared::Remove(id, reason, stamp) => carts.remove(id, reason, stamp),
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

    fn change(&mut self, now: Time, make: impl FnOnce(&mut Carts) -> Vec<Delta>) {
        let mut published = self.cache.published.write();
        // If `make` panics halfway, the cache is left vouching for nothing.
        let freshness = published.freshness.take();
        let standing = published.standing.take();
        let was_torn = std::mem::replace(&mut published.is_torn, true);
        let deltas = make(&mut published.carts);
        published.is_torn = was_torn;
        published.freshness = freshness;
        published.standing = standing;
        // Readers that wait go first, or a long run of steps would keep them out.
        RwLockWriteGuard::unlock_fair(published);
        self.watchers.tell(&deltas);
        self.relay.tell(&deltas);
        self.journal.note(&deltas, self.indexes, now);
        for old in deltas.into_iter().filter_map(|delta| delta.old) {
            self.retired.add(old);
        }
    }

    /// Swaps in a full load. Watchers and followers start again, since it may hold older versions than they saw.
    pub fn replace(&mut self, loaded: Loaded, arrival: Arrival, holes: Holes) {
        self.end_streams(End::Reloaded);
        self.journal = loaded.journal;
        let mut published = self.cache.published.write();
        let old_carts = std::mem::replace(&mut published.carts, loaded.carts);
        published.kept = loaded.kept;
        published.loads += 1;
        published.is_torn = false;
        published.standing = Some(Standing {
            toward: loaded.position.clone(),
            position: loaded.position,
            read: arrival.read,
        });
        published.freshness = arrival.freshness;
        published.holes = holes;
        published.newest_event = published.newest_event.max(loaded.newest_event);
        drop(published);
        self.refreshed.send_replace(());
        // Last, because freeing them takes a while.
        drop(old_carts);
    }

    /// The carts that the query selects at `now`, followed by every later change to that. With a cursor that it
    /// can go on from, it opens with only what differs. The cache must then be no older than anything its client has seen.
    pub fn watch(
        &mut self,
        query: Arc<Query>,
        cursor: Option<Cursor>,
        now: Time,
    ) -> Result<View<Watch>, TooManyFilters> {
        self.expire(now);
        let View {
            content,
            freshness,
            holes,
        } = self.cache.scope(&query.subject);
        let as_of = freshness.as_ref().map_or(Time::MIN, |freshness| freshness.as_of);
        let mut watch = self.watchers.add(query, content, now, as_of)?;
        watch.begin(self.cache.cursor(), cursor.and_then(|cursor| self.past(cursor, now)));
        Ok(View {
            content: watch,
            freshness,
            holes,
        })
    }

    fn past(&self, cursor: Cursor, now: Time) -> Option<Past> {
        let is_unbroken = self.cache.standing()?.position.covers(&cursor.position);
        (is_unbroken && self.journal.reaches(&cursor, now)).then(|| Past {
            cursor,
            journal: self.journal.clone(),
            window: self.cache.window,
        })
    }

    /// The same for a follower or a mirror. `None` if the cache is not loaded, or is behind what that has.
    pub fn subscribe(&mut self, request: Request, now: Time) -> Option<Subscription> {
        self.expire(now);
        if request.is_ahead_of(&self.cache.standing()?.position) {
            return None;
        }
        let past = request.cursor().and_then(|cursor| self.past(cursor.clone(), now));
        Some(self.relay.subscribe(request.subject, past, &self.cache, &self.journal))
    }

    pub fn end_streams(&mut self, reason: End) {
        self.watchers.end_all(reason);
        self.relay.end_all();
    }

    pub fn followers(&self) -> usize {
        self.relay.subscribers()
    }

    /// Frees what no client needs any more, and returns how many watchers are left.
    pub fn tidy(&mut self) -> usize {
        // No one watcher can hold this much, however slow it is.
        let last_resort = self.cache.held_budget() + 2 * self.cache.summary().bytes;
        if held_bytes() > last_resort {
            self.watchers.end_slowest();
        }
        let watchers = self.watchers.tidy();
        self.relay.tidy();
        self.retired.sweep();
        watchers
    }
}
