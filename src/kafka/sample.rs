//! A topic's last records, for the commands that look at it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::error::{Error, Result};
use super::inbox::Inbox;
use super::message::Message;
use super::properties::client_config;
use super::settings::Settings;
use super::token::keep_signed_in;
use super::topic::{TopicClient, Watermarks};
use crate::event::Record;
use crate::time::Time;

const MAX_SILENCE: Duration = Duration::from_secs(20);
/// The first request may fail only because a token or a connection is not there yet.
const TRIES: usize = 3;

/// Each with its partition, oldest first. It joins no group and commits nothing. Blocks.
pub fn last_records(settings: &Settings, count: usize) -> Result<Vec<(i32, Record)>> {
    let topic = TopicClient::new(settings)?;
    let watermarks = (1..TRIES).fold(topic.watermarks(), |last, _| last.or_else(|_| topic.watermarks()))?;

    let mut config = client_config(settings);
    // librdkafka fetches nothing without a group.
    config.set("group.id", format!("{}-sample", settings.group_prefix));
    let client = Arc::new(config.create_with_context(Inbox::default())?);
    keep_signed_in(settings, &client);

    // Compaction and transactions leave offsets that have no record.
    let limits = || watermarks.firsts.iter().zip(&watermarks.ends);
    let longest = limits().map(|(first, end)| end.offset - first).max().unwrap_or(0);
    let mut span = i64::try_from(count).unwrap_or(i64::MAX);
    loop {
        let records = read(&client, &settings.topic, &watermarks, span, count)?;
        if records.len() == count || span >= longest {
            return Ok(records);
        }
        span = span.saturating_mul(4);
    }
}

/// The latest `count` of the records within `span` offsets of their partition's end.
fn read(
    client: &BaseConsumer<Inbox>,
    topic: &str,
    watermarks: &Watermarks,
    span: i64,
    count: usize,
) -> Result<Vec<(i32, Record)>> {
    let mut assignment = TopicPartitionList::new();
    let mut unfinished = BTreeSet::new();
    for (partition, (&first, end)) in (0..).zip(watermarks.firsts.iter().zip(&watermarks.ends)) {
        if first < end.offset {
            assignment.add_partition_offset(topic, partition, Offset::Offset(first.max(end.offset - span)))?;
            unfinished.insert(partition);
        }
    }
    client.assign(&assignment)?;

    // By a time that never falls within a partition, so that what is kept of each is its end.
    let mut latest = BTreeMap::<(Option<Time>, i64, i32), Record>::new();
    let mut times = vec![None; watermarks.ends.len()];
    let mut last_heard = Instant::now();
    while !unfinished.is_empty() {
        match client.poll(Duration::from_millis(100)) {
            Some(Ok(message)) => {
                let partition = message.partition();
                let record = copy(&message);
                if record.offset >= watermarks.ends[partition as usize].offset {
                    unfinished.remove(&partition);
                    continue;
                }
                let time = &mut times[partition as usize];
                *time = record.time.max(*time);
                latest.insert((*time, record.offset, partition), record);
                if latest.len() > count {
                    latest.pop_first();
                }
                last_heard = Instant::now();
            }
            Some(Err(KafkaError::PartitionEOF(partition))) => _ = unfinished.remove(&partition),
            _ if last_heard.elapsed() > MAX_SILENCE => {
                let cause = client.context().take_last_error();
                return Err(Error(
                    cause.unwrap_or_else(|| "the records did not come in time".to_owned()),
                ));
            }
            _ => {}
        }
    }
    client.unassign()?;
    Ok(latest
        .into_iter()
        .map(|((.., partition), record)| (partition, record))
        .collect())
}

fn copy(message: &BorrowedMessage) -> Record {
    // SAFETY: the message outlives this function, and is not destroyed here.
    let lent = ManuallyDrop::new(unsafe { Message::own(message.ptr()) });
    lent.as_ref().map(Message::copy_record).unwrap_or_default()
}
