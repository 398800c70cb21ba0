//! Membership of the consumer group, which decides which pod reads which partition.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::admin::cluster_id;
use super::assignment::{Assignments, Share};
use super::census::{brokers, census};
use super::error::{Error, Result};
use super::properties::client_config;
use super::settings::Settings;
use super::token::keep_signed_in;

/// A pod in the group. It and its [`Share`] must be used on one thread: then a partition cannot
/// be revoked between checking that it is assigned and taking its records.
pub struct Member {
    consumer: Arc<BaseConsumer<Assignments>>,
    group: String,
    topic: String,
}

impl Member {
    /// One that has not joined yet. `on_event` is called, on any thread, when `poll` has something to serve.
    pub fn new(settings: &Settings, replica_id: &str, on_event: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let mut config = client_config(settings);
        let group = format!("{}-{replica_id}", settings.group_prefix);
        config.set("group.id", &group);
        let mut consumer: BaseConsumer<_> = config.create_with_context(Assignments::default())?;
        consumer.set_nonempty_callback(on_event);
        let consumer = Arc::new(consumer);
        keep_signed_in(settings, &consumer);
        Ok(Self {
            consumer,
            group,
            topic: settings.topic.clone(),
        })
    }

    pub fn join(&self) -> Result<()> {
        Ok(self.consumer.subscribe(&[&self.topic])?)
    }

    /// Serves rebalances. `positions` are where the partitions stood lately. After an error, leave and join again.
    pub fn poll(&self, positions: Vec<i64>) -> Result<()> {
        *self.consumer.context().positions.lock() = positions;
        // Records get here only before the reader has sought their partition's position, so none is missed.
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

    /// Fails while the group refuses the pod, or a partition cannot be read. Both are tried again by themselves.
    pub fn check(&self) -> Result<()> {
        let context = self.consumer.context();
        if let Some(code) = *context.refusal.lock() {
            return Err(Error::cannot_join(&self.group, code));
        }
        match context.failures.lock().values().next() {
            Some(failure) => Err(failure.clone()),
            None => Ok(()),
        }
    }

    pub fn share(&self) -> Share {
        Share {
            consumer: self.consumer.clone(),
            group: self.group.clone(),
            topic: self.topic.clone(),
        }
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
            // The last owner closes the consumer, and that must not be the reader.
            while let Err(shared) = Arc::try_unwrap(consumer) {
                consumer = shared;
                std::thread::sleep(Duration::from_millis(10));
            }
        })
    }
}
