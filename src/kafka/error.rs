//! Whatever goes wrong with Kafka is tried again, so there is one kind of error.

use rdkafka::error::RDKafkaErrorCode;

#[derive(Clone, Debug, thiserror::Error)]
#[error("Kafka: {0}")]
pub struct Error(pub(super) String);

impl Error {
    pub(super) fn cannot_join(group: &str, cause: RDKafkaErrorCode) -> Self {
        Self(format!("cannot join the consumer group {group}: {cause}"))
    }
}

impl From<rdkafka::error::KafkaError> for Error {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;
