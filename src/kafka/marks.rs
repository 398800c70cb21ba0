//! Offsets with their leader epochs, which rdkafka's own lists leave out.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList, bindings as c};

use super::error::Result;
use crate::event::Mark;

const SEEK_TIMEOUT: Duration = Duration::from_secs(2);

/// The mark after the last record or transaction marker that the consumer has passed, if there is one.
pub(super) fn consumed_up_to(
    consumer: &BaseConsumer<impl ConsumerContext>,
    topic: &str,
    partition: i32,
) -> Option<Mark> {
    let mut list = TopicPartitionList::new();
    list.add_partition(topic, partition);
    // SAFETY: the client and the list are alive. If the call fails, it leaves the list without an offset.
    unsafe { c::rd_kafka_position(consumer.client().native_ptr(), list.ptr()) };
    mark_in(&list, partition)
}

/// `None` unless the list, which is about one topic, has an offset for the partition.
pub(super) fn mark_in(list: &TopicPartitionList, partition: i32) -> Option<Mark> {
    // SAFETY: the list is alive and has `count` elements.
    unsafe {
        let mut elements = (0..list.count()).map(|nth| (*list.ptr()).elems.add(nth));
        let element = elements.find(|&element| (*element).partition == partition && (*element).offset >= 0)?;
        Some(Mark {
            offset: (*element).offset,
            leader_epoch: c::rd_kafka_topic_partition_get_leader_epoch(element),
        })
    }
}

/// Returns false if the partition is not being fetched, yet or any more.
///
/// The partition must have been assigned at an offset, and not at its beginning or its end. If a seek
/// overtakes librdkafka's question about those, it asks again half a second later, and goes there.
///
/// Before it fetches from the mark, librdkafka asks the leader whether its log has the same records
/// up to there. It does so again whenever the leader changes. If not, it gives `AutoOffsetReset` and stops.
pub(super) fn seek(
    consumer: &BaseConsumer<impl ConsumerContext>,
    topic: &str,
    partition: i32,
    to: Mark,
) -> Result<bool> {
    let mut wanted = TopicPartitionList::new();
    wanted.add_partition_offset(topic, partition, Offset::Offset(to.offset))?;
    // SAFETY: the list is alive and has one element.
    unsafe { c::rd_kafka_topic_partition_set_leader_epoch((*wanted.ptr()).elems, to.leader_epoch) };
    let sought = consumer.seek_partitions(wanted, SEEK_TIMEOUT)?;
    match sought.elements().iter().try_for_each(|element| element.error()) {
        Err(error) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::State) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}
