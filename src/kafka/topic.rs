//! Questions about the topic, on a client of their own: on the consuming one they wait behind fetches.

use std::sync::Arc;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::admin::{TIMEOUT, cluster_id};
use super::census::census;
use super::error::{Error, Result};
use super::inbox::Inbox;
use super::marks::mark_in;
use super::peek::{Peek, peek};
use super::properties::client_config;
use super::retention::Retention;
use super::settings::Settings;
use super::token::keep_signed_in;
use crate::event::Mark;
use crate::time::Time;

/// It counts the records behind an open transaction too, and a peek fetches as little as it can.
const PROPERTIES: [(&str, &str); 4] = [
    ("isolation.level", "read_uncommitted"),
    ("queued.min.messages", "1"),
    ("max.partition.fetch.bytes", "16384"),
    ("fetch.wait.max.ms", "10"),
];

/// All its methods block.
pub struct TopicClient {
    client: Arc<BaseConsumer<Inbox>>,
    name: String,
}

/// Where each of the topic's partitions starts and ends right now.
#[derive(Clone)]
pub struct Watermarks {
    /// Empty if the brokers have none.
    pub cluster_id: String,
    /// Changes when the topic is deleted and made again. Empty before Kafka 2.8.
    pub topic_id: String,
    pub firsts: Vec<i64>,
    /// High watermarks, each with the epoch of the leader that gave it.
    pub ends: Vec<Mark>,
}

impl TopicClient {
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut config = client_config(settings);
        config.extend(PROPERTIES.map(|(name, value)| (name.to_owned(), value.to_owned())));
        // librdkafka fetches nothing without a group. This one is never joined.
        config.set("group.id", format!("{}-prober", settings.group_prefix));
        let client = Arc::new(config.create_with_context(Inbox::default())?);
        keep_signed_in(settings, &client);
        Ok(Self {
            client,
            name: settings.topic.clone(),
        })
    }

    pub fn watermarks(&self) -> Result<Watermarks> {
        self.explained(self.ask_watermarks())
    }

    fn ask_watermarks(&self) -> Result<Watermarks> {
        let client = self.client.client();
        let topic = census(client, &self.name)?;
        let firsts = self.limits(topic.leaders.len(), Offset::Beginning)?;
        let ends = self.limits(topic.leaders.len(), Offset::End)?;
        // Offsets are asked for by name, and a new topic's would pass for the old one's.
        if census(client, &self.name)?.id != topic.id {
            let fault = format!("topic {} was made anew while it was being probed", self.name);
            return Err(Error(fault));
        }
        Ok(Watermarks {
            cluster_id: cluster_id(client, TIMEOUT),
            topic_id: topic.id,
            firsts: firsts.iter().map(|first| first.offset).collect(),
            ends,
        })
    }

    /// Each partition's first offset at or after `time`, but not past its place in `ends`.
    pub fn offsets_at(&self, time: Time, ends: &[Mark]) -> Result<Vec<i64>> {
        let found = self.explained(self.offsets(ends.len(), Offset::Offset(time.millis().max(0))))?;
        let start = |(found, end): (Option<Mark>, &Mark)| found.unwrap_or(*end).offset.min(end.offset);
        Ok(found.into_iter().zip(ends).map(start).collect())
    }

    /// What is at each mark. Takes at most one for each partition.
    pub fn peek(&self, marks: &[(i32, Mark)]) -> Result<Vec<Peek>> {
        if marks.is_empty() {
            return Ok(Vec::new());
        }
        self.explained(peek(&self.client, &self.name, marks))
    }

    pub fn retention(&self) -> Result<Retention> {
        self.explained(Retention::ask(self.client.client(), &self.name))
    }

    /// Replaces an error by the cause behind it, if the client has heard of one.
    fn explained<T>(&self, outcome: Result<T>) -> Result<T> {
        let inbox = self.client.context();
        inbox.drain(&self.client);
        let cause = inbox.take_last_error();
        outcome.map_err(|error| cause.map_or(error, Error))
    }

    /// Each partition's beginning, or its end.
    fn limits(&self, partitions: usize, wanted: Offset) -> Result<Vec<Mark>> {
        let marks = (0..).zip(self.offsets(partitions, wanted)?);
        marks
            .map(|(partition, mark)| mark.ok_or_else(|| no_offset(partition)))
            .collect()
    }

    /// `None` for a partition that has no record as late as a wanted time.
    fn offsets(&self, partitions: usize, wanted: Offset) -> Result<Vec<Option<Mark>>> {
        let partitions = 0..partitions as i32;
        let mut question = TopicPartitionList::new();
        for partition in partitions.clone() {
            question.add_partition_offset(&self.name, partition, wanted)?;
        }
        let answer = self.client.offsets_for_times(question, TIMEOUT)?;
        let mark = |partition| {
            let element = answer.find_partition(&self.name, partition);
            let element = element.ok_or_else(|| no_offset(partition))?;
            element.error()?;
            match element.offset() {
                Offset::Offset(_) | Offset::End => Ok(mark_in(&answer, partition)),
                _ => Err(no_offset(partition)),
            }
        };
        partitions.map(mark).collect()
    }
}

fn no_offset(partition: i32) -> Error {
    Error(format!("partition {partition} did not give its offsets"))
}
