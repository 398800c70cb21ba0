//! The cache as its readers have it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::carts::Carts;
use super::fields::Findings;
use super::freshness::Freshness;
use super::held::held_bytes;
use super::history::{Cursor, Position};
use super::index::Index;
use super::packed::{PackedCart, TemplateBytes};
use super::scope::Scope;
use super::selector::Tallies;
use super::update::Arrival;
use crate::event::Keep;
use crate::holes::Holes;
use crate::query::Subject;
use crate::time::Time;

/// Slow clients may hold this much, or half of what the carts take if that is more.
const MIN_HELD_BUDGET: usize = 32 << 20;

/// What the writer and the readers share.
pub(super) struct Published {
    pub carts: Carts,
    /// What the store keeps of them.
    pub kept: Arc<Keep>,
    /// How many full loads there have been.
    pub loads: u64,
    /// A change was left halfway by a panic, so the lists may disagree.
    pub is_torn: bool,
    pub standing: Option<Standing>,
    /// The writer has removed what had expired by this time, and told the watchers.
    pub expired_until: Time,
    pub journal_bytes: usize,
    pub freshness: Option<Freshness>,
    pub holes: Holes,
    pub newest_event: Time,
    pub template_bytes: TemplateBytes,
}

/// How the cache stands to the store.
#[derive(Clone)]
pub struct Standing {
    /// It has all of these writes.
    pub position: Position,
    /// And none but these.
    pub toward: Position,
    /// When the store was at the position.
    pub read: Freshness,
}

/// A part of one state of the cache, and what is known of that whole state.
pub struct View<T> {
    pub content: T,
    /// `None` while the cache cannot vouch for any time.
    pub freshness: Option<Freshness>,
    pub holes: Holes,
}

/// Figures about the whole cache.
pub struct Summary {
    pub carts: usize,
    /// An estimate of the memory that they take.
    pub bytes: usize,
    /// The same for what it remembers of those that have gone.
    pub journal_bytes: usize,
    /// How many have a value that an index or a sum cannot use.
    pub with_unusable_value: usize,
    pub newest_event: Option<Time>,
}

/// A read-only handle. Each method holds the lock only while it finds and clones pointers.
///
/// A view may still have carts that left the window since the writer last looked, so every read names a cutoff.
#[derive(Clone)]
pub struct Cache {
    pub(super) published: Arc<RwLock<Published>>,
    pub(super) refreshed: watch::Receiver<()>,
    pub(super) window: Duration,
    pub(super) tallies: Arc<Tallies>,
    pub(super) findings: Arc<Findings>,
}

impl Cache {
    /// The earliest `updated_at` that a read at `now` admits. `within` must be no wider than the window.
    pub fn cutoff(&self, now: Time, within: Option<Duration>) -> Time {
        now - within.unwrap_or(self.window)
    }

    fn view<T>(&self, take: impl FnOnce(&Carts) -> T) -> View<T> {
        let published = self.published.read();
        View {
            content: take(&published.carts),
            freshness: published.freshness.clone(),
            holes: published.holes.clone(),
        }
    }

    pub fn cart(&self, id: &str, cutoff: Time) -> View<Option<PackedCart>> {
        self.view(|carts| {
            let cart = carts.by_id.get(id.as_bytes());
            cart.filter(|cart| cart.updated_at() >= cutoff).cloned()
        })
    }

    pub fn scope(&self, subject: &Subject) -> View<Scope> {
        self.view(|carts| carts.scope(subject))
    }

    /// The index at this place of the rules.
    pub fn index(&self, index: usize) -> Index {
        self.published.read().carts.index(index)
    }

    /// `None` until the first load.
    pub fn standing(&self) -> Option<Standing> {
        self.published.read().standing.clone()
    }

    /// What a client has once it has been told of every change before this call.
    pub fn cursor(&self) -> Option<Cursor> {
        let published = self.published.read();
        let standing = published.standing.as_ref()?;
        Some(Cursor {
            position: standing.position.clone(),
            time: published.expired_until.min(standing.read.as_of),
            as_of: published
                .freshness
                .as_ref()
                .map_or(Time::MIN, |freshness| freshness.as_of),
        })
    }

    pub fn arrival(&self) -> Option<Arrival> {
        let published = self.published.read();
        Some(Arrival {
            read: published.standing.as_ref()?.read.clone(),
            freshness: published.freshness.clone(),
        })
    }

    pub fn freshness(&self) -> Option<Freshness> {
        self.published.read().freshness.clone()
    }

    pub fn holes(&self) -> Holes {
        self.published.read().holes.clone()
    }

    /// The age of the as-of time, if there is one.
    pub fn staleness(&self) -> Option<Duration> {
        self.freshness().map(|freshness| freshness.age())
    }

    pub fn summary(&self) -> Summary {
        let published = self.published.read();
        Summary {
            carts: published.carts.by_id.len(),
            bytes: published.carts.bytes() + published.template_bytes.get(),
            journal_bytes: published.journal_bytes,
            with_unusable_value: published.carts.with_unusable_value,
            newest_event: Some(published.newest_event).filter(|&time| time > Time(0)),
        }
    }

    /// While clients hold more than this, none should be given a large view to keep.
    pub fn held_budget(&self) -> usize {
        MIN_HELD_BUDGET.max(self.summary().bytes / 2)
    }

    pub fn is_over_budget(&self) -> bool {
        held_bytes() > self.held_budget()
    }

    /// Changes whenever the freshness or the standing may have.
    pub fn refreshes(&self) -> watch::Receiver<()> {
        self.refreshed.clone()
    }
}
