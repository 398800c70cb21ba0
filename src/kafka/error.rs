//! Whatever goes wrong with Kafka is tried again, so there is one kind of error.

#[derive(Clone, Debug, thiserror::Error)]
#[error("Kafka: {0}")]
pub struct Error(pub(super) String);

impl From<rdkafka::error::KafkaError> for Error {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;
