//! Keeps the pod in the consumer group, and a reader running for as long as it is.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use actix::Arbiter;
use prometheus::IntGauge;

use super::lookout::{Lookout, Verdict, stamp};
use super::messages::{GroupEvent, Observed, RecordsArrived};
use super::reader::{Reader, ReaderHandles};
use crate::diagnosis::{Observation, Observations};
use crate::kafka::{self, Member};
use crate::postgres::ledger::{self, Ledger};
use crate::postgres::{self, Database, Mode};
use crate::runtime::{Child, Job, Mailbox, Pause, Receive, Supervisor};

/// A pod that has not reached Postgres for this long leaves its partitions to those that can.
const CUT_OFF_AFTER: Duration = Duration::from_secs(10);
const LOOK_FOR_STALLS_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(200);
const POLL_EVERY_BEFORE_JOINING: Duration = Duration::from_millis(10);

pub struct Partitions {
    pub settings: kafka::Settings,
    pub database: Database,
    pub observations: Observations,
    /// For librdkafka to call.
    pub own_mailbox: Mailbox<GroupEvent>,
    pub supervisor: Supervisor,
    pub for_reader: ReaderHandles,
    pub assigned_partitions: IntGauge,
}

/// What a membership is for. A new database, a new topic or a new password calls for a new one.
#[derive(PartialEq)]
struct Subscription {
    replica_id: String,
    incarnation: i64,
    signed_in: Instant,
}

struct Membership {
    member: Member,
    subscription: Subscription,
    /// `None` until the pod has joined.
    reader: Option<(Child, Mailbox<RecordsArrived>)>,
    partitions: Vec<i32>,
    /// When the observation was taken that the group has been told for these partitions.
    committed: Option<Instant>,
    lookout: Lookout,
}

#[derive(Default)]
pub struct State {
    membership: Option<Membership>,
    /// The replica's id when its group was last found to be its own. After an outage, the pod joins that at once.
    trusted_id: Option<String>,
    /// What the last look for stalled partitions saw.
    last_look: Option<Arc<Observation>>,
}

impl State {
    fn leave(&mut self) -> Option<JoinHandle<()>> {
        self.membership.take().map(|membership| membership.member.leave())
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
    fn wanted_subscription(&self, seen: &Observation) -> Option<Subscription> {
        let topic = seen.ledger.topic.as_ref()?;
        let is_cut_off = seen.taken.elapsed() >= CUT_OFF_AFTER;
        (!is_cut_off && topic.name == self.settings.topic).then(|| Subscription {
            replica_id: seen.ledger.replica_id.clone(),
            incarnation: topic.incarnation,
            signed_in: self.settings.sign_in.since(),
        })
    }

    fn renew_membership(&self, state: &mut State, seen: &Observation) -> kafka::Result<()> {
        let wanted = self.wanted_subscription(seen);
        let current = state.membership.as_ref().map(|membership| &membership.subscription);
        if current == wanted.as_ref() {
            return Ok(());
        }
        state.leave();
        if let Some(subscription) = wanted {
            let mailbox = self.own_mailbox.clone();
            let on_event = move || _ = mailbox.tell(GroupEvent);
            state.membership = Some(Membership {
                member: Member::new(&self.settings, &subscription.replica_id, on_event)?,
                subscription,
                reader: None,
                partitions: Vec::new(),
                committed: None,
                lookout: Lookout::default(),
            });
        }
        Ok(())
    }

    /// Joins only once the group is known to be this database's own, so that a copy never disturbs its original.
    async fn guard_group(&self, state: &mut State, ledger: &Ledger) -> anyhow::Result<()> {
        let Some(membership) = &mut state.membership else {
            return Ok(());
        };
        let lookout = &mut membership.lookout;
        lookout.poll(&membership.member.share(), ledger);
        if let Some(partition) = lookout.orphan {
            anyhow::bail!("Kafka: nobody reads partition {partition}, so the pod joins the consumer group anew");
        }
        match lookout.verdict {
            Verdict::InDoubt => {}
            Verdict::Alone => state.trusted_id = Some(ledger.replica_id.clone()),
            Verdict::Shared => self.move_to_new_group(ledger).await?,
        }
        if membership.reader.is_none() && state.trusted_id.as_ref() == Some(&ledger.replica_id) {
            membership.member.join()?;
            membership.reader = Some(self.start_reader(membership));
        }
        Ok(())
    }

    /// All the database's pods follow, at their next observation.
    async fn move_to_new_group(&self, ledger: &Ledger) -> postgres::Result<()> {
        let tx = self.database.begin(Mode::Lazy).await?;
        let is_renewed = ledger::renew_id(&tx, ledger).await?;
        tx.commit().await?;
        if is_renewed {
            tracing::warn!(
                "the pods of another copy of this database use its consumer group, so it has taken a new one"
            );
        }
        Ok(())
    }

    /// On this thread, which a member and its reader must share.
    fn start_reader(&self, membership: &Membership) -> (Child, Mailbox<RecordsArrived>) {
        let actor = self.supervisor.actor::<Reader>();
        let mailbox = actor.mailbox();
        let reader = Reader {
            handles: self.for_reader.clone(),
            share: membership.member.share(),
            incarnation: membership.subscription.incarnation,
            own_mailbox: mailbox.clone(),
        };
        (actor.start(&Arbiter::current(), reader), mailbox)
    }

    async fn follow_group(&self, state: &mut State) -> anyhow::Result<()> {
        let Some(seen) = self.observations.latest() else {
            return Ok(());
        };
        self.renew_membership(state, &seen)?;
        self.guard_group(state, &seen.ledger).await?;
        let Some(membership) = &mut state.membership else {
            return Ok(());
        };
        serve_rebalances(membership, &seen.ledger)?;
        look_for_stalls(&membership.member, &seen, &mut state.last_look);
        if membership.committed.replace(seen.taken) != Some(seen.taken) {
            let share = membership.member.share();
            share.commit(&seen.ledger.offsets(), &stamp(&seen.ledger))?;
        }
        Ok(())
    }
}

fn serve_rebalances(membership: &mut Membership, ledger: &Ledger) -> anyhow::Result<()> {
    let member = &membership.member;
    member.poll(ledger.offsets())?;
    // There, the positions would mean other records.
    let topic = ledger.topic.as_ref();
    if topic.is_some_and(|topic| topic.is_on_other_cluster(&member.cluster_id())) {
        anyhow::bail!("Kafka: this is not the cluster that the schema has its positions in");
    }
    let partitions = member.share().partitions();
    if partitions != membership.partitions {
        tracing::info!(?partitions, "assigned");
        membership.partitions = partitions;
        membership.committed = None;
        if let Some((_, reader)) = &membership.reader {
            reader.tell(RecordsArrived);
        }
    }
    Ok(())
}

/// A partition may stall because a client believes a broker that is out of date: its reader's, or
/// that of the pod which deals out the partitions.
fn look_for_stalls(member: &Member, seen: &Arc<Observation>, last_look: &mut Option<Arc<Observation>>) {
    let is_due = |last: &Arc<Observation>| seen.taken - last.taken >= LOOK_FOR_STALLS_EVERY;
    if last_look.as_ref().is_none_or(is_due)
        && let Some(last) = last_look.replace(seen.clone())
        && seen.ledger.has_stalled_since(&last.ledger)
    {
        member.hear_all_brokers();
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
        let held = state.membership.as_ref().map(|membership| membership.partitions.len());
        self.assigned_partitions.set(held.unwrap_or(0) as i64);
        outcome?;
        let Some(membership) = &state.membership else {
            return Ok(Pause::up_to(POLL_EVERY));
        };
        membership.member.check()?;
        if membership.reader.is_some() {
            return Ok(Pause::up_to(POLL_EVERY));
        }
        match &membership.lookout.failure {
            Some(failure) => Err(failure.clone().into()),
            None => Ok(Pause::up_to(POLL_EVERY_BEFORE_JOINING)),
        }
    }

    /// Waits until the group has been told, so that the others take over at once.
    async fn finish(self, mut state: State) {
        self.assigned_partitions.set(0);
        if let Some(leaving) = state.leave() {
            _ = tokio::task::spawn_blocking(|| leaving.join()).await;
        }
    }
}
