//! Membership of the consumer group, which decides which pod reads which partition.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::admin::cluster_id;
use super::assignment::{Assignment, Assignments};
use super::census::{brokers, census};
use super::error::{Error, Result};
use super::properties::client_config;
use super::settings::Settings;

/// A pod in the group. It and its partitions must be used on one thread: then a partition cannot
/// be revoked between checking that it is assigned and taking its records.
pub struct Member {
    consumer: Arc<BaseConsumer<Assignments>>,
    group: String,
    topic: String,
}

impl Member {
    /// `on_event` is called, on any thread, when `poll` has something to serve.
    pub fn join(settings: &Settings, replica_id: &str, on_event: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let mut config = client_config(settings);
        let group = format!("{}-{replica_id}", settings.group_prefix);
        config.set("group.id", &group);
        let mut consumer: BaseConsumer<_> = config.create_with_context(Assignments::default())?;
        consumer.set_nonempty_callback(on_event);
        consumer.subscribe(&[&settings.topic])?;
        Ok(Self {
            consumer: Arc::new(consumer),
            group,
            topic: settings.topic.clone(),
        })
    }

    /// Serves rebalances. `positions` are where the partitions stood lately. After an error, leave and join again.
    pub fn poll(&self, positions: Vec<i64>) -> Result<()> {
        *self.consumer.context().positions.lock() = positions;
        // Records get here only before their reader has sought its position, so none is missed.
        for error in self.consumer.context().inbox.drain(&self.consumer) {
            match error {
                KafkaError::MessageConsumptionFatal(_) => return Err(error.into()),
                KafkaError::MessageConsumption(
                    code @ (RDKafkaErrorCode::GroupAuthorizationFailed
                    | RDKafkaErrorCode::InvalidSessionTimeout
                    | RDKafkaErrorCode::InconsistentGroupProtocol),
                ) => *self.consumer.context().refusal.lock() = Some(code),
                _ => {}
            }
        }
        match self.consumer.context().stuck.get() {
            Some(&cause) => Err(Error(cause.to_owned())),
            None => Ok(()),
        }
    }

    /// Fails from when the group refuses the pod until it has let it in. The client keeps asking by itself.
    pub fn check_admitted(&self) -> Result<()> {
        match *self.consumer.context().refusal.lock() {
            Some(code) => Err(Error(format!("cannot join the consumer group {}: {code}", self.group))),
            None => Ok(()),
        }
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

    /// Empty until a broker has named it.
    pub fn cluster_id(&self) -> String {
        cluster_id(self.consumer.client(), Duration::ZERO)
    }

    /// Has the client hear every broker, in case the one that it believes is out of date. It does so
    /// on a thread of its own. If the client has no broker left to ask, `poll` fails.
    pub fn hear_all_brokers(&self) {
        let consumer = self.consumer.clone();
        let topic = self.topic.clone();
        std::thread::spawn(move || match brokers(consumer.client(), &topic) {
            Ok(_) => _ = census(consumer.client(), &topic),
            Err(_) => consumer.context().mark_stuck("the consumer reaches no broker"),
        });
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
