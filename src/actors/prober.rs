//! Asks Kafka how far each partition goes, and records that with the time of asking. Once the store
//! has reached those offsets, it is complete as of that time. It also gives partitions their first
//! position, and notes the records that were lost unread.

use std::sync::Arc;
use std::time::Duration;

use prometheus::Histogram;

use super::continuity::{Continuity, Gap, continuity, expired_unread, lost_unread};
use super::messages::{ClientWaiting, PositionsChanged, StoreChanged};
use crate::diagnosis::Observations;
use crate::kafka::{self, Start, TopicClient, Watermarks};
use crate::postgres::ledger::{self, Topic};
use crate::postgres::queue::{self, Advance};
use crate::postgres::{self, Database, Mode, Tx, dead_letters};
use crate::runtime::{Delivery, Job, Mailbox, Pause, Receive};
use crate::time::Time;

const PAUSE: Pause = Pause::between(Duration::from_millis(10), Duration::from_millis(500));
/// A pod takes over the probing when it has seen no other's probe as recent as this.
const RECENT_PROBE: Duration = Duration::from_secs(1);
const RECENT_OBSERVATION: Duration = Duration::from_millis(1500);

pub struct Prober {
    pub database: Database,
    pub settings: kafka::Settings,
    /// How far back [`Start::Retention`] goes.
    pub retention: Duration,
    pub observations: Observations,
    pub monitor: Mailbox<PositionsChanged>,
    pub refresher: Mailbox<StoreChanged>,
    pub duration: Histogram,
}

#[derive(Default)]
pub struct State {
    client: Option<Arc<TopicClient>>,
    own_last_probe: Time,
    client_is_waiting: bool,
}

impl Receive<ClientWaiting> for Prober {
    fn receive(&mut self, state: &mut State, _: Delivery<ClientWaiting>) {
        state.client_is_waiting = true;
    }
}

impl Prober {
    /// One pod's probes serve all. The pod that probed last goes on, and the others stand by.
    fn another_pod_probes(&self, own_last_probe: Time) -> bool {
        let Some(seen) = self.observations.latest() else {
            return false;
        };
        let Some(topic) = &seen.ledger.topic else { return false };
        let recent = seen.ledger.now - RECENT_PROBE..=seen.ledger.now;
        seen.taken.elapsed() < RECENT_OBSERVATION
            && recent.contains(&topic.probed_at)
            && topic.probed_at > own_last_probe
    }

    /// On another thread, since the client blocks.
    async fn ask_kafka<T: Send + 'static>(
        &self,
        state: &mut State,
        question: impl FnOnce(&TopicClient) -> kafka::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let client = match state.client.take() {
            Some(client) => client,
            None => Arc::new(TopicClient::new(&self.settings)?),
        };
        state.client = Some(client.clone());
        Ok(tokio::task::spawn_blocking(move || question(&client)).await??)
    }

    /// For a topic that has not been seen before, or is no longer the one that was.
    async fn begin_topic(
        &self,
        state: &mut State,
        old: Option<Topic>,
        found: Watermarks,
        probed_at: Time,
    ) -> anyhow::Result<()> {
        let starts = match self.settings.start {
            Start::Earliest => found.firsts.clone(),
            Start::Retention => {
                let ends = found.ends.clone();
                let since = probed_at - self.retention;
                self.ask_kafka(state, move |topic| topic.offsets_at(since, &ends))
                    .await?
            }
        };
        let tx = self.database.begin(Mode::Lazy).await?;
        let name = &self.settings.topic;
        let replaces = old.as_ref().map(|old| old.incarnation);
        // Another pod may have been quicker.
        if let Some(incarnation) = ledger::begin_incarnation(&tx, name, &found.topic_id, replaces).await? {
            ledger::record_probe(&tx, incarnation, probed_at, &starts, &found.ends).await?;
            for gap in old.iter().flat_map(|old| lost_unread(old, &found)) {
                bury_gap(&tx, &gap, "the topic was made anew or cut back").await?;
            }
            tracing::info!(topic = name, ?starts, anew = old.is_some(), "found the topic");
        }
        tx.commit().await?;
        self.monitor.tell(PositionsChanged);
        Ok(())
    }

    /// For a topic that continues.
    async fn record_probe(&self, topic: &Topic, found: &Watermarks, probed_at: Time) -> postgres::Result<()> {
        let tx = self.database.begin(Mode::Lazy).await?;
        // An added partition is read from its very start.
        let starts = vec![0; found.ends.len()];
        ledger::record_probe(&tx, topic.incarnation, probed_at, &starts, &found.ends).await?;
        let mut positions_changed = found.ends.len() > topic.positions.len();
        for gap in expired_unread(topic, found) {
            let skip = Advance {
                incarnation: topic.incarnation,
                partition: gap.partition,
                from: gap.offsets.start,
                to: gap.offsets.end,
                records: None,
            };
            // A reader may have queued them since the ledger was read.
            if queue::advance(&tx, &[skip]).await? == [true] {
                bury_gap(&tx, &gap, "Kafka expired them").await?;
                positions_changed = true;
            }
        }
        tx.commit().await?;
        if positions_changed {
            self.monitor.tell(PositionsChanged);
        }
        Ok(())
    }
}

async fn bury_gap(tx: &Tx, gap: &Gap, why: &str) -> postgres::Result<()> {
    let partition = gap.partition;
    let first = gap.offsets.start;
    let last = gap.offsets.end - 1;
    let cause =
        format!("a gap: records were lost unread, because {why} (offsets {first} to {last} of partition {partition})");
    tracing::error!("{cause}");
    dead_letters::bury_loss(tx, Some((partition, first)), &cause, None).await
}

impl Job for Prober {
    const NAME: &str = "prober";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let is_urgent = std::mem::take(&mut state.client_is_waiting);
        if !is_urgent && self.another_pod_probes(state.own_last_probe) {
            return Ok(PAUSE);
        }
        // The time comes first, so that whatever Kafka had acknowledged by then is before the ends.
        let tx = self.database.begin(Mode::Lazy).await?;
        let ledger = ledger::read(&tx, Some(&self.settings.topic)).await?;
        tx.commit().await?;
        state.own_last_probe = ledger.now;

        let _timer = self.duration.start_timer();
        let found = self.ask_kafka(state, TopicClient::watermarks).await?;
        match ledger.topic {
            None => self.begin_topic(state, None, found, ledger.now).await?,
            Some(topic) => match continuity(&topic, &found) {
                Continuity::Continues => self.record_probe(&topic, &found, ledger.now).await?,
                Continuity::Broken => self.begin_topic(state, Some(topic), found, ledger.now).await?,
                Continuity::BrokerIsBehind => {
                    anyhow::bail!("Kafka: a broker does not know the topic's newest partitions yet")
                }
            },
        }
        self.refresher.tell(StoreChanged);
        Ok(PAUSE)
    }
}
