//! Claims tasks, decodes them, and hands them to the writer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::beat::Phase;
use super::messages::{Decoded, TasksWaiting, Write};
use super::retry::{Action, Failure};
use crate::event::{Batch, Decoder, Event, Fact, Record, Refusal, Source};
use crate::holes::{Evidence, Loss, Tally};
use crate::metrics;
use crate::postgres::dead_letters::{self, Letter};
use crate::postgres::queue::{self, Claim, Holder, NewTask, Task};
use crate::postgres::{Database, Error, Mode, Result, Tx, feed, store};
use crate::runtime::{AnyOf, Delivery, Job, Mailbox, Pause, Receive};
use crate::time::{Clock, Time};

/// Long, since the refresher tells a worker as soon as it sees a task waiting.
const IDLE: Pause = Pause::up_to(Duration::from_secs(5));

pub struct Worker {
    pub database: Database,
    pub decoder: Arc<Decoder>,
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

    fn decode(&self, task: &Task) -> Result<Decoded> {
        let Batch { source, records } = task.batch()?;
        self.metrics.records_decoded.inc_by(records.len() as u64);
        let mut decoded = Decoded::nothing_of(task.id.clone());
        let mut tally = self.tally(task, source);
        for record in records {
            let decode = AssertUnwindSafe(|| self.decoder.decode(source, &record, task.arrived));
            let panicked = |_| Err(Refusal("the decoder panicked, which is a bug".to_owned()));
            match catch_unwind(decode).unwrap_or_else(panicked) {
                Ok(Some(event)) => {
                    let time = time_of(&event, &record, task.arrived);
                    decoded.newest_event = decoded.newest_event.max(time);
                    tally.add_event(&record, &event);
                    decoded.events.push(event);
                }
                Ok(None) => {
                    tally.add_ignored(&record);
                    decoded.ignored += 1;
                }
                Err(refusal) => {
                    tally.add_refused(&record, &refusal);
                    decoded.letters.push(letter(task, source, record, refusal));
                }
            }
        }
        decoded.evidence = tally.finish();
        Ok(decoded)
    }

    fn tally(&self, task: &Task, source: Source) -> Tally<'_> {
        Tally::new(self.decoder.rules(), source, task.arrived, task.is_replay(source))
    }

    async fn write(&self, tasks: &[Task]) -> Result<()> {
        let timer = self.metrics.duration.start_timer();
        let write = Write {
            tasks: tasks.iter().map(|task| self.decode(task)).collect::<Result<_>>()?,
            alone: tasks.iter().any(|task| task.retries > 0),
        };
        timer.observe_duration();
        let reply = self.writer.ask(write).await;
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

        let tx = self.database.begin(Mode::Durable).await?;
        match verdict.action {
            Action::Retry => queue::retry(&tx, tasks, verdict.own_fault, failure.delay()).await?,
            Action::Split => queue::split(&tx, &tasks[0].id, &halves(&tasks[0].batch()?)).await?,
            Action::Bury => self.bury(&tx, &tasks[0], &error.to_string()).await?,
        }
        tx.commit().await?;
        let counter = match verdict.action {
            Action::Retry => &self.metrics.tasks_retried,
            Action::Split => &self.metrics.tasks_split,
            Action::Bury => &self.metrics.tasks_buried,
        };
        counter.inc_by(tasks.len() as u64);
        if verdict.is_outage { Err(error) } else { Ok(()) }
    }

    async fn can_write_canary(&self) -> Result<bool> {
        let tx = self.database.begin(Mode::Lazy).await?;
        match store::write_canary(&tx, self.decoder.rules()).await {
            Ok(()) => tx.roll_back().await.map(|()| true),
            Err(Error::Rejected(_)) => Ok(false),
            Err(outage) => Err(outage),
        }
    }

    async fn bury(&self, tx: &Tx, task: &Task, cause: &str) -> Result<()> {
        if queue::finish(tx, &[&task.id]).await?.is_empty() {
            return Ok(());
        }
        tracing::warn!(cause, "an event keeps failing, and is now a dead letter");
        let Ok(Batch { source, records }) = task.batch() else {
            feed::append_evidence(tx, &Evidence::of_loss(Loss::Damaged, task.arrived)).await?;
            return dead_letters::bury_loss(tx, None, cause, Some(&task.blob)).await;
        };
        let refusal = Refusal(cause.to_owned());
        let mut tally = self.tally(task, source);
        let mut letters = Vec::new();
        for record in records {
            tally.add_refused(&record, &refusal);
            letters.push(letter(task, source, record, refusal.clone()));
        }
        feed::append_evidence(tx, &tally.finish()).await?;
        let buried = dead_letters::bury(tx, &letters).await?;
        self.metrics.events.count_refused(letters.len(), buried);
        Ok(())
    }
}

fn letter(task: &Task, source: Source, record: Record, Refusal(cause): Refusal) -> Letter {
    Letter {
        cause,
        arrived: task.arrived,
        source,
        record,
    }
}

/// When the event happened, as far as is known, but no later than its arrival.
fn time_of(event: &Event, record: &Record, arrived: Time) -> Time {
    let time = match &event.fact {
        Fact::State(state) => state.updated_at().or(record.time),
        Fact::Null(null) => Some(null.time),
    };
    time.map_or(arrived, |time| time.min(arrived))
}

fn halves(batch: &Batch) -> [NewTask; 2] {
    let (first, second) = batch.records.split_at(batch.records.len() / 2);
    [first, second].map(|half| {
        NewTask::from(&Batch {
            source: batch.source,
            records: half.to_vec(),
        })
    })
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
        if !claim.tasks.is_empty()
            && let Err(error) = self.write(&claim.tasks).await
        {
            self.settle_failure(&claim.tasks, error).await?;
            return Ok(Pause::NONE);
        }
        state.holds_nothing = true;
        Ok(if claim.more { Pause::NONE } else { IDLE })
    }
}
