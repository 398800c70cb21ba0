//! Reads one assigned partition, without ever blocking for records.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::group::{Assignment, Assignments};
use super::{Error, Result};
use crate::event::{Batch, Record};
use crate::time::Time;

/// A new assignment takes a seek within moments. One that refuses for this long has stopped for
/// good, as after an offset that was out of range, even if that error was never taken.
const STOPPED_AFTER: Duration = Duration::from_secs(2);

pub struct Partition {
    assignment: Assignment,
    queue: Option<PartitionQueue<Assignments>>,
    /// The offset after all that has been taken.
    next: i64,
    /// The end was reached since `next` was last checked against the consumer's position.
    reached_end: bool,
    refusing_since: Option<Instant>,
}

impl Partition {
    pub(super) fn new(assignment: Assignment, on_records: impl Fn() + Send + Sync + 'static) -> Self {
        let mut queue = assignment
            .consumer
            .split_partition_queue(&assignment.topic, assignment.partition);
        if let Some(queue) = &mut queue {
            queue.set_nonempty_callback(on_records);
        }
        Self {
            assignment,
            queue,
            next: 0,
            reached_end: false,
            refusing_since: None,
        }
    }

    pub fn next_offset(&self) -> i64 {
        self.next
    }

    /// Drops what was prefetched. Returns false if the partition is not ready for it yet.
    pub fn seek(&mut self, offset: i64) -> Result<bool> {
        let Assignment {
            consumer,
            topic,
            partition,
            ..
        } = &self.assignment;
        if !self.assignment.is_current() {
            return Ok(false);
        }
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition_offset(topic, *partition, Offset::Offset(offset))?;
        let sought = consumer.seek_partitions(wanted, Duration::from_secs(2))?;
        (self.next, self.reached_end) = (offset, false);
        match sought.elements().iter().try_for_each(|element| element.error()) {
            Err(error) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::State) => {
                let stopped = self.refusing_since.get_or_insert_with(Instant::now).elapsed() > STOPPED_AFTER;
                consumer.context().stuck.fetch_or(stopped, Ordering::Relaxed);
                Ok(false)
            }
            outcome => {
                self.refusing_since = None;
                Ok(outcome.map(|()| true)?)
            }
        }
    }

    /// The records that have arrived, up to a full batch. After an error, seek again.
    pub fn take(&mut self) -> Result<Vec<Record>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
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
                Some(Ok(message)) if message.offset() < self.next => {}
                Some(Ok(message)) => {
                    let record = Record {
                        offset: message.offset(),
                        time: message.timestamp().to_millis().map(Time::from_millis),
                        key: message.key().map(Bytes::copy_from_slice),
                        value: message.payload().map(Bytes::copy_from_slice),
                    };
                    (self.next, bytes) = (record.offset + 1, bytes + record.size());
                    records.push(record);
                }
                Some(Err(KafkaError::PartitionEOF(_))) => self.reached_end = true,
                Some(Err(error)) => {
                    let stopped = error.rdkafka_error_code() == Some(RDKafkaErrorCode::AutoOffsetReset);
                    self.assignment
                        .consumer
                        .context()
                        .stuck
                        .fetch_or(stopped, Ordering::Relaxed);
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
        let Assignment {
            consumer,
            topic,
            partition,
            ..
        } = &self.assignment;
        if let Some(Offset::Offset(position)) = consumer
            .position()?
            .find_partition(topic, *partition)
            .map(|element| element.offset())
        {
            self.next = self.next.max(position);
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
        offsets.add_partition_offset(topic, *partition, Offset::Offset(self.next))?;
        Ok(consumer.commit(&offsets, CommitMode::Async)?)
    }
}
