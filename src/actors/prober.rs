//! Asks Kafka how far each partition goes, and records that with the time of asking. Once the store
//! has reached those offsets, it is complete as of that time. It also gives partitions their first
//! position, and notices records that were lost unread.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::supervisor::{Job, Pause};
use super::{Shared, Status};
use crate::kafka::{self, Shape, Start};
use crate::postgres::ledger::{self, Topic};
use crate::postgres::queue::{self, Advance};
use crate::postgres::{self, Mode, Tx, dead_letters};
use crate::time::Time;

const PAUSE: Pause = Pause {
    at_least: Duration::from_millis(10),
    at_most: Duration::from_millis(500),
};

pub struct Prober {
    shared: Arc<Shared>,
    settings: kafka::Settings,
    client: Option<Arc<kafka::Topic>>,
    last_probe: Time,
}

impl Prober {
    pub fn new(shared: Arc<Shared>, settings: kafka::Settings) -> Self {
        Self {
            shared,
            settings,
            client: None,
            last_probe: Time::MIN,
        }
    }

    /// One pod's probes serve all. The pod that probed last goes on, and the others stand by.
    fn another_pod_probes(&self) -> bool {
        let status = self.shared.status.borrow();
        let Some(Status { taken, ledger, .. }) = &*status else {
            return false;
        };
        let recent = (ledger.now - 2 * PAUSE.at_most).max(self.last_probe + Duration::from_nanos(1))..=ledger.now;
        taken.elapsed() < 3 * PAUSE.at_most
            && ledger
                .topic
                .as_ref()
                .is_some_and(|topic| recent.contains(&topic.probed_at))
    }

    async fn ask<T: Send + 'static>(
        &mut self,
        question: impl FnOnce(&kafka::Topic) -> kafka::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let client = match &self.client {
            Some(client) => client.clone(),
            None => self.client.insert(Arc::new(kafka::Topic::new(&self.settings)?)).clone(),
        };
        Ok(tokio::task::spawn_blocking(move || question(&client)).await??)
    }

    /// The topic has not been seen before, or it is no longer the one that was.
    async fn begin_topic(&mut self, old: Option<Topic>, shape: Shape, now: Time) -> anyhow::Result<()> {
        let (asked, since) = (shape.clone(), now - self.shared.config.store.retention);
        let starts = match self.settings.start {
            Start::Earliest => shape.firsts.clone(),
            Start::Retention => self.ask(move |topic| topic.offsets_at(&asked, since)).await?,
        };
        let tx = self.shared.database.begin(Mode::Lazy).await?;
        let replaces = old.as_ref().map(|old| old.incarnation);
        if let Some(incarnation) = ledger::begin_incarnation(&tx, &self.settings.topic, &shape.id, replaces).await? {
            ledger::record_probe(&tx, incarnation, now, &starts, &shape.ends).await?;
            for (partition, from, to) in old.iter().flat_map(|old| lost_unread(old, &shape)) {
                bury_gap(&tx, partition, from, to, "the topic was made anew or cut back").await?;
            }
            tracing::info!(
                topic = self.settings.topic,
                ?starts,
                anew = old.is_some(),
                "found the topic"
            );
        }
        Ok(tx.commit().await?)
    }

    /// Returns whether that changed a position.
    async fn record(&self, topic: &Topic, shape: &Shape, now: Time) -> anyhow::Result<bool> {
        let tx = self.shared.database.begin(Mode::Lazy).await?;
        let mut changed = shape.ends.len() > topic.positions.len();
        // An added partition is read from its very start.
        ledger::record_probe(&tx, topic.incarnation, now, &vec![0; shape.ends.len()], &shape.ends).await?;
        for ((partition, &position), &first) in (0..).zip(&topic.positions).zip(&shape.firsts) {
            let skip = Advance {
                incarnation: topic.incarnation,
                partition,
                from: position,
                to: first,
                records: None,
            };
            if position < first && queue::advance(&tx, &[skip]).await? == [true] {
                bury_gap(&tx, partition, position, first, "Kafka expired them").await?;
                changed = true;
            }
        }
        tx.commit().await?;
        Ok(changed)
    }
}

async fn bury_gap(tx: &Tx<'_>, partition: i32, from: i64, to: i64, why: &str) -> postgres::Result<()> {
    let cause = format!(
        "a gap: records were lost unread, because {why} (offsets {from} to {} of partition {partition})",
        to - 1
    );
    tracing::error!("{cause}");
    dead_letters::bury_loss(tx, Some((partition, from)), &cause, None).await
}

/// The offsets of each partition that were known to exist and were not read, unless they are still there.
fn lost_unread(old: &Topic, shape: &Shape) -> Vec<(i32, i64, i64)> {
    let survives =
        |partition: i32, end| old.id == shape.id && shape.ends.get(partition as usize).is_some_and(|&now| now >= end);
    let unread = (0..)
        .zip(&old.positions)
        .zip(&old.ends)
        .map(|((partition, &position), &end)| (partition, position, end));
    unread
        .filter(|&(partition, position, end)| position < end && !survives(partition, end))
        .collect()
}

/// Whether the positions, which were read before the shape, still mean the same records.
fn continues(topic: &Topic, shape: &Shape) -> bool {
    topic.id == shape.id
        && shape.ends.len() >= topic.positions.len()
        && topic
            .positions
            .iter()
            .zip(&shape.ends)
            .all(|(position, end)| position <= end)
}

impl Job for Prober {
    const NAME: &str = "prober";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        if !self.shared.probe_wanted.swap(false, Ordering::Relaxed) && self.another_pod_probes() {
            return Ok(PAUSE);
        }
        let tx = self.shared.database.begin(Mode::Lazy).await?;
        let ledger = ledger::read(&tx, Some(&self.settings.topic)).await?;
        tx.commit().await?;
        self.last_probe = ledger.now;

        let _timer = self.shared.metrics.stage_duration(Self::NAME).start_timer();
        let shape = self.ask(kafka::Topic::shape).await?;
        let changed = match ledger.topic {
            Some(topic) if continues(&topic, &shape) => self.record(&topic, &shape, ledger.now).await?,
            Some(topic) if topic.id == shape.id && !shape.id.is_empty() && shape.ends.len() < topic.positions.len() => {
                anyhow::bail!("Kafka: a broker does not know the topic's newest partitions yet")
            }
            old => self.begin_topic(old, shape, ledger.now).await.map(|()| true)?,
        };
        if changed {
            self.shared.bells.monitor.notify_one();
        }
        self.shared.bells.refresher.notify_one();
        Ok(PAUSE)
    }
}
