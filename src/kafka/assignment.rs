//! The partitions that the group has given to this pod.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::inbox::Inbox;

/// One spell of holding a partition.
#[derive(Clone)]
pub struct Assignment {
    pub(super) consumer: Arc<BaseConsumer<Assignments>>,
    pub(super) topic: String,
    pub partition: i32,
    pub(super) serial: u64,
}

impl Assignment {
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// False once the partition has been revoked, even if it has been given back since.
    pub fn is_current(&self) -> bool {
        self.consumer.context().held.lock().get(&self.partition) == Some(&self.serial)
    }
}

/// The consumer's callbacks, which keep track of rebalances.
#[derive(Default)]
pub(super) struct Assignments {
    pub inbox: Inbox,
    /// Each partition, and the serial number of its assignment.
    pub held: Mutex<BTreeMap<i32, u64>>,
    stuck: AtomicBool,
}

impl Assignments {
    /// A partition has stopped in a way that only a new assignment mends.
    pub fn mark_stuck(&self) {
        self.stuck.store(true, Ordering::Relaxed);
    }

    pub fn is_stuck(&self) -> bool {
        self.stuck.load(Ordering::Relaxed)
    }
}

impl ClientContext for Assignments {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.inbox.log(level, facility, message);
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.inbox.stats_raw(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.inbox.error(error, reason);
    }
}

impl ConsumerContext for Assignments {
    fn commit_callback(&self, _: KafkaResult<()>, _: &TopicPartitionList) {
        self.inbox.note_event();
    }

    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        self.inbox.note_event();
        let numbers: Vec<i32> = partitions
            .elements()
            .iter()
            .map(|element| element.partition())
            .collect();
        let outcome = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            let serials = numbers.iter().map(|&partition| (partition, fastrand::u64(..)));
            self.held.lock().extend(serials);
            // Each reader then seeks to its position in Postgres. The group's offsets are never used.
            let started = partitions.set_all_offsets(Offset::Beginning);
            started.and_then(|()| consumer.incremental_assign(partitions))
        } else {
            self.held.lock().retain(|partition, _| !numbers.contains(partition));
            consumer.incremental_unassign(partitions)
        };
        if outcome.is_err() {
            self.mark_stuck();
        }
    }
}
