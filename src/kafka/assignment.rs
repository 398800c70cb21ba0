//! The partitions that the group has given to this pod.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::error::Error;
use super::inbox::Inbox;

/// The pod's share of the topic, as it changes with each rebalance.
#[derive(Clone)]
pub struct Share {
    pub(super) consumer: Arc<BaseConsumer<Assignments>>,
    pub(super) group: String,
    pub(super) topic: String,
}

impl Share {
    pub(super) fn context(&self) -> &Assignments {
        self.consumer.context()
    }

    /// Whether the group has dealt the partitions out since the pod joined, be it none to the pod.
    pub fn has_been_dealt(&self) -> bool {
        self.context().has_been_dealt.load(Ordering::Relaxed)
    }

    pub fn partitions(&self) -> Vec<i32> {
        self.context().held.lock().keys().copied().collect()
    }
}

/// The consumer's callbacks, which keep track of rebalances.
#[derive(Default)]
pub(super) struct Assignments {
    pub inbox: Inbox,
    /// Each partition, and the serial number of its assignment.
    pub held: Mutex<BTreeMap<i32, u64>>,
    has_been_dealt: AtomicBool,
    /// Each partition's position as the pod last saw it. The group's offsets are never used.
    pub positions: Mutex<Vec<i64>>,
    /// Why the group last refused the pod, unless it has let it in since.
    pub refusal: Mutex<Option<RDKafkaErrorCode>>,
    /// Why each partition last failed, unless it has given a record or its end since.
    pub failures: Mutex<BTreeMap<i32, Error>>,
    /// Why only a new client will do.
    pub stuck: OnceLock<&'static str>,
}

impl Assignments {
    pub fn mark_stuck(&self, cause: &'static str) {
        self.stuck.get_or_init(|| cause);
    }

    /// These only have to be in the log: the reader then seeks to the very position that Postgres has.
    fn set_offsets(&self, partitions: &TopicPartitionList) -> KafkaResult<()> {
        let positions = self.positions.lock();
        partitions.elements().iter_mut().try_for_each(|element| {
            let position = positions.get(element.partition() as usize);
            element.set_offset(Offset::Offset(position.copied().unwrap_or(0)))
        })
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
            *self.refusal.lock() = None;
            self.has_been_dealt.store(true, Ordering::Relaxed);
            let serials = numbers.iter().map(|&partition| (partition, fastrand::u64(..)));
            self.held.lock().extend(serials);
            let started = self.set_offsets(partitions);
            started.and_then(|()| consumer.incremental_assign(partitions))
        } else {
            self.held.lock().retain(|partition, _| !numbers.contains(partition));
            self.failures.lock().retain(|partition, _| !numbers.contains(partition));
            consumer.incremental_unassign(partitions)
        };
        if outcome.is_err() {
            self.mark_stuck("the consumer could not take or give up its partitions");
        }
    }
}
