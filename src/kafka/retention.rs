//! When the topic drops its records.

use std::time::Duration;

use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;

use super::admin::{Failure, Requests, TIMEOUT};
use super::census::brokers;
use super::error::{Error, Result};

/// Failures that say nothing of whether the settings can be read.
const PASSING: [RDKafkaErrorCode; 7] = [
    RDKafkaErrorCode::UnknownTopicOrPartition,
    RDKafkaErrorCode::BrokerNotAvailable,
    RDKafkaErrorCode::BrokerDestroy,
    RDKafkaErrorCode::OperationTimedOut,
    RDKafkaErrorCode::RequestTimedOut,
    RDKafkaErrorCode::BrokerTransportFailure,
    RDKafkaErrorCode::DestroyBroker,
];

/// What the topic's settings say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Retention {
    /// It drops only what a later record has replaced.
    Compacted,
    Forever,
    /// It drops records of this age, and no others.
    ByAge(Duration),
    /// It may drop records of any age.
    BySize,
    /// With the broker's reason.
    Unreadable(String),
}

impl Retention {
    /// Blocks.
    pub(super) fn ask(client: &Client<impl ClientContext>, topic: &str) -> Result<Self> {
        let requests = Requests::new(client, topic)?;
        requests.describe_settings(fastrand::choice(brokers(client, topic)?).unwrap_or_default());
        match requests.next(2 * TIMEOUT).map(|reply| reply.settings()) {
            Some(Ok(settings)) => Ok(Self::of(&settings)),
            Some(Err(Failure { code, text })) if !PASSING.contains(&code) => Ok(Self::Unreadable(text)),
            _ => Err(Error(format!("topic {topic}: its settings did not come in time"))),
        }
    }

    fn of(settings: &[(String, String)]) -> Self {
        let setting = |name: &str| settings.iter().find(|(each, _)| each == name).map(|(_, value)| value);
        // -1 stands for no limit.
        let limit = |name| setting(name)?.parse::<u64>().ok();
        let Some(policy) = setting("cleanup.policy") else {
            return Self::Unreadable("the broker names no cleanup.policy".to_owned());
        };
        if !policy.contains("delete") {
            Self::Compacted
        } else if limit("retention.bytes").is_some() {
            Self::BySize
        } else {
            limit("retention.ms").map_or(Self::Forever, |millis| Self::ByAge(Duration::from_millis(millis)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::seconds;

    #[test]
    fn limits_count_only_under_a_policy_that_deletes() {
        let of = |policy: &str, millis: &str, bytes: &str| {
            let names = ["cleanup.policy", "retention.ms", "retention.bytes"].map(String::from);
            Retention::of(&Vec::from_iter(
                names.into_iter().zip([policy, millis, bytes].map(String::from)),
            ))
        };
        assert_eq!(of("compact", "1000", "1000"), Retention::Compacted);
        assert_eq!(of("compact,delete", "1000", "-1"), Retention::ByAge(seconds(1)));
        assert_eq!(of("delete", "1000", "1000"), Retention::BySize);
        assert_eq!(of("delete", "-1", "-1"), Retention::Forever);
        assert!(matches!(Retention::of(&[]), Retention::Unreadable(_)));
    }
}
