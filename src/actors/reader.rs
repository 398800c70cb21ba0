//! Moves one partition's records into the queue, undecoded, so that nothing in them can hold it up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::beat::Phase;
use super::messages::{QueueRecords, RecordsArrived};
use crate::diagnosis::Observations;
use crate::event::{Batch, Mark, Record, Source};
use crate::kafka::{Assignment, Partition};
use crate::metrics;
use crate::postgres::ledger::{self, Ledger, Position};
use crate::postgres::queue::{Advance, NewTask};
use crate::postgres::{Database, Mode};
use crate::runtime::{Job, Mailbox, Pause, Receive};
use crate::time::Clock;

const IDLE: Duration = Duration::from_millis(250);
const BETWEEN_SEEKS: Duration = Duration::from_millis(20);
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// What every reader is given.
#[derive(Clone)]
pub struct ReaderHandles {
    pub database: Database,
    pub clock: Arc<Clock>,
    pub observations: Observations,
    pub enqueuer: Mailbox<QueueRecords>,
    pub metrics: metrics::Reader,
}

pub(super) struct Reader {
    pub handles: ReaderHandles,
    pub assignment: Assignment,
    /// The topic's.
    pub incarnation: i64,
    /// For librdkafka to call.
    pub own_mailbox: Mailbox<RecordsArrived>,
}

/// A value, and when it was learned or told.
#[derive(Clone, Copy)]
struct Dated<T> {
    value: T,
    at: Instant,
}

impl<T> Dated<T> {
    fn now(value: T) -> Self {
        let at = Instant::now();
        Self { value, at }
    }
}

#[derive(Default)]
pub(super) struct State {
    partition: Option<Partition>,
    /// Where Postgres has the partition. `None` after anything went wrong: then the reader asks again.
    confirmed: Option<Dated<Position>>,
    /// What the group was last told.
    reported: Option<Dated<i64>>,
}

impl Receive<RecordsArrived> for Reader {}

impl Reader {
    fn open(&self) -> Partition {
        let mailbox = self.own_mailbox.clone();
        Partition::open(self.assignment.clone(), move || _ = mailbox.tell(RecordsArrived))
    }

    fn position_in(&self, ledger: &Ledger) -> Option<Position> {
        let topic = ledger.topic.as_ref()?;
        let partition = usize::try_from(self.assignment.partition).ok()?;
        let position = topic.positions.get(partition)?;
        (topic.incarnation == self.incarnation).then_some(*position)
    }

    /// Whether the position was moved from outside. On an idle partition, no enqueue would notice.
    fn is_outdated(&self, confirmed: Dated<Position>) -> bool {
        let place = |position: Position| (position.incarnation, position.next.offset);
        let latest = self.handles.observations.latest();
        latest.is_some_and(|seen| {
            seen.taken > confirmed.at && self.position_in(&seen.ledger).map(place) != Some(place(confirmed.value))
        })
    }

    /// Goes to where Postgres has the partition. `None` if that cannot be done yet.
    async fn seek(&self, partition: &mut Partition) -> anyhow::Result<Option<Position>> {
        let tx = self.handles.database.begin(Mode::Lazy).await?;
        let ledger = ledger::read(&tx).await?;
        tx.commit().await?;
        match self.position_in(&ledger) {
            Some(position) if partition.seek(position.next)? => Ok(Some(position)),
            _ => Ok(None),
        }
    }

    fn batch(&self, mut records: Vec<Record>, from: Position) -> Batch {
        for record in &mut records {
            record.is_history = record.offset < from.history_end;
        }
        let source = Source::Kafka {
            incarnation: from.incarnation,
            partition: self.assignment.partition,
        };
        Batch { source, records }
    }

    /// Returns whether the position was still `from`.
    async fn enqueue(&self, batch: Batch, from: Position, to: Mark) -> anyhow::Result<bool> {
        let _timer = self.handles.metrics.duration.start_timer();
        let records = batch.records.len();
        let advance = Advance {
            incarnation: from.incarnation,
            partition: self.assignment.partition,
            from: from.next.offset,
            to,
            records: (records > 0).then(|| NewTask::from(&batch)),
        };
        drop(batch);
        let queued = self.handles.enqueuer.ask(QueueRecords(advance)).await??;
        if queued {
            self.handles.metrics.records_queued.inc_by(records as u64);
        }
        Ok(queued)
    }
}

/// Tells the group the offset, if that is news and it was not told just now.
fn report(partition: &Partition, offset: i64, reported: &mut Option<Dated<i64>>) {
    let is_due = reported.is_none_or(|last| last.value != offset && last.at.elapsed() >= REPORT_EVERY);
    if is_due && partition.report().is_ok() {
        *reported = Some(Dated::now(offset));
    }
}

impl Job for Reader {
    const NAME: &str = "reader";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let partition = state.partition.get_or_insert_with(|| self.open());
        if self.handles.observations.queue_is_full() {
            return Ok(Pause::exactly(IDLE));
        }
        let Some(confirmed) = state.confirmed.take().filter(|&position| !self.is_outdated(position)) else {
            state.confirmed = self.seek(partition).await?.map(Dated::now);
            return Ok(match state.confirmed {
                Some(_) => Pause::NONE,
                None => Pause::between(BETWEEN_SEEKS, IDLE),
            });
        };
        let from = confirmed.value;
        report(partition, from.next.offset, &mut state.reported);

        let batch = self.batch(partition.take()?, from);
        let next = partition.next_mark();
        if next.offset == from.next.offset {
            state.confirmed = Some(confirmed);
            return Ok(Pause::up_to(IDLE));
        }
        let has_more = Batch::is_full(batch.records.len(), batch.size());
        if self.enqueue(batch, from, next).await? {
            state.confirmed = Some(Dated::now(Position { next, ..from }));
        }
        if has_more {
            return Ok(Pause::NONE);
        }
        Ok(Pause::exactly(Phase::QUEUE.due_in(self.handles.clock.now())))
    }
}
