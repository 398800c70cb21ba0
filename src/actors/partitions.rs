//! Keeps the pod in the consumer group, and one reader running for each partition that it is given.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use actix::Arbiter;
use tokio::sync::Notify;

use super::reader::Reader;
use super::supervisor::{Job, Pause};
use super::{Child, Enqueuer, Link, Shared, Supervisor};
use crate::kafka::{self, Assignment, Member};

/// A pod that has not reached Postgres for this long leaves its partitions to those that can.
const CUT_OFF_AFTER: Duration = Duration::from_secs(10);

/// What a membership is good for. A new database or a new topic calls for a new one.
#[derive(PartialEq)]
struct Purpose {
    replica_id: String,
    incarnation: i64,
}

pub struct Partitions {
    shared: Arc<Shared>,
    settings: kafka::Settings,
    enqueuer: Link<Enqueuer>,
    member: Option<(Member, Purpose)>,
    readers: Vec<(Assignment, Child)>,
}

impl Partitions {
    pub fn new(shared: Arc<Shared>, settings: kafka::Settings, enqueuer: Link<Enqueuer>) -> Self {
        Self {
            shared,
            settings,
            enqueuer,
            member: None,
            readers: Vec::new(),
        }
    }

    fn purpose(&self) -> Option<Purpose> {
        let status = self.shared.status.borrow();
        let ledger = &status
            .as_ref()
            .filter(|status| status.taken.elapsed() < CUT_OFF_AFTER)?
            .ledger;
        Some(Purpose {
            replica_id: ledger.replica_id.clone(),
            incarnation: ledger.topic.as_ref()?.incarnation,
        })
    }

    fn leave(&mut self) -> Option<JoinHandle<()>> {
        self.readers.clear();
        self.shared.metrics.assigned_partitions.set(0);
        self.member.take().map(|(member, _)| member.leave())
    }

    async fn match_readers(&mut self, assignments: Vec<Assignment>, incarnation: i64) {
        let revoked: Vec<_> = self
            .readers
            .extract_if(.., |(assignment, _)| !assignment.is_current())
            .collect();
        let unchanged = revoked.is_empty() && assignments.len() == self.readers.len();
        // A partition has one queue, so its old reader must let go before a new one takes it.
        futures_util::future::join_all(revoked.into_iter().map(|(_, reader)| reader.stop())).await;
        if unchanged {
            return;
        }
        let partitions: Vec<_> = assignments.iter().map(|assignment| assignment.partition).collect();
        tracing::info!(?partitions, "assigned");
        self.shared.metrics.assigned_partitions.set(partitions.len() as i64);
        for assignment in assignments {
            if self
                .readers
                .iter()
                .all(|(read, _)| read.partition != assignment.partition)
            {
                let (bell, own, enqueuer) = (Arc::new(Notify::new()), assignment.clone(), self.enqueuer.clone());
                let reader = Supervisor::new(&self.shared, &bell).start(&Arbiter::current(), move |shared| {
                    Reader::new(shared, enqueuer.clone(), &own, incarnation, bell.clone())
                });
                self.readers.push((assignment, reader));
            }
        }
    }
}

impl Job for Partitions {
    const NAME: &str = "partitions";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        let purpose = self.purpose();
        if self.member.as_ref().map(|(_, purpose)| purpose) != purpose.as_ref() {
            self.leave();
            if let Some(purpose) = purpose {
                let bell = self.shared.bells.partitions.clone();
                self.member = Some((
                    Member::join(&self.settings, &purpose.replica_id, move || bell.notify_one())?,
                    purpose,
                ));
            }
        }
        if let Some((member, purpose)) = &self.member {
            if let Err(error) = member.poll() {
                self.leave();
                return Err(error.into());
            }
            self.match_readers(member.assignments(), purpose.incarnation).await;
        }
        Ok(Pause::up_to(Duration::from_millis(200)))
    }

    /// Waits until the group has been told, so that the others take over at once.
    async fn finish(mut self) {
        if let Some(leaving) = self.leave() {
            while !leaving.is_finished() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }
}

impl Drop for Partitions {
    fn drop(&mut self) {
        self.leave();
    }
}
