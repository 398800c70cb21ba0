//! One queue for the records of all the pod's partitions.
//!
//! librdkafka applies its limit on prefetch to whichever queue a partition's records go to. rdkafka
//! offers only a queue for each partition, and then that limit is for each.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::assignment::Assignments;
use super::error::{Error, Result};
use super::message::Message;

type Callback = Box<dyn Fn() + Send + Sync>;

pub(super) struct Prefetch {
    queue: *mut c::rd_kafka_queue_t,
    /// Boxed twice, since librdkafka keeps one plain pointer to it.
    _on_records: Box<Callback>,
    consumer: Arc<BaseConsumer<Assignments>>,
}

impl Prefetch {
    /// `on_records` is called, on any thread, when `next` has something to give.
    pub fn new(consumer: Arc<BaseConsumer<Assignments>>, on_records: Callback) -> Self {
        let mut on_records = Box::new(on_records);
        // SAFETY: `self` keeps the client and the callback until it has destroyed the queue.
        let queue = unsafe {
            let queue = c::rd_kafka_queue_new(consumer.client().native_ptr());
            c::rd_kafka_queue_cb_event_enable(queue, Some(call), (&raw mut *on_records).cast());
            queue
        };
        Self {
            queue,
            _on_records: on_records,
            consumer,
        }
    }

    /// Has the partition's records come here, until librdkafka stops fetching them.
    pub fn attach(&self, topic: &str, partition: i32) -> Result<()> {
        let topic = CString::new(topic).map_err(|error| Error(error.to_string()))?;
        let client = self.consumer.client().native_ptr();
        // SAFETY: the client and the queue are alive, and the partition's handle is destroyed once.
        unsafe {
            let own_queue = c::rd_kafka_queue_get_partition(client, topic.as_ptr(), partition);
            if own_queue.is_null() {
                return Err(Error(format!("partition {partition} has no queue")));
            }
            c::rd_kafka_queue_forward(own_queue, self.queue);
            c::rd_kafka_queue_destroy(own_queue);
        }
        Ok(())
    }

    /// Never waits. What was fetched before a partition's last seek is left out.
    pub fn next(&self) -> Option<Message<'_>> {
        // SAFETY: the queue is alive, and what it gives is null or the caller's to destroy.
        unsafe { Message::own(c::rd_kafka_consume_queue(self.queue, 0)) }
    }
}

/// # Safety
/// `callback` points to a live [`Callback`].
unsafe extern "C" fn call(_: *mut c::rd_kafka_t, callback: *mut c_void) {
    // SAFETY: the caller has promised it.
    unsafe { (*callback.cast::<Callback>())() }
}

impl Drop for Prefetch {
    fn drop(&mut self) {
        // SAFETY: the callback runs under the queue's lock, so none is running after the first call.
        // Nothing uses the queue after the second: partitions have references of their own.
        unsafe {
            c::rd_kafka_queue_cb_event_enable(self.queue, None, null_mut());
            c::rd_kafka_queue_destroy(self.queue);
        }
    }
}
