//! Looks at what a partition's leader has at a mark.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};

use super::admin::TIMEOUT;
use super::error::{Error, Result};
use super::inbox::Inbox;
use super::marks::seek;
use crate::event::Mark;
use crate::time::Time;

const BETWEEN_SEEKS: Duration = Duration::from_millis(2);

/// What is at a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peek {
    /// With its timestamp, if it has one.
    Record(Option<Time>),
    End,
    /// The log does not lead to the mark: it has other records before it, or starts later.
    Gone,
}

/// Takes at most one mark for each partition. Blocks.
pub(super) fn peek(client: &Arc<BaseConsumer<Inbox>>, topic: &str, marks: &[(i32, Mark)]) -> Result<Vec<Peek>> {
    let mut partitions = TopicPartitionList::new();
    for &(partition, mark) in marks {
        partitions.add_partition_offset(topic, partition, Offset::Offset(mark.offset))?;
    }
    client.assign(&partitions)?;
    let peeks = peek_assigned(client, topic, marks);
    client.unassign()?;
    peeks
}

fn peek_assigned(client: &Arc<BaseConsumer<Inbox>>, topic: &str, marks: &[(i32, Mark)]) -> Result<Vec<Peek>> {
    let mut queues = Vec::new();
    let deadline = Instant::now() + TIMEOUT;
    for &(partition, mark) in marks {
        let queue = client.split_partition_queue(topic, partition);
        queues.push((partition, queue.ok_or_else(|| no_answer(partition))?));
        // Only a seek has its mark checked. An assignment does not.
        while !seek(client, topic, partition, mark)? {
            if Instant::now() > deadline {
                return Err(no_answer(partition));
            }
            std::thread::sleep(BETWEEN_SEEKS);
        }
    }
    let first_event = |(partition, queue): &(i32, PartitionQueue<Inbox>)| match queue.poll(TIMEOUT) {
        Some(Ok(message)) => Ok(Peek::Record(message.timestamp().to_millis().map(Time::from_millis))),
        Some(Err(KafkaError::PartitionEOF(_))) => Ok(Peek::End),
        Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) => Ok(Peek::Gone),
        Some(Err(error)) => Err(error.into()),
        None => Err(no_answer(*partition)),
    };
    queues.iter().map(first_event).collect()
}

fn no_answer(partition: i32) -> Error {
    Error(format!("the leader of partition {partition} did not answer in time"))
}
