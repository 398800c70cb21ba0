//! Membership of the consumer group, which decides which pod reads which partition.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{self, Inbox};
use super::{Error, Partition, Result, Settings};

/// A pod in the group. It and its partitions must be used on one thread: then a partition cannot
/// be revoked between checking that it is assigned and taking its records.
pub struct Member {
    consumer: Arc<BaseConsumer<Assignments>>,
    topic: String,
}

/// One spell of holding a partition.
#[derive(Clone)]
pub struct Assignment {
    pub(super) consumer: Arc<BaseConsumer<Assignments>>,
    pub(super) topic: String,
    pub partition: i32,
    serial: u64,
}

impl Assignment {
    pub fn is_current(&self) -> bool {
        self.consumer.context().held.lock().get(&self.partition) == Some(&self.serial)
    }

    pub fn open(&self, on_records: impl Fn() + Send + Sync + 'static) -> Partition {
        Partition::new(self.clone(), on_records)
    }
}

#[derive(Default)]
pub struct Assignments {
    inbox: Inbox,
    held: Mutex<BTreeMap<i32, u64>>,
    /// A partition has stopped in a way that only a new assignment mends.
    pub(super) stuck: AtomicBool,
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
        self.inbox.hear();
    }

    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        self.inbox.hear();
        let numbers: Vec<_> = partitions
            .elements()
            .iter()
            .map(|element| element.partition())
            .collect();
        let outcome = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            self.held
                .lock()
                .extend(numbers.iter().map(|&partition| (partition, fastrand::u64(..))));
            // Each reader then seeks to its position in Postgres. The group's offsets are never used.
            partitions
                .set_all_offsets(Offset::Beginning)
                .and_then(|()| consumer.incremental_assign(partitions))
        } else {
            self.held.lock().retain(|partition, _| !numbers.contains(partition));
            consumer.incremental_unassign(partitions)
        };
        self.stuck.fetch_or(outcome.is_err(), Ordering::Relaxed);
    }
}

impl Member {
    pub fn join(settings: &Settings, replica_id: &str, on_news: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let mut config = client::config(settings);
        config.set("group.id", format!("{}-{replica_id}", settings.group_prefix));
        let mut consumer: BaseConsumer<_> = config.create_with_context(Assignments::default())?;
        consumer.set_nonempty_callback(on_news);
        consumer.subscribe(&[&settings.topic])?;
        Ok(Self {
            consumer: Arc::new(consumer),
            topic: settings.topic.clone(),
        })
    }

    /// Serves rebalances. After an error, leave and join again.
    pub fn poll(&self) -> Result<()> {
        // Records get here only before their reader has sought its position, so none is missed.
        for error in self.consumer.context().inbox.drain(&self.consumer) {
            match error {
                KafkaError::MessageConsumptionFatal(_) => return Err(error.into()),
                KafkaError::MessageConsumption(
                    code @ (RDKafkaErrorCode::GroupAuthorizationFailed
                    | RDKafkaErrorCode::InvalidSessionTimeout
                    | RDKafkaErrorCode::InconsistentGroupProtocol),
                ) => return Err(Error(format!("cannot join the consumer group: {code}"))),
                _ => {}
            }
        }
        if self.consumer.context().stuck.load(Ordering::Relaxed) {
            return Err(Error(
                "a partition stopped at an offset that it no longer has".to_owned(),
            ));
        }
        Ok(())
    }

    pub fn assignments(&self) -> Vec<Assignment> {
        let assignment = |(&partition, &serial)| Assignment {
            consumer: self.consumer.clone(),
            topic: self.topic.clone(),
            partition,
            serial,
        };
        self.consumer.context().held.lock().iter().map(assignment).collect()
    }

    /// Leaves on a thread of its own, since that can block for long while the broker is away.
    pub fn leave(self) -> JoinHandle<()> {
        self.consumer.context().held.lock().clear();
        let mut consumer = self.consumer;
        std::thread::spawn(move || {
            // The last owner closes the consumer, and that must not be a reader.
            while let Err(shared) = Arc::try_unwrap(consumer) {
                consumer = shared;
                std::thread::sleep(Duration::from_millis(10));
            }
        })
    }
}
