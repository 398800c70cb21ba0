//! The only user of rdkafka.

mod client;
mod group;
mod local;
mod partition;
mod topic;

use std::collections::BTreeMap;

pub use client::{check_client, check_property};
pub use group::{Assignment, Member};
pub use local::LocalBroker;
pub use partition::Partition;
use serde::Deserialize;
pub use topic::{Shape, Topic};

/// Where to read a topic from when Postgres has no position for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Retention,
    Earliest,
}

/// `[kafka]`, checked. Its properties may hold passwords, so it has no `Debug`.
#[derive(Clone)]
pub struct Settings {
    pub brokers: String,
    pub topic: String,
    pub group_prefix: String,
    pub start: Start,
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("Kafka: {0}")]
pub struct Error(String);

impl From<rdkafka::error::KafkaError> for Error {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;
