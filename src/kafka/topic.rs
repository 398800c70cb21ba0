//! Questions about the topic, on a client of their own: on the consuming one they wait behind fetches.

use std::ffi::{CStr, CString};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList, bindings as c};

use super::client::{self, Inbox};
use super::{Error, Result, Settings};
use crate::time::Time;

const PATIENCE: Duration = Duration::from_secs(3);

/// All its methods block.
pub struct Topic {
    client: BaseConsumer<Inbox>,
    name: String,
    /// The broker that last described the topic. By default librdkafka would wait for the controller.
    informant: Mutex<Option<i32>>,
}

/// The topic as it is now. Offsets are by partition.
#[derive(Clone)]
pub struct Shape {
    /// Changes when the topic is deleted and made again. Empty before Kafka 2.8.
    pub id: String,
    pub firsts: Vec<i64>,
    /// High watermarks, which count the records behind an open transaction too.
    pub ends: Vec<i64>,
}

impl Topic {
    pub fn new(settings: &Settings) -> Result<Self> {
        let mut config = client::config(settings);
        config.set("isolation.level", "read_uncommitted");
        Ok(Self {
            client: config.create_with_context(Inbox::default())?,
            name: settings.topic.clone(),
            informant: Mutex::default(),
        })
    }

    pub fn shape(&self) -> Result<Shape> {
        self.explained(self.describe().and_then(|(id, partitions)| {
            let (firsts, ends) = (
                self.offsets(partitions, Offset::Beginning)?,
                self.offsets(partitions, Offset::End)?,
            );
            // Offsets are asked for by name, and a new topic's would pass for the old one's.
            if self.describe()?.0 != id {
                return Err(Error(format!(
                    "topic {} was made anew while it was being probed",
                    self.name
                )));
            }
            Ok(Shape { id, firsts, ends })
        }))
    }

    /// Each partition's first offset at or after `time`, but not past its end in `shape`.
    pub fn offsets_at(&self, shape: &Shape, time: Time) -> Result<Vec<i64>> {
        let found = self.explained(self.offsets(shape.ends.len(), Offset::Offset(time.millis().max(0))))?;
        Ok(found
            .into_iter()
            .zip(&shape.ends)
            .map(|(found, &end)| if found < 0 { end } else { found.min(end) })
            .collect())
    }

    fn explained<T>(&self, outcome: Result<T>) -> Result<T> {
        let inbox = self.client.context();
        inbox.drain(&self.client).for_each(drop);
        let complaint = inbox.take_complaint();
        outcome.map_err(|error| complaint.map_or(error, Error))
    }

    fn offsets(&self, partitions: usize, wanted: Offset) -> Result<Vec<i64>> {
        let mut question = TopicPartitionList::new();
        for partition in 0..partitions as i32 {
            question.add_partition_offset(&self.name, partition, wanted)?;
        }
        let answer = self.client.offsets_for_times(question, PATIENCE)?;
        let offset = |partition| {
            let element = answer
                .find_partition(&self.name, partition)
                .ok_or(KafkaError::OffsetFetch(RDKafkaErrorCode::UnknownPartition))?;
            element.error()?;
            match (element.offset(), wanted) {
                (Offset::Offset(offset), _) => Ok(offset),
                (Offset::End, Offset::Offset(_)) => Ok(-1),
                _ => Err(Error(format!("partition {partition} did not give its offsets"))),
            }
        };
        (0..partitions as i32).map(offset).collect()
    }

    /// The topic's id and its number of partitions. rdkafka's own metadata lacks the id.
    fn describe(&self) -> Result<(String, usize)> {
        let mut informant = self.informant.lock();
        let broker = match informant.take() {
            Some(broker) => broker,
            None => fastrand::choice(self.client.fetch_metadata(Some(&self.name), PATIENCE)?.brokers())
                .map_or(0, |broker| broker.id()),
        };
        self.describe_on(broker).inspect(|_| *informant = Some(broker))
    }

    fn describe_on(&self, broker: i32) -> Result<(String, usize)> {
        let name = CString::new(self.name.as_str()).map_err(|error| Error(error.to_string()))?;
        let client = self.client.client().native_ptr();
        // SAFETY: `client` and `name` outlive the block. Each object made here is destroyed once,
        // after its last use, and librdkafka copies the names and the options into the request.
        unsafe {
            let names = c::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
            let options =
                c::rd_kafka_AdminOptions_new(client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
            let mut complaint = [0; 128];
            c::rd_kafka_AdminOptions_set_request_timeout(
                options,
                PATIENCE.as_millis() as i32,
                complaint.as_mut_ptr(),
                complaint.len(),
            );
            c::rd_kafka_AdminOptions_set_broker(options, broker, complaint.as_mut_ptr(), complaint.len());
            let queue = c::rd_kafka_queue_new(client);
            c::rd_kafka_DescribeTopics(client, names, options, queue);
            let event = c::rd_kafka_queue_poll(queue, 2 * PATIENCE.as_millis() as i32);
            let description = read_description(event).map_err(|cause| Error(format!("topic {}: {cause}", self.name)));
            c::rd_kafka_event_destroy(event);
            c::rd_kafka_queue_destroy(queue);
            c::rd_kafka_AdminOptions_destroy(options);
            c::rd_kafka_TopicCollection_destroy(names);
            description
        }
    }
}

/// # Safety
/// `event` is null, or a live result of `rd_kafka_DescribeTopics`.
unsafe fn read_description(event: *mut c::rd_kafka_event_t) -> std::result::Result<(String, usize), String> {
    // SAFETY: every pointer comes from the event, which owns it, and is checked where it may be null.
    unsafe {
        let text = |pointer| CStr::from_ptr(pointer).to_string_lossy().into_owned();
        if event.is_null() {
            return Err("no answer in time".to_owned());
        }
        if c::rd_kafka_event_error(event) != c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err(text(c::rd_kafka_event_error_string(event)));
        }
        let mut count = 0;
        let topics =
            c::rd_kafka_DescribeTopics_result_topics(c::rd_kafka_event_DescribeTopics_result(event), &mut count);
        if count == 0 {
            return Err("the broker did not describe it".to_owned());
        }
        let error = c::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(text(c::rd_kafka_error_string(error)));
        }
        c::rd_kafka_TopicDescription_partitions(*topics, &mut count);
        if count == 0 {
            return Err("it has no partitions yet".to_owned());
        }
        let id = text(c::rd_kafka_Uuid_base64str(c::rd_kafka_TopicDescription_topic_id(
            *topics,
        )));
        Ok((
            if id.bytes().all(|digit| digit == b'A') {
                String::new()
            } else {
                id
            },
            count,
        ))
    }
}
