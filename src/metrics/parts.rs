//! The metrics of each actor and each family of routes.

use prometheus::{Gauge, Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec};

use crate::event::Outcome;

/// Events by their outcome.
#[derive(Clone)]
pub struct Events {
    pub(super) outcomes: IntCounterVec,
    pub(super) dead_letters_dropped: IntCounter,
}

impl Events {
    pub fn with(&self, outcome: Outcome) -> IntCounter {
        self.outcomes.with_label_values(&[outcome.name()])
    }

    /// `buried` of them found room among the dead letters.
    pub fn count_refused(&self, refused: usize, buried: usize) {
        self.with(Outcome::Refused).inc_by(refused as u64);
        self.dead_letters_dropped.inc_by((refused - buried) as u64);
    }
}

#[derive(Clone)]
pub struct Reader {
    pub records_queued: IntCounter,
    pub duration: Histogram,
}

#[derive(Clone)]
pub struct Worker {
    pub records_decoded: IntCounter,
    pub registry_errors: IntCounter,
    pub tasks_retried: IntCounter,
    pub tasks_split: IntCounter,
    pub tasks_buried: IntCounter,
    pub duration: Histogram,
}

#[derive(Clone)]
pub struct Writer {
    pub tasks_done: IntCounter,
    pub tasks_buried: IntCounter,
    pub events: Events,
    pub events_ignored: IntCounter,
    pub errors: IntCounter,
    pub duration: Histogram,
}

#[derive(Clone)]
pub struct Refresher {
    pub full_refreshes: IntCounter,
    pub incremental_refreshes: IntCounter,
    pub changes: IntCounter,
    pub audited_carts: IntCounter,
    pub audit_differences: IntCounter,
    pub duration: Histogram,
}

#[derive(Clone)]
pub struct Monitor {
    pub consumer_lag: IntGaugeVec,
    pub queue_tasks: IntGauge,
    pub queue_bytes: IntGauge,
    pub queue_oldest: Gauge,
    pub dead_letters: IntGauge,
}

#[derive(Clone)]
pub struct Collector {
    pub rows: IntCounterVec,
    pub duration: Histogram,
}

#[derive(Clone)]
pub struct Reads {
    pub hits: IntCounter,
    pub misses: IntCounter,
}

#[derive(Clone)]
pub struct Posts {
    pub records_queued: IntCounter,
    pub events_refused: IntCounter,
}

/// These are set when they are asked for.
#[derive(Clone)]
pub struct Scraped {
    pub role: IntGaugeVec,
    pub ready: IntGauge,
    pub staleness: Gauge,
    pub max_staleness: Gauge,
    pub last_event: Gauge,
    pub holes: IntGaugeVec,
    pub pool_connections: IntGaugeVec,
    pub cache_entries: IntGauge,
    pub cache_bytes: IntGauge,
    pub unusable: IntGauge,
    pub answer_cache_bytes: IntGauge,
    pub held_bytes: IntGauge,
}
