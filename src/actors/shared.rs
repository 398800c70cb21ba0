//! What one pod's actors and HTTP handlers have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};

use super::Status;
use super::health::Health;
use crate::cache::Cache;
use crate::config::{self, Config};
use crate::event::Outcome;
use crate::metrics::Metrics;
use crate::postgres::{self, Access, Database};
use crate::time::Clock;

/// Under steady traffic, all readers on all pods queue on this beat, so that one claim, one write
/// and one refresh serve them all. A record on a quiet partition, and a full batch, go at once.
pub(super) const BEAT: Duration = Duration::from_millis(50);

/// Each ends the pause of the actor it is named for. They only save time: every pause also ends by itself.
#[derive(Default)]
pub struct Bells {
    pub partitions: Arc<Notify>,
    pub enqueuer: Arc<Notify>,
    pub prober: Arc<Notify>,
    pub worker: Arc<Notify>,
    pub writer: Arc<Notify>,
    pub refresher: Arc<Notify>,
    pub monitor: Arc<Notify>,
}

pub struct Shared {
    pub config: Config,
    pub database: Database,
    pub cache: Cache,
    pub clock: Clock,
    pub metrics: Metrics,
    pub health: Health,
    pub bells: Bells,
    pub started: Instant,
    /// The monitor's latest look at Postgres.
    pub status: watch::Sender<Option<Status>>,
    /// Ticks after each refresh.
    pub refreshed: watch::Sender<()>,
    /// Why the pod cannot go on, if it cannot.
    pub mismatch: watch::Sender<Option<postgres::Error>>,
    pub(super) probe_wanted: AtomicBool,
    pub(super) was_fresh: AtomicBool,
    draining: AtomicBool,
}

impl Shared {
    pub fn new(config: Config) -> Result<Self, config::Error> {
        Ok(Self {
            database: config.database(Access::Pod)?,
            cache: Cache::new(config.rules(), &config.http.list_name, config.cache.window),
            clock: Clock::default(),
            metrics: Metrics::default(),
            health: Health::default(),
            bells: Bells::default(),
            started: Instant::now(),
            status: watch::Sender::default(),
            refreshed: watch::Sender::default(),
            mismatch: watch::Sender::default(),
            probe_wanted: AtomicBool::default(),
            was_fresh: AtomicBool::default(),
            draining: AtomicBool::default(),
            config,
        })
    }

    /// The time until `phase` after the next beat.
    pub(super) fn until_beat(&self, phase: Duration) -> Duration {
        BEAT - Duration::from_nanos((self.clock.now() - phase).0.unsigned_abs() % BEAT.as_nanos() as u64)
    }

    /// A client is waiting for a later as-of time.
    pub fn hurry(&self) {
        self.probe_wanted.store(true, Ordering::Relaxed);
        self.bells.prober.notify_one();
        self.bells.refresher.notify_one();
    }

    pub fn count_refused(&self, refused: usize, buried: usize) {
        self.metrics.events(Outcome::Refused).inc_by(refused as u64);
        self.metrics.dead_letters_dropped.inc_by((refused - buried) as u64);
    }

    pub fn staleness(&self) -> Option<Duration> {
        self.cache.freshness().map(|freshness| freshness.age_at(Instant::now()))
    }

    pub fn queue_is_full(&self) -> bool {
        self.status
            .borrow()
            .as_ref()
            .is_some_and(|status| status.backlog.is_full())
    }

    pub fn is_ready(&self) -> bool {
        self.was_fresh.load(Ordering::Relaxed) && !self.is_draining()
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    pub fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }
}
