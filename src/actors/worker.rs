//! Claims tasks, decodes them, and hands them to the writer. When a write fails, it narrows down the culprit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::supervisor::{Job, Pause, back_off};
use super::writer::{Decoded, Write};
use super::{Link, Shared, Writer};
use crate::event::{Batch, Refusal, Statement};
use crate::postgres::dead_letters::{self, Letter};
use crate::postgres::queue::{self, Holder, Packed, Task};
use crate::postgres::{Error, Mode, Result, store};
use crate::time::Time;

/// A single record is set aside once it has been rejected this often.
const MAX_FAILURES: i32 = 5;

/// Just after a beat, the other pods' tasks are about to land. Whoever claims after this takes them
/// all, and one large feed row costs every pod fewer bytes than several small ones.
const CLAIM_PHASE: Duration = Duration::from_millis(8);
/// The refresher rings the bell as soon as it sees a task waiting.
const IDLE: Pause = Pause::up_to(Duration::from_secs(5));

pub struct Worker {
    shared: Arc<Shared>,
    writer: Link<Writer>,
    holder: Holder,
    /// False until a turn has gone well: after an error or a panic, tasks may still be leased to this worker.
    holds_nothing: bool,
    backlogged: bool,
}

impl Worker {
    pub fn new(shared: Arc<Shared>, writer: Link<Writer>, holder: Holder) -> Self {
        Self { shared, writer, holder, holds_nothing: false, backlogged: false }
    }

    fn decode(&self, task: &Task) -> Result<Decoded> {
        let Batch { source, records } = task.batch()?;
        let mut decoded =
            Decoded { task: task.id.clone(), events: Vec::new(), letters: Vec::new(), ignored: 0, newest: Time(0) };
        self.shared.metrics.records_decoded.inc_by(records.len() as u64);
        for record in records {
            let decode = AssertUnwindSafe(|| self.shared.config.decoder.decode(source, &record, task.arrived));
            match catch_unwind(decode)
                .unwrap_or_else(|_| Err(Refusal("the decoder panicked, which is a bug".to_owned())))
            {
                Ok(Some(event)) => {
                    let time = match &event.statement {
                        Statement::State(state) => state.updated_at().or(record.time),
                        Statement::Null(null) => Some(null.time),
                    };
                    decoded.newest = decoded.newest.max(time.map_or(task.arrived, |time| time.min(task.arrived)));
                    decoded.events.push(event);
                }
                Ok(None) => decoded.ignored += 1,
                Err(Refusal(cause)) => decoded.letters.push(Letter { cause, arrived: task.arrived, source, record }),
            }
        }
        Ok(decoded)
    }

    async fn write(&self, tasks: &[Task]) -> Result<()> {
        let timer = self.shared.metrics.stage_duration(Self::NAME).start_timer();
        let decoded = tasks.iter().map(|task| self.decode(task)).collect::<Result<_>>()?;
        drop(timer);
        let write = Write { tasks: decoded, alone: tasks.iter().any(|task| task.retries > 0) };
        self.writer.ask(write).await
    }

    /// Gives the tasks back. One that keeps failing by itself is split, and a single record that
    /// keeps being rejected is set aside.
    async fn give_back(&self, tasks: &[Task], error: Error) -> Result<()> {
        let rejected = matches!(error, Error::Rejected(_));
        // A task that keeps timing out may be too heavy, or may need a row that somebody holds.
        let suspect = match tasks {
            [task] if task.retries >= if rejected { 1 } else { 2 } && !self.rejects_everything().await? => Some(task),
            _ => None,
        };
        let own_fault = rejected && suspect.is_some();
        let tx = self.shared.database.begin(Mode::Durable).await?;
        let result = match suspect.map(|task| (task, task.batch())) {
            Some((task, Ok(Batch { source, records }))) if records.len() > 1 => {
                let halves = records
                    .chunks(records.len().div_ceil(2))
                    .map(|half| Packed::from(&Batch { source, records: half.to_vec() }));
                queue::split(&tx, &task.id, &halves.collect::<Vec<_>>()).await?;
                "split"
            }
            Some((task, batch)) if own_fault && task.failures + 1 >= MAX_FAILURES => {
                if !queue::finish(&tx, [&task.id]).await?.is_empty() {
                    let cause = error.to_string();
                    tracing::warn!(cause, "an event keeps failing, and is now a dead letter");
                    match batch {
                        Ok(Batch { source, records }) => {
                            let letter =
                                |record| Letter { cause: cause.clone(), arrived: task.arrived, source, record };
                            let letters: Vec<_> = records.into_iter().map(letter).collect();
                            self.shared.count_refused(letters.len(), dead_letters::bury(&tx, &letters).await?);
                        }
                        Err(_) => dead_letters::bury_loss(&tx, None, &cause, Some(&task.blob)).await?,
                    }
                }
                "buried"
            }
            _ => {
                let retries = tasks.iter().map(|task| task.retries.unsigned_abs()).max().unwrap_or(0);
                queue::retry(
                    &tx,
                    tasks.iter().map(|task| &task.id),
                    own_fault,
                    back_off(retries, Duration::from_secs(5)),
                )
                .await?;
                "retried"
            }
        };
        tx.commit().await?;
        self.shared.metrics.tasks.with_label_values(&[result]).inc_by(tasks.len() as u64);
        match error {
            Error::Rejected(_) if own_fault || tasks.iter().all(|task| task.retries == 0) => Ok(()),
            outage => Err(outage),
        }
    }

    /// A store that rejects every write has an outage, whatever its error says.
    async fn rejects_everything(&self) -> Result<bool> {
        let tx = self.shared.database.begin(Mode::Lazy).await?;
        match store::write_canary(&tx).await {
            Ok(()) => tx.roll_back().await.map(|()| false),
            Err(Error::Rejected(_)) => Ok(true),
            Err(outage) => Err(outage),
        }
    }
}

impl Job for Worker {
    const NAME: &str = "worker";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        let until_claim = self.shared.until_beat(CLAIM_PHASE);
        if until_claim < CLAIM_PHASE && !self.backlogged {
            tokio::time::sleep(until_claim).await;
        }
        if !std::mem::take(&mut self.holds_nothing) {
            let tx = self.shared.database.begin(Mode::Lazy).await?;
            queue::release(&tx, &[self.holder]).await?;
            tx.commit().await?;
        }
        let tx = self.shared.database.begin(Mode::OneCall).await?;
        let claim = queue::claim(&tx, self.holder).await?;
        tx.commit().await?;
        self.backlogged = claim.more;
        if claim.more {
            self.shared.bells.worker.notify_one();
        }
        // A crash from here on leaves the tasks to whoever claims them when the lease ends.
        if !claim.tasks.is_empty()
            && let Err(error) = self.write(&claim.tasks).await
        {
            self.give_back(&claim.tasks, error).await?;
            return Ok(Pause::NONE);
        }
        self.holds_nothing = true;
        Ok(if claim.more { Pause::NONE } else { IDLE })
    }
}
