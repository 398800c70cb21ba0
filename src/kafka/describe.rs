//! A topic's id, which rdkafka's own metadata lacks.

use std::ffi::{CStr, CString};
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::error::{Error, Result};
use super::inbox::Inbox;

pub(super) struct Description {
    /// Empty before Kafka 2.8.
    pub id: String,
    pub partitions: usize,
}

/// Asks one broker, and blocks.
pub(super) fn describe(
    client: &BaseConsumer<Inbox>,
    topic: &str,
    broker: i32,
    timeout: Duration,
) -> Result<Description> {
    let name = CString::new(topic).map_err(|error| Error(error.to_string()))?;
    let client = client.client().native_ptr();
    let millis = timeout.as_millis() as i32;
    // SAFETY: `client` and `name` outlive the block. Each object made here is destroyed once,
    // after its last use, and librdkafka copies the names and the options into the request.
    let description = unsafe {
        let names = c::rd_kafka_TopicCollection_of_topic_names(&mut name.as_ptr(), 1);
        let options = c::rd_kafka_AdminOptions_new(client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        let mut error = [0; 128];
        c::rd_kafka_AdminOptions_set_request_timeout(options, millis, error.as_mut_ptr(), error.len());
        c::rd_kafka_AdminOptions_set_broker(options, broker, error.as_mut_ptr(), error.len());
        let queue = c::rd_kafka_queue_new(client);
        c::rd_kafka_DescribeTopics(client, names, options, queue);
        let event = c::rd_kafka_queue_poll(queue, 2 * millis);
        let description = read_description(event);
        c::rd_kafka_event_destroy(event);
        c::rd_kafka_queue_destroy(queue);
        c::rd_kafka_AdminOptions_destroy(options);
        c::rd_kafka_TopicCollection_destroy(names);
        description
    };
    description.map_err(|cause| Error(format!("topic {topic}: {cause}")))
}

/// # Safety
/// `event` is null, or a live result of `rd_kafka_DescribeTopics`.
unsafe fn read_description(event: *mut c::rd_kafka_event_t) -> std::result::Result<Description, String> {
    if event.is_null() {
        return Err("no answer in time".to_owned());
    }
    // SAFETY: every pointer comes from the event, which owns it, and is checked where it may be null.
    unsafe {
        let text = |pointer| CStr::from_ptr(pointer).to_string_lossy().into_owned();
        if c::rd_kafka_event_error(event) != c::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR {
            return Err(text(c::rd_kafka_event_error_string(event)));
        }
        let mut topic_count = 0;
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        let topics = c::rd_kafka_DescribeTopics_result_topics(result, &mut topic_count);
        if topic_count == 0 {
            return Err("the broker did not describe it".to_owned());
        }
        let error = c::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(text(c::rd_kafka_error_string(error)));
        }
        let mut partitions = 0;
        c::rd_kafka_TopicDescription_partitions(*topics, &mut partitions);
        if partitions == 0 {
            return Err("it has no partitions yet".to_owned());
        }
        let id = text(c::rd_kafka_Uuid_base64str(c::rd_kafka_TopicDescription_topic_id(
            *topics,
        )));
        // An id of all zeros stands for none.
        let is_zero = id.bytes().all(|digit| digit == b'A');
        let id = if is_zero { String::new() } else { id };
        Ok(Description { id, partitions })
    }
}
