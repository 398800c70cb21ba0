//! Claims tasks, decodes them, and hands them to the writer.

mod decoding;
mod retry;

use std::sync::Arc;
use std::time::Duration;

use self::decoding::{Decoding, TooMuch, refuse_all};
use self::retry::{Action, Failure};
use super::beat::Phase;
use super::messages::{Decoded, Progress, TasksWaiting, Write};
use crate::catalog::{Catalog, Times};
use crate::event::{Batch, Record, Refusal, Schemas};
use crate::holes::{Evidence, Loss};
use crate::metrics;
use crate::postgres::dead_letters;
use crate::postgres::queue::{self, Claim, Holder, NewTask, Task};
use crate::postgres::{Database, Error, Mode, Result, feed, store};
use crate::runtime::{AnyOf, Delivery, Job, Mailbox, Pause, Receive};
use crate::time::Clock;

/// Long, since the refresher tells a worker as soon as it sees a task waiting.
const IDLE: Pause = Pause::up_to(Duration::from_secs(20));

pub struct Worker {
    pub database: Database,
    pub catalog: Catalog,
    pub clock: Arc<Clock>,
    pub holder: Holder,
    pub writer: Mailbox<Write>,
    pub other_workers: AnyOf<TasksWaiting>,
    pub metrics: metrics::Worker,
}

#[derive(Default)]
pub struct State {
    /// False until a turn has gone well: after an error or a panic, tasks may still be leased to this worker.
    holds_nothing: bool,
    has_backlog: bool,
    /// Held until the next turn, so that the notices go to other workers while this one backs off.
    notice: Option<Delivery<TasksWaiting>>,
}

impl Receive<TasksWaiting> for Worker {
    fn receive(&mut self, state: &mut State, delivery: Delivery<TasksWaiting>) {
        state.notice = Some(delivery);
    }
}

impl Worker {
    async fn release_leases(&self) -> Result<()> {
        let tx = self.database.begin(Mode::Lazy).await?;
        queue::release(&tx, &[self.holder]).await?;
        tx.commit().await
    }

    async fn claim(&self) -> Result<Claim> {
        let tx = self.database.begin(Mode::OneCall).await?;
        let claim = queue::claim(&tx, self.holder).await?;
        tx.commit().await?;
        Ok(claim)
    }

    /// As many of the tasks as one turn takes. One that is too much by itself is split instead.
    async fn decode(&self, tasks: &[Task]) -> Result<(Vec<Decoded>, Progress)> {
        let _timer = self.metrics.duration.start_timer();
        let decoder = self.database.decoder().await?;
        let mut decoding = Decoding::new(&decoder);
        let mut all_decoded = Vec::new();
        let mut waiting = Vec::new();
        let mut progress = Progress::Finished;
        for task in tasks {
            if decoding.is_full() {
                progress = Progress::Unfinished;
                break;
            }
            let batch = task.batch()?;
            let Some(schemas) = self.schemas(task, &batch).await else {
                waiting.push(task);
                continue;
            };
            match decoding.task(task, &batch, &schemas) {
                Ok(decoded) => all_decoded.push(decoded),
                Err(TooMuch(records)) => {
                    if all_decoded.is_empty() {
                        self.split(task, &parts(&batch, records)).await?;
                    }
                    progress = Progress::Unfinished;
                    break;
                }
            }
            self.metrics.records_decoded.inc_by(batch.records.len() as u64);
        }
        self.postpone(&waiting).await?;
        Ok((all_decoded, progress))
    }

    /// `None` while the registry does not answer.
    async fn schemas(&self, task: &Task, batch: &Batch) -> Option<Schemas> {
        let now = self.clock.now();
        // A replay may be for an id that the registry lacked when the record first arrived.
        let queued = if task.is_replay(batch.source) {
            now
        } else {
            task.arrived
        };
        let schemas = self.catalog.schemas(&batch.records, Times { queued, now }).await;
        schemas.inspect_err(|_| self.metrics.registry_errors.inc()).ok()
    }

    /// For tasks that wait for the registry. They are not at fault, and the tasks behind them may need nothing of it.
    async fn postpone(&self, tasks: &[&Task]) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let tx = self.database.begin(Mode::Lazy).await?;
        queue::postpone(&tx, tasks).await?;
        tx.commit().await
    }

    async fn split(&self, task: &Task, parts: &[NewTask]) -> Result<()> {
        let tx = self.database.begin(Mode::Durable).await?;
        queue::split(&tx, &task.id, parts).await?;
        tx.commit().await?;
        self.metrics.tasks_split.inc();
        Ok(())
    }

    async fn work(&self, tasks: &[Task]) -> Result<Progress> {
        let (decoded, progress) = self.decode(tasks).await?;
        if decoded.is_empty() {
            return Ok(progress);
        }
        let alone = tasks.iter().any(|task| task.retries > 0);
        match self.write(decoded, alone).await? {
            Progress::Finished => Ok(progress),
            Progress::Unfinished => Ok(Progress::Unfinished),
        }
    }

    async fn write(&self, tasks: Vec<Decoded>, alone: bool) -> Result<Progress> {
        let reply = self.writer.ask(Write { tasks, alone }).await;
        reply.map_err(|no_reply| Error::Unavailable(no_reply.to_string()))?
    }

    /// Does what `retry` decides. Returns the error again if it is an outage.
    async fn settle_failure(&self, tasks: &[Task], error: Error) -> Result<()> {
        let failure = Failure {
            rejected: matches!(error, Error::Rejected(_)),
            tasks: tasks.len(),
            retries: tasks.iter().map(|task| task.retries).max().unwrap_or(0),
            failures: tasks.iter().map(|task| task.failures).max().unwrap_or(0),
        };
        let is_suspect = failure.has_suspect() && self.can_write_canary().await?;
        // A blob that cannot be opened cannot be split either.
        let suspect_records = is_suspect.then(|| tasks[0].batch().map_or(1, |batch| batch.records.len()));
        let verdict = failure.verdict(suspect_records);

        match verdict.action {
            Action::Retry => self.retry(tasks, verdict.own_fault, failure.delay()).await?,
            Action::Split => self.split(&tasks[0], &halves(&tasks[0].batch()?)).await?,
            Action::Bury => self.bury(&tasks[0], error.to_string()).await?,
        }
        if verdict.is_outage { Err(error) } else { Ok(()) }
    }

    async fn retry(&self, tasks: &[Task], own_fault: bool, delay: Duration) -> Result<()> {
        let tx = self.database.begin(Mode::Durable).await?;
        queue::retry(&tx, tasks, own_fault, delay).await?;
        tx.commit().await?;
        self.metrics.tasks_retried.inc_by(tasks.len() as u64);
        Ok(())
    }

    async fn can_write_canary(&self) -> Result<bool> {
        let decoder = self.database.decoder().await?;
        let tx = self.database.begin(Mode::Lazy).await?;
        match store::write_canary(&tx, decoder.rules()).await {
            Ok(()) => tx.roll_back().await.map(|()| true),
            Err(Error::Rejected(_)) => Ok(false),
            Err(outage) => Err(outage),
        }
    }

    /// Its records become dead letters as refused ones do, through the writer, which leaves out what has been erased.
    async fn bury(&self, task: &Task, cause: String) -> Result<()> {
        match task.batch() {
            Ok(batch) => {
                let Some(schemas) = self.schemas(task, &batch).await else {
                    return self.postpone(&[task]).await;
                };
                let decoder = self.database.decoder().await?;
                let refused = refuse_all(&decoder, task, &batch, &schemas, &Refusal(cause.clone()));
                self.write(vec![refused], true).await?;
            }
            Err(_) => self.bury_damaged(task, &cause).await?,
        }
        tracing::warn!(cause, "an event keeps failing, and is set aside");
        Ok(())
    }

    async fn bury_damaged(&self, task: &Task, cause: &str) -> Result<()> {
        let tx = self.database.begin(Mode::Durable).await?;
        let is_still_ours = !queue::finish(&tx, &[&task.id]).await?.is_empty();
        if is_still_ours {
            feed::append_evidence(&tx, &Evidence::of_loss(Loss::Damaged, task.arrived)).await?;
            dead_letters::bury_loss(&tx, None, cause, Some(&task.blob)).await?;
        }
        tx.commit().await?;
        self.metrics.tasks_buried.inc_by(is_still_ours.into());
        Ok(())
    }
}

fn halves(batch: &Batch) -> Vec<NewTask> {
    parts(batch, batch.records.len().div_ceil(2))
}

fn parts(batch: &Batch, records_in_each: usize) -> Vec<NewTask> {
    let part = |records: &[Record]| {
        NewTask::from(&Batch {
            source: batch.source,
            records: records.to_vec(),
        })
    };
    batch.records.chunks(records_in_each).map(part).collect()
}

impl Job for Worker {
    const NAME: &str = "worker";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        state.notice = None;
        let until_claim = Phase::CLAIM.due_in(self.clock.now());
        let is_just_after_beat = until_claim < Phase::CLAIM.0;
        if is_just_after_beat && !state.has_backlog {
            tokio::time::sleep(until_claim).await;
        }
        if !state.holds_nothing {
            self.release_leases().await?;
        }
        state.holds_nothing = false;
        let claim = self.claim().await?;
        state.has_backlog = claim.more;
        if claim.more {
            self.other_workers.tell(TasksWaiting);
        }
        // A crash from here on leaves the tasks to whoever claims them when the lease ends.
        if !claim.tasks.is_empty() {
            match self.work(&claim.tasks).await {
                Ok(Progress::Finished) => {}
                Ok(Progress::Unfinished) => return Ok(Pause::NONE),
                Err(error) => return Ok(self.settle_failure(&claim.tasks, error).await.map(|()| Pause::NONE)?),
            }
        }
        state.holds_nothing = true;
        Ok(if claim.more { Pause::NONE } else { IDLE })
    }
}
