//! Looks at the queue and the ledger for the whole pod, and ends the sessions of frozen pods.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Shared;
use super::supervisor::{Job, Pause};
use crate::postgres::ledger::{self, Ledger};
use crate::postgres::queue::{self, Backlog};
use crate::postgres::{Mode, dead_letters, upkeep};

/// A younger task cannot be waiting for a frozen pod's locks.
const SUSPICIOUS_AGE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Status {
    /// A moment before Postgres was asked.
    pub taken: Instant,
    pub ledger: Ledger,
    pub backlog: Backlog,
    pub dead_letters: i64,
}

impl Status {
    /// The records of all partitions that are not yet queued.
    pub fn unread(&self) -> i64 {
        self.ledger.lags().sum()
    }
}

pub struct Monitor {
    shared: Arc<Shared>,
    evicted: Instant,
}

impl Monitor {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            evicted: Instant::now(),
        }
    }

    fn publish(&self, status: Status) {
        let metrics = &self.shared.metrics;
        metrics.queue_tasks.set(status.backlog.tasks);
        metrics.queue_bytes.set(status.backlog.bytes);
        metrics.queue_oldest.set(status.backlog.oldest.as_secs_f64());
        metrics.dead_letters.set(status.dead_letters);

        let earlier = self.shared.status.send_replace(Some(status));
        let lags = |status: Option<&Status>| Vec::from_iter(status.iter().flat_map(|status| status.ledger.lags()));
        let (before, now) = (lags(earlier.as_ref()), lags(self.shared.status.borrow().as_ref()));
        for partition in 0..before.len().max(now.len()) {
            metrics
                .consumer_lag
                .with_label_values(&[partition.to_string()])
                .set(now.get(partition).copied().unwrap_or(0));
        }
        self.shared.bells.partitions.notify_one();
    }
}

impl Job for Monitor {
    const NAME: &str = "monitor";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        self.shared.database.close_idle();
        let tx = self.shared.database.begin(Mode::Lazy).await?;
        let (ledger, backlog, dead_letters) = tokio::try_join!(
            ledger::read(&tx, self.shared.config.topic()),
            queue::backlog(&tx),
            dead_letters::count(&tx)
        )?;
        self.publish(Status {
            taken: tx.began(),
            ledger,
            backlog,
            dead_letters,
        });

        if backlog.oldest > SUSPICIOUS_AGE || self.evicted.elapsed() > SUSPICIOUS_AGE {
            self.evicted = Instant::now();
            let sessions = upkeep::evict_frozen(&tx).await?;
            if sessions > 0 {
                tracing::warn!(sessions, "ended the sessions of a frozen pod");
            }
        }
        tx.commit().await?;
        Ok(Pause::up_to(Duration::from_secs(1)))
    }
}
