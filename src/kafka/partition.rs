//! Reads one assigned partition, without ever blocking for records.

use std::time::{Duration, Instant};

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::assignment::{Assignment, Assignments};
use super::error::{Error, Result};
use super::marks::{mark_after, mark_in, seek};
use super::record::copy_record;
use crate::event::{Batch, Mark, Record};

/// A new assignment takes a seek within moments. One that refuses for this long has stopped for
/// good, as after an offset that was out of range, even if that error was never taken.
const STOPPED_AFTER: Duration = Duration::from_secs(2);

const STOPPED: &str = "a partition stopped at a position that its leader does not have";

pub struct Partition {
    assignment: Assignment,
    queue: Option<PartitionQueue<Assignments>>,
    /// The mark after all that has been taken.
    next: Mark,
    /// The end was reached since `next` was last checked against the consumer's position.
    reached_end: bool,
    refusing_since: Option<Instant>,
}

impl Partition {
    /// `on_records` is called, on any thread, when `take` has something to give.
    pub fn open(assignment: Assignment, on_records: impl Fn() + Send + Sync + 'static) -> Self {
        let mut queue = assignment
            .consumer
            .split_partition_queue(&assignment.topic, assignment.partition);
        if let Some(queue) = &mut queue {
            queue.set_nonempty_callback(on_records);
        }
        Self {
            assignment,
            queue,
            next: Mark::default(),
            reached_end: false,
            refusing_since: None,
        }
    }

    pub fn next_mark(&self) -> Mark {
        self.next
    }

    /// Drops what was prefetched. Returns false if the partition is not ready for it yet.
    pub fn seek(&mut self, to: Mark) -> Result<bool> {
        let Assignment {
            consumer,
            topic,
            partition,
            ..
        } = &self.assignment;
        if !self.assignment.is_current() {
            return Ok(false);
        }
        self.next = to;
        self.reached_end = false;
        let sought = seek(consumer, topic, *partition, to)?;
        if sought {
            self.refusing_since = None;
        } else if self.refusing_since.get_or_insert_with(Instant::now).elapsed() > STOPPED_AFTER {
            consumer.context().mark_stuck(STOPPED);
        }
        Ok(sought)
    }

    /// The records that have arrived, up to a full batch. After an error, seek again.
    pub fn take(&mut self) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        let mut bytes = 0;
        let queue = self
            .queue
            .as_ref()
            .ok_or_else(|| Error("the partition has no queue".to_owned()))?;
        if !self.assignment.is_current() {
            return Ok(records);
        }
        while !Batch::is_full(records.len(), bytes) {
            match queue.poll(Duration::ZERO) {
                None => break,
                Some(Ok(message)) if message.offset() < self.next.offset => {}
                Some(Ok(message)) => {
                    let record = copy_record(&message);
                    self.next = mark_after(&message);
                    bytes += record.size();
                    records.push(record);
                }
                Some(Err(KafkaError::PartitionEOF(_))) => self.reached_end = true,
                Some(Err(error)) => {
                    if error.rdkafka_error_code() == Some(RDKafkaErrorCode::AutoOffsetReset) {
                        self.assignment.consumer.context().mark_stuck(STOPPED);
                    }
                    return Err(error.into());
                }
            }
        }
        if records.is_empty() && std::mem::take(&mut self.reached_end) {
            self.pass_markers()?;
        }
        Ok(records)
    }

    /// Transaction markers and aborted records take offsets but are never delivered. The
    /// consumer's position counts them; it can be trusted once the end was reached after a seek.
    fn pass_markers(&mut self) -> Result<()> {
        let positions = self.assignment.consumer.position()?;
        if let Some(position) = mark_in(&positions, self.assignment.partition)
            && position.offset > self.next.offset
        {
            self.next = position;
        }
        Ok(())
    }

    /// Tells the group how far the partition has been read. Only lag tools look at that.
    pub fn report(&self) -> Result<()> {
        let Assignment {
            consumer,
            topic,
            partition,
            ..
        } = &self.assignment;
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, *partition, Offset::Offset(self.next.offset))?;
        Ok(consumer.commit(&offsets, CommitMode::Async)?)
    }
}
