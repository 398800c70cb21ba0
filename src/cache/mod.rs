//! The window of active carts in memory: one writer, and readers that never wait for Postgres.

mod answers;
mod carts;
mod listing;
mod packed;
mod render;
mod runs;
mod sum;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use answers::{Answer, Answers, Encoding};
use bytes::Bytes;
pub use carts::Carts;
use carts::{Delta, Reason};
use listing::Listing;
pub use packed::PackedCart;
use packed::Packer;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
pub use render::{Names, Question, Shape};
use watch::Watchers;
pub use watch::{Subject, Watch};

use crate::event::{Cart, Change, Rules};
use crate::time::Time;

/// The most changes that are made while readers wait.
const CHUNK: usize = 128;

/// Everything acknowledged before `as_of` is in the cache.
#[derive(Clone, Debug)]
pub struct Freshness {
    pub as_of: Time,
    /// `as_of` as text.
    pub text: Bytes,
    /// `as_of` was `lag` before `seen`, or later. Ages come from these, and so from no wall clock.
    seen: Instant,
    lag: Duration,
}

impl Freshness {
    /// Postgres gave `as_of` and `now` together, no earlier than `asked`.
    pub fn new(as_of: Time, now: Time, asked: Instant) -> Self {
        Self {
            as_of,
            text: as_of.to_string().into(),
            seen: asked,
            lag: now.since(as_of),
        }
    }

    pub fn age_at(&self, instant: Instant) -> Duration {
        (self.lag + instant.saturating_duration_since(self.seen))
            .saturating_sub(self.seen.saturating_duration_since(instant))
    }
}

struct Held {
    carts: Carts,
    freshness: Option<Freshness>,
    newest_event: Time,
}

pub struct Cache {
    held: RwLock<Held>,
    packer: Mutex<Packer>,
    watchers: Mutex<Watchers>,
    pub answers: Answers,
    pub names: Arc<Names>,
    window: Duration,
}

impl Cache {
    pub fn new(rules: &Rules, list_name: &str, window: Duration) -> Self {
        Self {
            held: RwLock::new(Held {
                carts: Carts::new(rules, Vec::new()),
                freshness: None,
                newest_event: Time(0),
            }),
            packer: Mutex::default(),
            watchers: Mutex::default(),
            answers: Answers::new(64 << 20),
            names: Arc::new(Names::new(rules, list_name)),
            window,
        }
    }

    /// The carts that are active at `now`. Changes wait while a view is held.
    pub fn view(&self, now: Time) -> View<'_> {
        let cutoff = now - self.window;
        loop {
            let held = self.held.read();
            if held.carts.oldest().is_none_or(|oldest| oldest >= cutoff) {
                return View { cache: self, held, now };
            }
            drop(held);
            self.change(|carts| std::iter::from_fn(|| carts.expire_one(cutoff)).take(CHUNK).collect());
        }
    }

    pub fn freshness(&self) -> Option<Freshness> {
        self.held.read().freshness.clone()
    }

    pub fn pack(&self, cart: &Cart) -> PackedCart {
        self.packer.lock().pack(cart)
    }

    /// Applies changes in the order that the store made them. A state from before the window
    /// removes the cart's earlier state, and is not held itself.
    pub fn apply(&self, changes: &[Change], now: Time) {
        enum Step<'a> {
            Upsert(PackedCart),
            Remove(&'a [u8], Reason),
        }
        for chunk in changes.chunks(CHUNK) {
            // Packed first, so that readers do not wait for that.
            let steps = Vec::from_iter(chunk.iter().map(|change| match change {
                Change::Remove(id, removal) => Step::Remove(id.as_bytes(), Reason::Removed(*removal)),
                Change::Upsert(cart) if cart.updated_at() < now - self.window => {
                    Step::Remove(cart.id(), Reason::Expired)
                }
                Change::Upsert(cart) => Step::Upsert(self.pack(cart)),
            }));
            self.change(|carts| {
                let take = |step| match step {
                    Step::Upsert(cart) => Some(carts.upsert(cart)),
                    Step::Remove(id, reason) => carts.remove(id, reason),
                };
                steps.into_iter().filter_map(take).collect()
            });
        }
    }

    fn change(&self, make: impl FnOnce(&mut Carts) -> Vec<Delta>) {
        let mut held = self.held.write();
        let deltas = make(&mut held.carts);
        // Locked before the carts are let go, so that watchers hear of changes in their order.
        let mut watchers = self.watchers.lock();
        drop(held);
        watchers.tell(&deltas, &self.names);
    }

    /// Call it once the changes that `freshness` covers are applied. It never moves back.
    pub fn advance(&self, freshness: Option<Freshness>, newest_event: Time) {
        let mut held = self.held.write();
        held.newest_event = held.newest_event.max(newest_event);
        if let Some(new) = freshness
            && held
                .freshness
                .as_ref()
                .is_none_or(|old| new.age_at(new.seen) < old.age_at(new.seen) || new.as_of > old.as_of)
        {
            held.freshness = Some(new);
        }
    }

    /// Swaps in a full load. Watchers start again, since it may hold older versions than they saw.
    pub fn replace(&self, mut carts: Carts, freshness: Option<Freshness>) {
        let mut held = self.held.write();
        held.newest_event = held.newest_event.max(carts.newest().unwrap_or_default());
        std::mem::swap(&mut held.carts, &mut carts);
        held.freshness = freshness;
        self.end_watches();
        drop(held);
    }

    pub fn end_watches(&self) {
        *self.watchers.lock() = Watchers::default();
    }

    /// How many watches are open. Forgets those whose client has gone.
    pub fn watches(&self) -> usize {
        self.watchers.lock().prune()
    }
}

/// One state of the cache.
pub struct View<'a> {
    cache: &'a Cache,
    held: RwLockReadGuard<'a, Held>,
    now: Time,
}

impl View<'_> {
    pub fn carts(&self) -> &Carts {
        &self.held.carts
    }

    /// An estimate of the memory that the carts take.
    pub fn bytes(&self) -> usize {
        self.carts().bytes() + self.cache.packer.lock().bytes()
    }

    pub fn freshness(&self) -> Option<&Freshness> {
        self.held.freshness.as_ref()
    }

    pub fn newest_event(&self) -> Time {
        self.held.newest_event
    }

    pub fn cart(&self, id: &str, within: Option<Duration>) -> Option<&PackedCart> {
        self.carts()
            .get(id.as_bytes())
            .filter(|cart| within.is_none_or(|within| cart.updated_at() >= self.now - within))
    }

    /// The answer, and whether it was already rendered.
    pub fn answer(&self, question: &Question) -> (Answer, bool) {
        let render = |earlier: &Listing| self.cache.names.render(self.carts(), question, self.now, earlier);
        match self.carts().revision(question.index, question.key.as_deref()) {
            Some(revision) => self.cache.answers.rendered(question, revision, self.now, render),
            // Anyone can make up keys, and their answers would push out the real ones.
            None => (Answer::new(render(&Listing::default()).listing.body), false),
        }
    }

    /// A snapshot of this state, followed by every later change to it.
    pub fn watch(&self, subject: Subject) -> Watch {
        self.cache
            .watchers
            .lock()
            .add(subject, self.carts(), self.cache.names.clone())
    }
}
