//! Moves one partition's records into the queue, unread, so that nothing in them can hold it up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::enqueuer::Enqueue;
use super::supervisor::{Job, Pause};
use super::{Enqueuer, Link, Shared};
use crate::event::{Batch, Source};
use crate::kafka::{Assignment, Partition};
use crate::postgres::Mode;
use crate::postgres::ledger::{self, Ledger};
use crate::postgres::queue::{Advance, Packed};

const IDLE: Pause = Pause::up_to(Duration::from_millis(250));
const REPORT_EVERY: Duration = Duration::from_secs(1);

/// Where Postgres said that the partition stood, and when.
struct Position {
    offset: i64,
    confirmed: Instant,
}

pub struct Reader {
    shared: Arc<Shared>,
    enqueuer: Link<Enqueuer>,
    partition: Partition,
    number: i32,
    incarnation: i64,
    /// `None` after anything went wrong: the reader then starts again from what Postgres has.
    position: Option<Position>,
    reported: (i64, Instant),
}

impl Reader {
    pub fn new(
        shared: Arc<Shared>,
        enqueuer: Link<Enqueuer>,
        assignment: &Assignment,
        incarnation: i64,
        bell: Arc<Notify>,
    ) -> Self {
        let partition = assignment.open(move || bell.notify_one());
        Self {
            shared,
            enqueuer,
            partition,
            number: assignment.partition,
            incarnation,
            position: None,
            reported: (-1, Instant::now()),
        }
    }

    fn offset_in(&self, ledger: &Ledger) -> Option<i64> {
        let topic = ledger
            .topic
            .as_ref()
            .filter(|topic| topic.incarnation == self.incarnation)?;
        topic.positions.get(usize::try_from(self.number).ok()?).copied()
    }

    /// Whether the position was moved from outside. On an idle partition, no enqueue would notice.
    fn is_outdated(&self, position: &Position) -> bool {
        let status = self.shared.status.borrow();
        status.as_ref().is_some_and(|status| {
            status.taken > position.confirmed && self.offset_in(&status.ledger) != Some(position.offset)
        })
    }

    async fn seek(&mut self) -> anyhow::Result<Pause> {
        let tx = self.shared.database.begin(Mode::Lazy).await?;
        let ledger = ledger::read(&tx, self.shared.config.topic()).await?;
        tx.commit().await?;
        match self.offset_in(&ledger) {
            Some(offset) if self.partition.seek(offset)? => {
                self.position = Some(Position {
                    offset,
                    confirmed: Instant::now(),
                });
                Ok(Pause::NONE)
            }
            _ => Ok(Pause {
                at_least: Duration::from_millis(20),
                ..IDLE
            }),
        }
    }

    fn report(&mut self, offset: i64) {
        if self.reported.0 != offset && self.reported.1.elapsed() >= REPORT_EVERY && self.partition.report().is_ok() {
            self.reported = (offset, Instant::now());
        }
    }
}

impl Job for Reader {
    const NAME: &str = "reader";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        if self.shared.queue_is_full() {
            return Ok(Pause {
                at_least: IDLE.at_most,
                ..IDLE
            });
        }
        let Some(position) = self.position.take().filter(|position| !self.is_outdated(position)) else {
            return self.seek().await;
        };
        self.report(position.offset);

        let began = Instant::now();
        let source = Source::Kafka {
            incarnation: self.incarnation,
            partition: self.number,
        };
        let batch = Batch {
            source,
            records: self.partition.take()?,
        };
        let (records, offset) = (batch.records.len(), self.partition.next_offset());
        if offset == position.offset {
            self.position = Some(position);
            return Ok(IDLE);
        }

        let (incarnation, partition, packed) = (
            self.incarnation,
            self.number,
            (records > 0).then(|| Packed::from(&batch)),
        );
        let full = Batch::is_full(records, batch.size());
        drop(batch);
        let advance = Advance {
            incarnation,
            partition,
            from: position.offset,
            to: offset,
            records: packed,
        };
        let queued = self.enqueuer.ask(Enqueue(advance)).await?;
        if queued {
            self.position = Some(Position {
                offset,
                confirmed: Instant::now(),
            });
            self.shared
                .metrics
                .records_queued
                .with_label_values(&["kafka"])
                .inc_by(records as u64);
            self.shared
                .metrics
                .stage_duration(Self::NAME)
                .observe(began.elapsed().as_secs_f64());
        }
        let pace = if full {
            Duration::ZERO
        } else {
            self.shared.until_beat(Duration::ZERO)
        };
        Ok(Pause {
            at_least: pace,
            at_most: pace,
        })
    }
}
