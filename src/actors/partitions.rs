//! Keeps the pod in the consumer group, and one reader running for each partition that it is given.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use actix::Arbiter;
use futures_util::future::join_all;
use prometheus::IntGauge;

use super::messages::{GroupEvent, Observed};
use super::reader::{Reader, ReaderHandles};
use crate::diagnosis::{Observation, Observations};
use crate::kafka::{self, Assignment, Member};
use crate::runtime::{Child, Job, Mailbox, Pause, Receive, Supervisor};

/// A pod that has not reached Postgres for this long leaves its partitions to those that can.
const CUT_OFF_AFTER: Duration = Duration::from_secs(10);
const LOOK_FOR_STALLS_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(200);

pub struct Partitions {
    pub settings: kafka::Settings,
    pub observations: Observations,
    /// For librdkafka to call.
    pub own_mailbox: Mailbox<GroupEvent>,
    pub supervisor: Supervisor,
    pub for_readers: ReaderHandles,
    pub assigned_partitions: IntGauge,
}

/// What a membership is for. A new database or a new topic calls for a new one.
#[derive(PartialEq)]
struct Subscription {
    replica_id: String,
    incarnation: i64,
}

#[derive(Default)]
pub struct State {
    membership: Option<(Member, Subscription)>,
    readers: Vec<(Assignment, Child)>,
    /// What the last look for stalled partitions saw.
    last_look: Option<Arc<Observation>>,
}

impl State {
    fn leave(&mut self) -> Option<JoinHandle<()>> {
        self.readers.clear();
        self.membership.take().map(|(member, _)| member.leave())
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.leave();
    }
}

impl Receive<GroupEvent> for Partitions {}
impl Receive<Observed> for Partitions {}

impl Partitions {
    /// `None` while the pod should not be in the group.
    fn wanted_subscription(&self) -> Option<Subscription> {
        let observation = self.observations.latest()?;
        if observation.taken.elapsed() >= CUT_OFF_AFTER {
            return None;
        }
        let topic = observation.ledger.topic.as_ref()?;
        (topic.name == self.settings.topic).then(|| Subscription {
            replica_id: observation.ledger.replica_id.clone(),
            incarnation: topic.incarnation,
        })
    }

    fn join_or_leave(&self, state: &mut State) -> kafka::Result<()> {
        let wanted = self.wanted_subscription();
        let current = state.membership.as_ref().map(|(_, subscription)| subscription);
        if current == wanted.as_ref() {
            return Ok(());
        }
        state.leave();
        if let Some(subscription) = wanted {
            let mailbox = self.own_mailbox.clone();
            let on_event = move || _ = mailbox.tell(GroupEvent);
            let member = Member::join(&self.settings, &subscription.replica_id, on_event)?;
            state.membership = Some((member, subscription));
        }
        Ok(())
    }

    fn poll(&self, member: &Member) -> anyhow::Result<()> {
        let observation = self.observations.latest();
        let Some(topic) = observation.as_ref().and_then(|seen| seen.ledger.topic.as_ref()) else {
            return Ok(());
        };
        member.poll(topic.positions.iter().map(|position| position.next.offset).collect())?;
        // There, the positions would mean other records.
        if topic.is_on_other_cluster(&member.cluster_id()) {
            anyhow::bail!("Kafka: this is not the cluster that the schema has its positions in");
        }
        Ok(())
    }

    /// A partition may stall because a client believes a broker that is out of date: its reader's, or
    /// that of the pod which deals out the partitions.
    fn look_for_stalls(&self, state: &mut State) {
        let Some(seen) = self.observations.latest() else { return };
        let is_due = |last: &Arc<Observation>| seen.taken - last.taken >= LOOK_FOR_STALLS_EVERY;
        if !state.last_look.as_ref().is_none_or(is_due) {
            return;
        }
        if let Some(last) = state.last_look.replace(seen.clone())
            && seen.ledger.has_stalled_since(&last.ledger)
            && let Some((member, _)) = &state.membership
        {
            member.hear_all_brokers();
        }
    }

    async fn follow_group(&self, state: &mut State) -> anyhow::Result<()> {
        self.join_or_leave(state)?;
        self.look_for_stalls(state);
        let Some((member, subscription)) = &state.membership else {
            return Ok(());
        };
        self.poll(member)?;
        let assignments = member.assignments();
        let revoked = state.readers.extract_if(.., |(assignment, _)| !assignment.is_current());
        let stopping: Vec<_> = revoked.map(|(_, reader)| reader.stop()).collect();
        if stopping.is_empty() && assignments.len() == state.readers.len() {
            return Ok(());
        }
        // A partition has one queue, so its old reader must let go before a new one takes it.
        join_all(stopping).await;

        let partitions: Vec<i32> = assignments.iter().map(|assignment| assignment.partition).collect();
        tracing::info!(?partitions, "assigned");
        for assignment in assignments {
            let is_read = |(read, _): &(Assignment, Child)| read.partition == assignment.partition;
            if !state.readers.iter().any(is_read) {
                let reader = self.start_reader(assignment.clone(), subscription.incarnation);
                state.readers.push((assignment, reader));
            }
        }
        Ok(())
    }

    /// On this thread, which a member and its partitions must share.
    fn start_reader(&self, assignment: Assignment, incarnation: i64) -> Child {
        let actor = self.supervisor.actor::<Reader>();
        let reader = Reader {
            handles: self.for_readers.clone(),
            assignment,
            incarnation,
            own_mailbox: actor.mailbox(),
        };
        actor.start(&Arbiter::current(), reader)
    }
}

impl Job for Partitions {
    const NAME: &str = "partitions";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let outcome = self.follow_group(state).await;
        if outcome.is_err() {
            state.leave();
        }
        self.assigned_partitions.set(state.readers.len() as i64);
        outcome?;
        if let Some((member, _)) = &state.membership {
            member.check_admitted()?;
        }
        Ok(Pause::up_to(POLL_EVERY))
    }

    /// Waits until the group has been told, so that the others take over at once.
    async fn finish(self, mut state: State) {
        self.assigned_partitions.set(0);
        if let Some(leaving) = state.leave() {
            _ = tokio::task::spawn_blocking(|| leaving.join()).await;
        }
    }
}
