//! The monitor's latest look at Postgres.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;

use crate::postgres::ledger::Ledger;
use crate::postgres::queue::Backlog;

/// What all pods have in common, as it stood at one moment.
pub struct Observation {
    /// A moment before Postgres was asked.
    pub taken: Instant,
    pub ledger: Ledger,
    pub backlog: Backlog,
    pub dead_letters: i64,
}

/// A channel that holds only the monitor's latest observation.
#[derive(Clone)]
pub struct Observations(watch::Receiver<Option<Arc<Observation>>>);

impl Observations {
    pub fn channel() -> (watch::Sender<Option<Arc<Observation>>>, Self) {
        let (sender, receiver) = watch::channel(None);
        (sender, Self(receiver))
    }

    /// `None` until Postgres has answered once.
    pub fn latest(&self) -> Option<Arc<Observation>> {
        self.0.borrow().clone()
    }

    pub fn queue_is_full(&self) -> bool {
        self.latest().is_some_and(|latest| latest.backlog.is_full())
    }
}
