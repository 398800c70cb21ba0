//! Moves the records of the pod's partitions into the queue, undecoded, so that nothing in them can hold it up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::beat::Phase;
use super::messages::{QueueRecords, RecordsArrived};
use crate::diagnosis::Observations;
use crate::event::{Batch, Mark, Source};
use crate::kafka::{Reading, Share, Stretch};
use crate::metrics;
use crate::postgres::ledger::{Ledger, Position};
use crate::postgres::queue::{Advance, NewTask};
use crate::postgres::{Database, Mode, overview};
use crate::runtime::{Job, Mailbox, Pause, Receive};
use crate::time::Clock;

const IDLE: Duration = Duration::from_millis(250);
/// For this long after it has found a task's worth waiting, the reader does not wait for the beat.
const HURRY_FOR: Duration = Duration::from_millis(100);

/// What each membership's reader is given.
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
    pub share: Share,
    /// The topic's.
    pub incarnation: i64,
    /// For librdkafka to call.
    pub own_mailbox: Mailbox<RecordsArrived>,
}

/// Where Postgres had a partition, and when the reader learned that.
#[derive(Clone, Copy)]
struct Confirmed {
    position: Position,
    at: Instant,
}

/// By partition. Each that is placed has one.
type Positions = HashMap<i32, Confirmed>;

#[derive(Default)]
pub(super) struct State {
    reading: Option<Reading>,
    positions: Positions,
    last_backlog: Option<Instant>,
}

impl Receive<RecordsArrived> for Reader {}

impl Reader {
    fn open(&self) -> Reading {
        let mailbox = self.own_mailbox.clone();
        Reading::open(self.share.clone(), move || _ = mailbox.tell(RecordsArrived))
    }

    fn position_in(&self, ledger: &Ledger, partition: i32) -> Option<Position> {
        let topic = ledger.topic.as_ref()?;
        let position = topic.positions.get(partition as usize)?;
        (topic.incarnation == self.incarnation).then_some(*position)
    }

    /// Gives up the positions that were moved from outside. On an idle partition, no enqueue would notice.
    fn drop_outdated(&self, reading: &mut Reading, positions: &mut Positions) {
        let Some(seen) = self.handles.observations.latest() else {
            return;
        };
        let place = |position: Position| (position.incarnation, position.next.offset);
        let is_outdated = |&partition: &i32, confirmed: &mut Confirmed| {
            let observed = self.position_in(&seen.ledger, partition);
            seen.taken > confirmed.at && observed.map(place) != Some(place(confirmed.position))
        };
        for (partition, _) in positions.extract_if(is_outdated) {
            reading.unplace(partition);
        }
    }

    /// Takes each partition that needs it to where Postgres has it, as far as that can be done yet.
    async fn seek(&self, reading: &mut Reading, positions: &mut Positions) -> anyhow::Result<()> {
        let mut unplaced = reading.unplaced();
        unplaced.retain(|&(_, due)| due <= Instant::now());
        if unplaced.is_empty() {
            return Ok(());
        }
        let tx = self.handles.database.begin(Mode::OneCall).await?;
        let ledger = overview::ledger(&tx).await?;
        tx.commit().await?;
        let at = Instant::now();
        for (partition, _) in unplaced {
            match self.position_in(&ledger, partition) {
                Some(position) => {
                    positions.insert(partition, Confirmed { position, at });
                    reading.seek(partition, position.next);
                }
                None => reading.unplace(partition),
            }
        }
        Ok(())
    }

    /// A partition whose position did not move, or may not have, needs another seek.
    async fn enqueue(
        &self,
        stretches: Vec<Stretch>,
        reading: &mut Reading,
        positions: &mut Positions,
    ) -> anyhow::Result<()> {
        let _timer = self.handles.metrics.duration.start_timer();
        let summarise = |stretch: &Stretch| (stretch.partition, stretch.to, stretch.records.len());
        let sent: Vec<(i32, Mark, usize)> = stretches.iter().map(summarise).collect();
        let to_advance = |stretch: Stretch| advance(positions[&stretch.partition].position, stretch);
        let request = QueueRecords(stretches.into_iter().map(to_advance).collect());
        let outcome = async { anyhow::Ok(self.handles.enqueuer.ask(request).await??) }.await;

        for (nth, (partition, to, records)) in sent.into_iter().enumerate() {
            let has_moved = outcome.as_ref().is_ok_and(|moved| moved[nth]);
            match positions.get_mut(&partition) {
                Some(confirmed) if has_moved => {
                    confirmed.position.next = to;
                    confirmed.at = Instant::now();
                    self.handles.metrics.records_queued.inc_by(records as u64);
                }
                _ => reading.unplace(partition),
            }
        }
        outcome.map(drop)
    }
}

/// `known` is a position in the same log.
fn advance(known: Position, stretch: Stretch) -> Advance {
    let Position { incarnation, .. } = known;
    let Stretch {
        partition,
        from,
        to,
        mut records,
        ..
    } = stretch;
    for record in &mut records {
        record.is_history = record.offset < known.history_end;
    }
    let source = Source::Kafka { incarnation, partition };
    Advance {
        incarnation,
        partition,
        from,
        to,
        records: (!records.is_empty()).then(|| NewTask::from(&Batch { source, records })),
    }
}

/// Whether they would fill a task together.
fn is_backlog(stretches: &[Stretch]) -> bool {
    let records = stretches.iter().map(|stretch| stretch.records.len()).sum();
    Batch::is_full(records, stretches.iter().map(|stretch| stretch.bytes).sum())
}

impl Job for Reader {
    const NAME: &str = "reader";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let reading = state.reading.get_or_insert_with(|| self.open());
        self.drop_outdated(reading, &mut state.positions);
        // Even with a full queue: until its seek, a partition is fetched without a limit and thrown away.
        self.seek(reading, &mut state.positions).await?;
        if self.handles.observations.queue_is_full() {
            return Ok(Pause::exactly(IDLE));
        }

        let (stretches, has_more) = reading.take();
        if stretches.is_empty() && !has_more {
            let seeks_due = reading.unplaced().into_iter().map(|(_, due)| due - Instant::now());
            return Ok(Pause::up_to(seeks_due.fold(IDLE, Duration::min)));
        }
        if is_backlog(&stretches) {
            state.last_backlog = Some(Instant::now());
        }
        if !stretches.is_empty() {
            self.enqueue(stretches, reading, &mut state.positions).await?;
        }
        if has_more || state.last_backlog.is_some_and(|last| last.elapsed() < HURRY_FOR) {
            return Ok(Pause::NONE);
        }
        Ok(Pause::exactly(Phase::QUEUE.due_in(self.handles.clock.now())))
    }
}
