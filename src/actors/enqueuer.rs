//! Puts the pod's records and posted events in the queue. Posts that arrive while one commit is
//! under way share the next, so the records take one connection, and any number of posts another.

use std::time::Duration;

use super::messages::{QueuePost, QueueRecords, TasksWaiting};
use crate::postgres::queue::{self, Advance, Advanced, NewTask};
use crate::postgres::{Database, Mode, Result};
use crate::runtime::{AnyOf, Delivery, Job, Pause, Pending, Receive};

/// The most that one statement takes, unless a single post is larger.
const MAX_POSTS: usize = 256;
const MAX_POSTED_BYTES: usize = 8 << 20;

const IDLE: Pause = Pause::up_to(Duration::from_secs(1));

pub struct Enqueuer {
    pub database: Database,
    pub workers: AnyOf<TasksWaiting>,
}

#[derive(Default)]
pub struct State {
    records: Pending<QueueRecords>,
    posts: Pending<QueuePost>,
}

impl Receive<QueueRecords> for Enqueuer {
    fn receive(&mut self, state: &mut State, delivery: Delivery<QueueRecords>) {
        state.records.push(delivery);
    }
}

impl Receive<QueuePost> for Enqueuer {
    fn receive(&mut self, state: &mut State, delivery: Delivery<QueuePost>) {
        state.posts.push(delivery);
    }
}

impl Enqueuer {
    async fn serve_records(&self, pending: &mut Pending<QueueRecords>) {
        if let Some((alone, reply)) = pending.take_batch(|_, _| false) {
            let QueueRecords(advances) = &alone[0];
            reply.send_all(self.queue_records(advances).await);
        }
    }

    /// A failure goes to the senders, and also to those still waiting: in an outage, each would wait
    /// out a deadline of its own.
    async fn serve_posts(&self, pending: &mut Pending<QueuePost>) {
        let Some((batch, replies)) = pending.take_batch(post_joins) else {
            return;
        };
        let outcome = self.queue_posts(batch).await;
        if outcome.is_err() {
            pending.take_replies().send_all(outcome.clone());
        }
        replies.send_all(outcome);
    }

    /// A crash may lose this commit, but then it loses the new positions too.
    async fn queue_records(&self, advances: &[Advance]) -> Result<Vec<bool>> {
        let tx = self.database.begin(Mode::OneCall).await?;
        let Advanced { moved, is_first } = queue::advance(&tx, advances).await?;
        tx.commit().await?;
        if is_first {
            self.workers.tell(TasksWaiting);
        }
        Ok(moved)
    }

    /// Nothing could bring these events back, so this commit waits for the disk.
    async fn queue_posts(&self, batch: Vec<QueuePost>) -> Result<()> {
        let requests: Vec<&[NewTask]> = batch.iter().map(|QueuePost(tasks)| &tasks[..]).collect();
        let tx = self.database.begin(Mode::Durable).await?;
        queue::enqueue_posted(&tx, &requests).await?;
        tx.commit().await?;
        self.workers.tell(TasksWaiting);
        Ok(())
    }
}

fn post_joins(batch: &[QueuePost], next: &QueuePost) -> bool {
    let tasks = batch.iter().chain([next]).flat_map(|QueuePost(tasks)| tasks);
    batch.len() < MAX_POSTS && tasks.map(NewTask::compressed_bytes).sum::<usize>() <= MAX_POSTED_BYTES
}

impl Job for Enqueuer {
    const NAME: &str = "enqueuer";
    type State = State;

    /// One batch of each kind, side by side.
    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        tokio::join!(
            self.serve_records(&mut state.records),
            self.serve_posts(&mut state.posts)
        );
        let is_idle = state.records.is_empty() && state.posts.is_empty();
        Ok(if is_idle { IDLE } else { Pause::NONE })
    }
}
