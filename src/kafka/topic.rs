//! Questions about the topic, on a client of their own: on the consuming one they wait behind fetches.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::describe::{Description, describe};
use super::error::{Error, Result};
use super::inbox::Inbox;
use super::properties::client_config;
use super::settings::Settings;
use crate::time::Time;

/// For each request.
const TIMEOUT: Duration = Duration::from_secs(3);

/// All its methods block.
pub struct TopicClient {
    client: BaseConsumer<Inbox>,
    name: String,
    /// The broker that last described the topic. By default librdkafka would wait for the controller.
    last_broker: Mutex<Option<i32>>,
}

/// Where each of the topic's partitions starts and ends right now.
pub struct Watermarks {
    /// Changes when the topic is deleted and made again. Empty before Kafka 2.8.
    pub topic_id: String,
    pub firsts: Vec<i64>,
    /// High watermarks, which count the records behind an open transaction too.
    pub ends: Vec<i64>,
}

impl TopicClient {
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut config = client_config(settings);
        config.set("isolation.level", "read_uncommitted");
        Ok(Self {
            client: config.create_with_context(Inbox::default())?,
            name: settings.topic.clone(),
            last_broker: Mutex::default(),
        })
    }

    pub fn watermarks(&self) -> Result<Watermarks> {
        self.explained(self.ask_watermarks())
    }

    fn ask_watermarks(&self) -> Result<Watermarks> {
        let Description { id, partitions } = self.describe()?;
        let firsts = self.limits(partitions, Offset::Beginning)?;
        let ends = self.limits(partitions, Offset::End)?;
        // Offsets are asked for by name, and a new topic's would pass for the old one's.
        if self.describe()?.id != id {
            let fault = format!("topic {} was made anew while it was being probed", self.name);
            return Err(Error(fault));
        }
        Ok(Watermarks {
            topic_id: id,
            firsts,
            ends,
        })
    }

    /// Each partition's first offset at or after `time`, but not past its place in `ends`.
    pub fn offsets_at(&self, time: Time, ends: &[i64]) -> Result<Vec<i64>> {
        let found = self.explained(self.offsets(ends.len(), Offset::Offset(time.millis().max(0))))?;
        let start = |(found, &end): (Option<i64>, &i64)| found.map_or(end, |found| found.min(end));
        Ok(found.into_iter().zip(ends).map(start).collect())
    }

    /// Replaces an error by the cause behind it, if the client has heard of one.
    fn explained<T>(&self, outcome: Result<T>) -> Result<T> {
        let inbox = self.client.context();
        inbox.drain(&self.client);
        let cause = inbox.take_last_error();
        outcome.map_err(|error| cause.map_or(error, Error))
    }

    /// Each partition's beginning, or its end.
    fn limits(&self, partitions: usize, wanted: Offset) -> Result<Vec<i64>> {
        let offsets = self.offsets(partitions, wanted)?.into_iter().enumerate();
        offsets
            .map(|(partition, offset)| offset.ok_or_else(|| no_offset(partition)))
            .collect()
    }

    /// `None` for a partition that has no record as late as a wanted time.
    fn offsets(&self, partitions: usize, wanted: Offset) -> Result<Vec<Option<i64>>> {
        let mut question = TopicPartitionList::new();
        for partition in 0..partitions {
            question.add_partition_offset(&self.name, partition as i32, wanted)?;
        }
        let answer = self.client.offsets_for_times(question, TIMEOUT)?;
        let offset = |partition: usize| {
            let element = answer.find_partition(&self.name, partition as i32);
            let element = element.ok_or(KafkaError::OffsetFetch(RDKafkaErrorCode::UnknownPartition))?;
            element.error()?;
            match element.offset() {
                Offset::Offset(offset) => Ok(Some(offset)),
                Offset::End => Ok(None),
                _ => Err(no_offset(partition)),
            }
        };
        (0..partitions).map(offset).collect()
    }

    /// After a failure, the next try asks a broker chosen at random.
    fn describe(&self) -> Result<Description> {
        let mut last_broker = self.last_broker.lock();
        let broker = match last_broker.take() {
            Some(broker) => broker,
            None => {
                let metadata = self.client.fetch_metadata(Some(&self.name), TIMEOUT)?;
                fastrand::choice(metadata.brokers()).map_or(0, |broker| broker.id())
            }
        };
        let description = describe(&self.client, &self.name, broker, TIMEOUT)?;
        *last_broker = Some(broker);
        Ok(description)
    }
}

fn no_offset(partition: usize) -> Error {
    Error(format!("partition {partition} did not give its offsets"))
}
