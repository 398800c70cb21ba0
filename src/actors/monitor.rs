//! Looks at the queue and the ledger for the whole pod, and ends the sessions of frozen pods.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::messages::{Observed, PositionsChanged};
use crate::diagnosis::Observation;
use crate::metrics;
use crate::postgres::overview::{self, Overview};
use crate::postgres::{Database, Mode, Result, upkeep};
use crate::runtime::{Job, Mailbox, Pause, Receive};

const OBSERVE_EVERY: Duration = Duration::from_secs(1);
const EVICT_EVERY: Duration = Duration::from_secs(5);
/// A task this old may be waiting for a frozen pod's locks, so then every turn looks for one.
const SUSPICIOUS_AGE: Duration = Duration::from_secs(5);

pub struct Monitor {
    pub database: Database,
    pub observations: watch::Sender<Option<Arc<Observation>>>,
    /// `None` without Kafka.
    pub partitions: Option<Mailbox<Observed>>,
    pub metrics: metrics::Monitor,
}

#[derive(Default)]
pub struct State {
    last_eviction: Option<Instant>,
}

impl Receive<PositionsChanged> for Monitor {}

impl Monitor {
    async fn observe(&self) -> Result<Observation> {
        let tx = self.database.begin(Mode::OneCall).await?;
        let taken = tx.began();
        let Overview {
            ledger,
            backlog,
            dead_letters,
        } = overview::read(&tx).await?;
        tx.commit().await?;
        Ok(Observation {
            taken,
            ledger,
            backlog,
            dead_letters,
        })
    }

    async fn evict_frozen(&self) -> Result<()> {
        let tx = self.database.begin(Mode::Lazy).await?;
        let sessions = upkeep::evict_frozen(&tx).await?;
        if sessions > 0 {
            tracing::warn!(sessions, "ended the sessions of a frozen pod");
        }
        tx.commit().await
    }

    fn publish(&self, observation: Observation) {
        self.metrics.queue_tasks.set(observation.backlog.tasks);
        self.metrics.queue_bytes.set(observation.backlog.bytes);
        self.metrics.queue_oldest.set(observation.backlog.oldest.as_secs_f64());
        self.metrics.dead_letters.set(observation.dead_letters);

        let mut lags = observation.ledger.lags();
        let earlier = self.observations.send_replace(Some(Arc::new(observation)));
        // A topic that was made anew may have fewer partitions.
        let earlier_partitions = earlier.map_or(0, |earlier| earlier.ledger.lags().len());
        lags.resize(lags.len().max(earlier_partitions), 0);
        for (partition, lag) in lags.into_iter().enumerate() {
            let gauge = self.metrics.consumer_lag.with_label_values(&[partition.to_string()]);
            gauge.set(lag);
        }
        if let Some(partitions) = &self.partitions {
            partitions.tell(Observed);
        }
    }
}

impl Job for Monitor {
    const NAME: &str = "monitor";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        self.database.close_outdated();
        let observation = self.observe().await?;
        let is_suspicious = observation.backlog.oldest > SUSPICIOUS_AGE;
        self.publish(observation);

        if is_suspicious || state.last_eviction.is_none_or(|last| last.elapsed() > EVICT_EVERY) {
            state.last_eviction = Some(Instant::now());
            self.evict_frozen().await?;
        }
        Ok(Pause::up_to(OBSERVE_EVERY))
    }
}
