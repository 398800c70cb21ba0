//! Admin requests to a chosen broker, which rdkafka has no way to make, and the cluster's id.

use std::ffi::{CStr, CString, c_char};
use std::marker::PhantomData;
use std::time::Duration;

use rdkafka::bindings as c;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr;

use super::error::{Error, Result};

/// For each request.
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

/// Empty if no broker has named it within `wait`. rdkafka's own call never frees the text.
pub(super) fn cluster_id(client: &Client<impl ClientContext>, wait: Duration) -> String {
    // SAFETY: the client is alive, and the text is null or the caller's to free.
    unsafe {
        let pointer = c::rd_kafka_clusterid(client.native_ptr(), wait.as_millis() as i32);
        let id = text(pointer);
        c::rd_kafka_mem_free(client.native_ptr(), pointer.cast());
        id
    }
}

/// Requests about one topic that are under way. Dropping it abandons them.
pub(super) struct Requests<'a> {
    client: *mut c::rd_kafka_t,
    queue: *mut c::rd_kafka_queue_t,
    topic: CString,
    borrowed_client: PhantomData<&'a ()>,
}

impl<'a> Requests<'a> {
    pub fn new(client: &'a Client<impl ClientContext>, topic: &str) -> Result<Self> {
        let topic = CString::new(topic).map_err(|error| Error(error.to_string()))?;
        let client = client.native_ptr();
        Ok(Self {
            client,
            // SAFETY: the client outlives `self`, which destroys the queue.
            queue: unsafe { c::rd_kafka_queue_new(client) },
            topic,
            borrowed_client: PhantomData,
        })
    }

    /// The client also takes note of the brokers and the leaders that the reply names.
    pub fn describe_topic(&self, broker: i32) {
        // SAFETY: librdkafka copies the names and the options, and then each is destroyed once.
        unsafe {
            let names = c::rd_kafka_TopicCollection_of_topic_names(&mut self.topic.as_ptr(), 1);
            let options = self.options(broker);
            c::rd_kafka_DescribeTopics(self.client, names, options, self.queue);
            c::rd_kafka_AdminOptions_destroy(options);
            c::rd_kafka_TopicCollection_destroy(names);
        }
    }

    pub fn describe_settings(&self, broker: i32) {
        let kind = c::rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC;
        // SAFETY: librdkafka copies the resource and the options, and then each is destroyed once.
        unsafe {
            let mut resource = c::rd_kafka_ConfigResource_new(kind, self.topic.as_ptr());
            let options = self.options(broker);
            c::rd_kafka_DescribeConfigs(self.client, &mut resource, 1, options, self.queue);
            c::rd_kafka_AdminOptions_destroy(options);
            c::rd_kafka_ConfigResource_destroy(resource);
        }
    }

    /// The caller destroys them.
    fn options(&self, broker: i32) -> *mut c::rd_kafka_AdminOptions_t {
        let mut error = [0; 128];
        let millis = TIMEOUT.as_millis() as i32;
        // SAFETY: the client is alive, and `error` has the length that is given.
        unsafe {
            let options = c::rd_kafka_AdminOptions_new(self.client, c::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_ANY);
            c::rd_kafka_AdminOptions_set_request_timeout(options, millis, error.as_mut_ptr(), error.len());
            c::rd_kafka_AdminOptions_set_broker(options, broker, error.as_mut_ptr(), error.len());
            options
        }
    }

    /// Blocks until the next reply. Every request gets one, if only to say that it timed out.
    pub fn next(&self, wait: Duration) -> Option<Reply> {
        // SAFETY: the queue is alive.
        let event = unsafe { c::rd_kafka_queue_poll(self.queue, wait.as_millis() as i32) };
        (!event.is_null()).then(|| Reply(event))
    }
}

impl Drop for Requests<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the queue after this. A request that is under way has its own reference.
        unsafe { c::rd_kafka_queue_destroy(self.queue) }
    }
}

/// Why a request failed.
#[derive(Debug)]
pub(super) struct Failure {
    pub code: RDKafkaErrorCode,
    pub text: String,
}

/// The topic as one broker knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Description {
    /// Empty before Kafka 2.8.
    pub id: String,
    /// Each partition's leader, if it has one.
    pub leaders: Vec<Option<i32>>,
}

/// It owns every pointer that its methods read.
pub(super) struct Reply(*mut c::rd_kafka_event_t);

impl Reply {
    /// Whether the broker answered at all.
    pub fn check(&self) -> std::result::Result<(), Failure> {
        // SAFETY: the event is alive.
        unsafe { check(c::rd_kafka_event_error(self.0), c::rd_kafka_event_error_string(self.0)) }
    }

    /// Panics unless the reply is to `describe_topic`.
    pub fn description(&self) -> std::result::Result<Description, Failure> {
        self.check()?;
        // SAFETY: the event is alive, and the pointers that may be null are checked.
        unsafe {
            let result = c::rd_kafka_event_DescribeTopics_result(self.0);
            assert!(!result.is_null());
            let topic = only(list(|count| c::rd_kafka_DescribeTopics_result_topics(result, count)))?;
            let error = c::rd_kafka_TopicDescription_error(topic);
            if !error.is_null() {
                check(c::rd_kafka_error_code(error), c::rd_kafka_error_string(error))?;
            }
            let leader = |&partition| {
                let node = c::rd_kafka_TopicPartitionInfo_leader(partition);
                (!node.is_null()).then(|| c::rd_kafka_Node_id(node))
            };
            let partitions = list(|count| c::rd_kafka_TopicDescription_partitions(topic, count));
            let id = text(c::rd_kafka_Uuid_base64str(c::rd_kafka_TopicDescription_topic_id(topic)));
            // An id of all zeros stands for none.
            let is_zero = id.bytes().all(|digit| digit == b'A');
            Ok(Description {
                id: if is_zero { String::new() } else { id },
                leaders: partitions.iter().map(leader).collect(),
            })
        }
    }

    /// Each setting's name and value. Panics unless the reply is to `describe_settings`.
    pub fn settings(&self) -> std::result::Result<Vec<(String, String)>, Failure> {
        self.check()?;
        // SAFETY: the event is alive, and the pointers that may be null are checked.
        unsafe {
            let result = c::rd_kafka_event_DescribeConfigs_result(self.0);
            assert!(!result.is_null());
            let topic = only(list(|count| {
                c::rd_kafka_DescribeConfigs_result_resources(result, count)
            }))?;
            let code = c::rd_kafka_ConfigResource_error(topic);
            check(code, c::rd_kafka_ConfigResource_error_string(topic))?;
            let setting = |&entry| {
                let name = text(c::rd_kafka_ConfigEntry_name(entry));
                (name, text(c::rd_kafka_ConfigEntry_value(entry)))
            };
            let entries = list(|count| c::rd_kafka_ConfigResource_configs(topic, count));
            Ok(entries.iter().map(setting).collect())
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: nothing uses the event after this.
        unsafe { c::rd_kafka_event_destroy(self.0) }
    }
}

fn only<T: Copy>(topics: Vec<T>) -> std::result::Result<T, Failure> {
    topics.first().copied().ok_or_else(|| Failure {
        code: RDKafkaErrorCode::BadMessage,
        text: "the broker did not describe it".to_owned(),
    })
}

/// # Safety
/// `get` returns an array, and writes its length.
unsafe fn list<T: Copy>(get: impl FnOnce(&mut usize) -> *mut T) -> Vec<T> {
    let mut count = 0;
    let items = get(&mut count);
    // SAFETY: the array has `count` items.
    (0..count).map(|nth| unsafe { *items.add(nth) }).collect()
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: it is not null.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

/// # Safety
/// `message` is null or a C string.
unsafe fn check(code: RDKafkaRespErr, message: *const c_char) -> std::result::Result<(), Failure> {
    if code == RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Ok(());
    }
    Err(Failure {
        code: code.into(),
        // SAFETY: the caller has promised it.
        text: unsafe { text(message) },
    })
}
