//! Claims tasks, decodes them, and hands them to the writer.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::supervisor::{Job, Pause};
use super::writer::{Decoded, Write};
use super::{Link, Shared, Writer, retry};
use crate::event::{Batch, Refusal, Statement};
use crate::postgres::dead_letters::Letter;
use crate::postgres::queue::{self, Holder, Task};
use crate::postgres::{Mode, Result};
use crate::time::Time;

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
        Self {
            shared,
            writer,
            holder,
            holds_nothing: false,
            backlogged: false,
        }
    }

    fn decode(&self, task: &Task) -> Result<Decoded> {
        let Batch { source, records } = task.batch()?;
        let mut decoded = Decoded {
            task: task.id.clone(),
            events: Vec::new(),
            letters: Vec::new(),
            ignored: 0,
            newest: Time(0),
        };
        self.shared.metrics.records_decoded.inc_by(records.len() as u64);
        for record in records {
            let decode = AssertUnwindSafe(|| self.shared.config.decoder.decode(source, &record, task.arrived));
            let panicked = |_| Err(Refusal("the decoder panicked, which is a bug".to_owned()));
            match catch_unwind(decode).unwrap_or_else(panicked) {
                Ok(Some(event)) => {
                    let time = match &event.statement {
                        Statement::State(state) => state.updated_at().or(record.time),
                        Statement::Null(null) => Some(null.time),
                    };
                    decoded.newest = decoded
                        .newest
                        .max(time.map_or(task.arrived, |time| time.min(task.arrived)));
                    decoded.events.push(event);
                }
                Ok(None) => decoded.ignored += 1,
                Err(Refusal(cause)) => decoded.letters.push(Letter {
                    cause,
                    arrived: task.arrived,
                    source,
                    record,
                }),
            }
        }
        Ok(decoded)
    }

    async fn write(&self, tasks: &[Task]) -> Result<()> {
        let timer = self.shared.metrics.stage_duration(Self::NAME).start_timer();
        let decoded = tasks.iter().map(|task| self.decode(task)).collect::<Result<_>>()?;
        drop(timer);
        let write = Write {
            tasks: decoded,
            alone: tasks.iter().any(|task| task.retries > 0),
        };
        self.writer.ask(write).await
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
            retry::give_back(&self.shared, &claim.tasks, error).await?;
            return Ok(Pause::NONE);
        }
        self.holds_nothing = true;
        Ok(if claim.more { Pause::NONE } else { IDLE })
    }
}
