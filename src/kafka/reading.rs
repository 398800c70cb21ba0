//! Reads all the partitions that the pod holds, without ever blocking for records.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode;

use super::assignment::Share;
use super::error::{Error, Result};
use super::marks::{consumed_up_to, seek};
use super::prefetch::Prefetch;
use crate::event::{Batch, Mark, Record};

/// One `take` ends after so many bytes, or so many records.
const MAX_TAKEN_BYTES: usize = 4 << 20;
const MAX_TAKEN_RECORDS: usize = 16_000;

const BETWEEN_SEEKS: Duration = Duration::from_millis(20);
const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// A new assignment takes a seek within moments. One that refuses for this long has stopped for
/// good, as after an offset that was out of range, even if that error was never taken.
const STOPPED_AFTER: Duration = Duration::from_secs(2);

const STOPPED: &str = "a partition stopped at a position that its leader does not have";

/// A part of one partition's log, and the records in it. They fit one task.
pub struct Stretch {
    pub partition: i32,
    pub from: i64,
    pub to: Mark,
    pub records: Vec<Record>,
    pub bytes: usize,
}

/// One spell of holding a partition.
struct Partition {
    serial: u64,
    /// The mark after all that has been taken. While it is `None`, records are dropped.
    next: Option<Mark>,
    /// It is not worth a seek before this.
    seek_due: Instant,
    refusing_since: Option<Instant>,
}

impl Partition {
    fn new(serial: u64) -> Self {
        Self {
            serial,
            next: None,
            seek_due: Instant::now(),
            refusing_since: None,
        }
    }

    fn put_off(&mut self, wait: Duration) {
        self.next = None;
        self.seek_due = Instant::now() + wait;
    }
}

/// A partition gives records only after a seek. It needs another once it has been revoked, or has failed.
pub struct Reading {
    share: Share,
    prefetch: Prefetch,
    partitions: BTreeMap<i32, Partition>,
}

impl Reading {
    /// `on_records` is called, on any thread, when `take` has something to give.
    pub fn open(share: Share, on_records: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            prefetch: Prefetch::new(share.consumer.clone(), Box::new(on_records)),
            partitions: BTreeMap::new(),
            share,
        }
    }

    fn follow_rebalances(&mut self) {
        let held = self.share.context().held.lock();
        self.partitions
            .retain(|number, partition| held.get(number) == Some(&partition.serial));
        for (&number, &serial) in held.iter() {
            self.partitions.entry(number).or_insert_with(|| Partition::new(serial));
        }
    }

    /// The partitions that need a seek, each with the time from which it is worth trying.
    pub fn unplaced(&mut self) -> Vec<(i32, Instant)> {
        self.follow_rebalances();
        let unplaced = self.partitions.iter().filter(|(_, partition)| partition.next.is_none());
        unplaced
            .map(|(&number, partition)| (number, partition.seek_due))
            .collect()
    }

    /// The partition gives no records until the next seek.
    pub fn unplace(&mut self, number: i32) {
        if let Some(partition) = self.partitions.get_mut(&number) {
            partition.put_off(BETWEEN_SEEKS);
        }
    }

    /// Drops what was prefetched. The partition stays unplaced if it is not ready for this yet, or fails.
    pub fn seek(&mut self, number: i32, to: Mark) {
        self.follow_rebalances();
        let Some(partition) = self.partitions.get_mut(&number) else {
            return;
        };
        match attach_at(&self.prefetch, &self.share, number, to) {
            Ok(true) => {
                partition.next = Some(to);
                partition.refusing_since = None;
            }
            Ok(false) => {
                partition.put_off(BETWEEN_SEEKS);
                if partition.refusing_since.get_or_insert_with(Instant::now).elapsed() > STOPPED_AFTER {
                    self.share.context().mark_stuck(STOPPED);
                }
            }
            Err(error) => {
                partition.put_off(AFTER_FAILURE);
                self.share.context().failures.lock().insert(number, error);
            }
        }
    }

    /// What has arrived, in the order of partitions and offsets, and whether there may be more.
    /// A partition that fails holds up no other.
    pub fn take(&mut self) -> (Vec<Stretch>, bool) {
        self.follow_rebalances();
        let mut taken = Taken::default();
        while !taken.is_full()
            && let Some(message) = self.prefetch.next()
        {
            taken.messages += 1;
            let number = message.partition();
            let Some(partition) = self.partitions.get_mut(&number) else {
                continue;
            };
            let Some(from) = partition.next else { continue };
            let (to, record) = match message.error() {
                None => (message.mark_after(), Some(message.copy_record())),
                // Transaction markers, aborted records and those that compaction has removed are never delivered.
                Some(RDKafkaErrorCode::PartitionEOF) if message.offset() > from.offset => {
                    (end_mark(&self.share, number, message.offset()), None)
                }
                Some(RDKafkaErrorCode::PartitionEOF) => (from, None),
                Some(code) => {
                    // librdkafka may go on after the records that it could not read.
                    partition.put_off(AFTER_FAILURE);
                    note_failure(&self.share, number, code);
                    continue;
                }
            };
            self.share.context().failures.lock().remove(&number);
            if to.offset > from.offset {
                partition.next = Some(to);
                taken.add(number, from, to, record);
            }
        }
        let has_more = taken.is_full();
        (taken.stretches.into_values().flatten().collect(), has_more)
    }
}

/// Returns false if the partition is not being fetched, yet or any more.
fn attach_at(prefetch: &Prefetch, share: &Share, partition: i32, at: Mark) -> Result<bool> {
    prefetch.attach(&share.topic, partition)?;
    let is_sought = seek(&share.consumer, &share.topic, partition, at)?;
    // Again, in case the end of an earlier spell has detached it meanwhile.
    prefetch.attach(&share.topic, partition)?;
    Ok(is_sought)
}

/// The consumer's own position has the epoch of a last marker. Of removed records it knows nothing.
fn end_mark(share: &Share, partition: i32, offset: i64) -> Mark {
    let consumed = consumed_up_to(&share.consumer, &share.topic, partition);
    consumed.filter(|mark| mark.offset == offset).unwrap_or(Mark {
        offset,
        leader_epoch: Mark::NO_EPOCH,
    })
}

fn note_failure(share: &Share, partition: i32, code: RDKafkaErrorCode) {
    if code == RDKafkaErrorCode::AutoOffsetReset {
        share.context().mark_stuck(STOPPED);
    }
    let failure = Error(format!("cannot read partition {partition}: {code}"));
    share.context().failures.lock().insert(partition, failure);
}

/// What one `take` has so far.
#[derive(Default)]
struct Taken {
    stretches: BTreeMap<i32, Vec<Stretch>>,
    messages: usize,
    bytes: usize,
}

impl Taken {
    fn is_full(&self) -> bool {
        self.bytes >= MAX_TAKEN_BYTES || self.messages >= MAX_TAKEN_RECORDS
    }

    fn add(&mut self, partition: i32, from: Mark, to: Mark, record: Option<Record>) {
        let stretches = self.stretches.entry(partition).or_default();
        let has_room = |last: &Stretch| !Batch::is_full(last.records.len(), last.bytes);
        if !stretches.last().is_some_and(has_room) {
            stretches.push(Stretch {
                partition,
                from: from.offset,
                to,
                records: Vec::new(),
                bytes: 0,
            });
        }
        let stretch = stretches.last_mut().expect("one was just added");
        let bytes = record.as_ref().map_or(0, Record::size);
        stretch.to = to;
        stretch.records.extend(record);
        stretch.bytes += bytes;
        self.bytes += bytes;
    }
}
