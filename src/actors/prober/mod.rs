//! Asks Kafka how far each partition goes, and records that with the time of asking. Once the store
//! has reached those offsets, it is complete as of that time. It also gives partitions their first
//! position, checks positions against new leaders, and notes the records that were lost unread.

mod continuity;
mod findings;
mod survey;

use std::time::{Duration, Instant};

use anyhow::bail;
use prometheus::Histogram;

use self::continuity::{Continuity, continuity};
use self::findings::{Findings, Probe};
use self::survey::Survey;
use super::messages::{ClientWaiting, PositionsChanged, StoreChanged};
use crate::diagnosis::Observations;
use crate::kafka::{self, TopicClient, Watermarks};
use crate::postgres::ledger::{Ledger, Topic};
use crate::postgres::{self, Database, Mode, overview};
use crate::runtime::{Delivery, Job, Mailbox, Pause, Receive};
use crate::time::Time;

const PAUSE: Pause = Pause::between(Duration::from_millis(10), Duration::from_millis(500));
/// A pod takes over the probing when it has seen no other's probe as recent as this.
const RECENT_PROBE: Duration = Duration::from_secs(1);
const RECENT_OBSERVATION: Duration = Duration::from_millis(1500);
/// A client forgets every broker that an answer does not list, and may be left with none to ask.
const NEW_CLIENT_AFTER: Duration = Duration::from_secs(5);
/// A schema moves to another cluster once no pod has reached the old one for this long.
const OLD_CLUSTER_SILENCE: Duration = Duration::from_secs(10);

pub struct Prober {
    pub database: Database,
    pub settings: kafka::Settings,
    /// How far back [`kafka::Start::Retention`] goes.
    pub retention: Duration,
    pub observations: Observations,
    pub monitor: Mailbox<PositionsChanged>,
    pub refresher: Mailbox<StoreChanged>,
    pub duration: Histogram,
}

struct Client {
    client: TopicClient,
    /// When it was made, or last got an answer.
    answered: Instant,
    /// When the credentials that it has were read.
    signed_in: Instant,
}

#[derive(Default)]
pub struct State {
    client: Option<Client>,
    own_last_probe: Time,
    client_is_waiting: bool,
    /// Until then, it is not known that this pod reaches the schema's topic, and not another of that name.
    has_probed: bool,
    /// Since when it has found itself on another cluster than the schema's.
    elsewhere_since: Option<Time>,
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
        question: impl FnOnce(&TopicClient) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let signed_in = self.settings.sign_in.since();
        let earlier = state.client.take();
        let settings = self.settings.clone();
        let asking = move || {
            let (client, answered) = match earlier.filter(|earlier| earlier.signed_in == signed_in) {
                Some(earlier) => (earlier.client, earlier.answered),
                None => (TopicClient::new(&settings)?, Instant::now()),
            };
            let outcome = question(&client);
            let answered = if outcome.is_ok() { Instant::now() } else { answered };
            let kept = (answered.elapsed() < NEW_CLIENT_AFTER).then_some(Client {
                client,
                answered,
                signed_in,
            });
            anyhow::Ok((outcome, kept))
        };
        let outcome;
        (outcome, state.client) = tokio::task::spawn_blocking(asking).await??;
        outcome
    }

    /// Pods with different topics would merge them, and each would vouch only for its own.
    fn check_name(&self, topic: &Topic) -> postgres::Result<()> {
        if topic.name == self.settings.topic {
            return Ok(());
        }
        Err(postgres::Error::Mismatch(format!(
            "`kafka.topic` is {} here, but the schema is filled from {}. Give another topic a new `postgres.schema`.",
            self.settings.topic, topic.name
        )))
    }

    async fn survey(&self, state: &mut State, ledger: &Ledger, found: &Watermarks) -> anyhow::Result<Findings> {
        let Ledger { now, topic, .. } = ledger.clone();
        let found = found.clone();
        let start = self.settings.start;
        let store_retention = self.retention;
        let question = move |client: &TopicClient| {
            let survey = Survey {
                client,
                found: &found,
                now,
                start,
                store_retention,
            };
            let Some(topic) = topic else {
                return survey.new_topic(None);
            };
            match continuity(&topic, &found) {
                Continuity::Continues => survey.same_topic(&topic),
                Continuity::MadeAnew => survey.new_topic(Some(&topic)),
                Continuity::BrokersAreBehind => {
                    bail!("Kafka: the brokers do not know the topic's newest partitions or leaders yet")
                }
            }
        };
        self.ask_kafka(state, question).await
    }
}

/// The same name on another cluster is another topic. It may replace the old one, but not stand beside it.
fn check_cluster(state: &mut State, topic: &Topic, found: &Watermarks, now: Time) -> anyhow::Result<()> {
    if !topic.is_on_other_cluster(&found.cluster_id) {
        state.elsewhere_since = None;
        return Ok(());
    }
    state.has_probed = false;
    let since = *state.elsewhere_since.get_or_insert(now);
    let clusters = format!(
        "`kafka.brokers` leads to the cluster {}, but the schema is filled from {}",
        found.cluster_id, topic.cluster_id
    );
    if topic.probed_at > since {
        let fault =
            format!("{clusters}, where other pods still read. Stop them first, or use a new `postgres.schema`.");
        bail!(postgres::Error::Mismatch(fault));
    }
    if now.since(since) < OLD_CLUSTER_SILENCE {
        bail!("Kafka: {clusters}; waiting to see whether any pod still reads there");
    }
    Ok(())
}

impl Job for Prober {
    const NAME: &str = "prober";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let is_urgent = std::mem::take(&mut state.client_is_waiting);
        if !is_urgent && state.has_probed && self.another_pod_probes(state.own_last_probe) {
            return Ok(PAUSE);
        }
        // The time comes first, so that whatever Kafka had acknowledged by then is before the ends.
        let tx = self.database.begin(Mode::OneCall).await?;
        let ledger = overview::ledger(&tx).await?;
        tx.commit().await?;
        state.own_last_probe = ledger.now;
        if let Some(topic) = &ledger.topic {
            self.check_name(topic)?;
        }

        let _timer = self.duration.start_timer();
        let found = self.ask_kafka(state, |client| Ok(client.watermarks()?)).await?;
        if let Some(topic) = &ledger.topic {
            check_cluster(state, topic, &found, ledger.now)?;
        }
        let probe = Probe {
            topic_name: &self.settings.topic,
            at: ledger.now,
            recorded: ledger.topic.as_ref(),
            found: &found,
            findings: self.survey(state, &ledger, &found).await?,
        };
        let tx = self.database.begin(Mode::Lazy).await?;
        let positions_changed = probe.record(&tx).await?;
        tx.commit().await?;

        // Without a topic in the ledger, another pod may have been quicker to put its own there.
        state.has_probed = ledger.topic.is_some();
        if positions_changed {
            self.monitor.tell(PositionsChanged);
        }
        self.refresher.tell(StoreChanged);
        Ok(PAUSE)
    }
}
