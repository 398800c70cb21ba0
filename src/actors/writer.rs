//! Writes what the workers hand it, together, in one transaction: the tasks go, and their events,
//! feed row and dead letters come, or nothing happens.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use tokio::sync::oneshot;

use super::Shared;
use super::supervisor::{Job, Pause, Supervised};
use crate::event::{Event, Outcome};
use crate::postgres::dead_letters::{self, Letter};
use crate::postgres::queue::{self, TaskId};
use crate::postgres::{Mode, Result, store};
use crate::time::Time;

/// A flood of bad events gets one log line in this time.
const LOG_EVERY: Duration = Duration::from_secs(10);

pub struct Decoded {
    pub task: TaskId,
    pub events: Vec<Event>,
    pub letters: Vec<Letter>,
    pub ignored: u64,
    pub newest: Time,
}

/// The reply is `None` if the writer panicked. Each worker waits for it, which bounds what is pending.
#[derive(Message)]
#[rtype(result = "Option<Result<()>>")]
pub struct Write {
    pub tasks: Vec<Decoded>,
    /// These have failed before, and must not drag others down with them.
    pub alone: bool,
}

pub struct Writer {
    shared: Arc<Shared>,
    pending: VecDeque<(Write, oneshot::Sender<Result<()>>)>,
    refusals_logged: Option<Instant>,
    refusals_unlogged: usize,
}

impl Handler<Write> for Supervised<Writer> {
    type Result = ResponseFuture<Option<Result<()>>>;

    fn handle(&mut self, write: Write, _: &mut Context<Self>) -> Self::Result {
        let (writer, (reply, written)) = (self.job(), oneshot::channel());
        writer.pending.push_back((write, reply));
        writer.shared.bells.writer.notify_one();
        Box::pin(async { written.await.ok() })
    }
}

impl Writer {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            pending: VecDeque::new(),
            refusals_logged: None,
            refusals_unlogged: 0,
        }
    }

    async fn write(&mut self, mut tasks: Vec<Decoded>) -> Result<()> {
        let shared = self.shared.clone();
        let _timer = shared.metrics.stage_duration(Self::NAME).start_timer();
        let tx = shared.database.begin(Mode::Durable).await?;
        // A task that outlived its lease may have been finished by another pod, or by another worker here.
        let mut finished = queue::finish(&tx, tasks.iter().map(|decoded| &decoded.task)).await?;
        tasks.retain(|decoded| {
            finished
                .iter()
                .position(|task| *task == decoded.task)
                .map(|at| finished.swap_remove(at))
                .is_some()
        });

        let (mut events, mut letters) = (Vec::new(), Vec::new());
        for decoded in &mut tasks {
            events.append(&mut decoded.events);
            letters.append(&mut decoded.letters);
        }
        let newest = tasks.iter().map(|decoded| decoded.newest).max().unwrap_or_default();
        let outcomes = store::write(&tx, events, newest).await?;
        let buried = dead_letters::bury(&tx, &letters).await?;
        tx.commit().await?;

        shared.bells.refresher.notify_one();
        for outcome in Outcome::ALL {
            shared
                .metrics
                .events(outcome)
                .inc_by(outcomes.iter().filter(|&&each| each == outcome).count() as u64);
        }
        shared
            .metrics
            .tasks
            .with_label_values(&["done"])
            .inc_by(tasks.len() as u64);
        shared
            .metrics
            .events_ignored
            .inc_by(tasks.iter().map(|decoded| decoded.ignored).sum());
        shared.count_refused(letters.len(), buried);
        self.log_refusals(&letters, buried);
        Ok(())
    }

    fn log_refusals(&mut self, letters: &[Letter], buried: usize) {
        self.refusals_unlogged += letters.len();
        if let Some(latest) = letters
            .last()
            .filter(|_| self.refusals_logged.is_none_or(|logged| logged.elapsed() >= LOG_EVERY))
        {
            let fate = if buried < letters.len() {
                "dropped, as the dead letters are full"
            } else {
                "kept as dead letters"
            };
            tracing::warn!(
                events = std::mem::take(&mut self.refusals_unlogged),
                latest_cause = latest.cause,
                "events were refused, and {fate}"
            );
            self.refusals_logged = Some(Instant::now());
        }
    }
}

impl Job for Writer {
    const NAME: &str = "writer";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        if self.pending.is_empty() {
            return Ok(Pause::up_to(Duration::from_secs(1)));
        }
        let together = self.pending.iter().take_while(|(write, _)| !write.alone).count().max(1);
        let (tasks, replies): (Vec<_>, Vec<_>) = self
            .pending
            .drain(..together)
            .map(|(write, reply)| (write.tasks, reply))
            .unzip();
        let outcome = self.write(tasks.into_iter().flatten().collect()).await;
        if outcome.is_err() {
            self.shared.metrics.actor_errors.with_label_values(&[Self::NAME]).inc();
        }
        // The workers decide what a failure means for their tasks.
        replies.into_iter().for_each(|reply| _ = reply.send(outcome.clone()));
        Ok(Pause::NONE)
    }
}
