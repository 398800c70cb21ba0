//! What librdkafka delivers about a partition: a record, or in its place an error.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use bytes::Bytes;
use rdkafka::bindings as c;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;

use crate::event::{Header, Mark, Record};
use crate::time::Time;

const NO_TIMESTAMP: i64 = -1;

/// It must not outlive its client.
pub(super) struct Message<'a> {
    pointer: *mut c::rd_kafka_message_t,
    borrowed_client: PhantomData<&'a ()>,
}

impl Message<'_> {
    /// # Safety
    /// `pointer` is null, or a message that is the caller's to destroy.
    pub unsafe fn own(pointer: *mut c::rd_kafka_message_t) -> Option<Self> {
        (!pointer.is_null()).then(|| Self {
            pointer,
            borrowed_client: PhantomData,
        })
    }

    fn fields(&self) -> &c::rd_kafka_message_t {
        // SAFETY: the message is alive.
        unsafe { &*self.pointer }
    }

    pub fn partition(&self) -> i32 {
        self.fields().partition
    }

    /// With `PartitionEOF`, where the partition ends.
    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    pub fn error(&self) -> Option<RDKafkaErrorCode> {
        let code = self.fields().err;
        (code != NO_ERROR).then(|| code.into())
    }

    pub fn mark_after(&self) -> Mark {
        Mark {
            offset: self.offset() + 1,
            // SAFETY: the message is alive.
            leader_epoch: unsafe { c::rd_kafka_message_leader_epoch(self.pointer) },
        }
    }

    pub fn copy_record(&self) -> Record {
        let fields = self.fields();
        // SAFETY: the message is alive, and its key and its value are null or have these lengths.
        unsafe {
            let millis = c::rd_kafka_message_timestamp(self.pointer, null_mut());
            Record {
                offset: self.offset(),
                time: (millis != NO_TIMESTAMP).then(|| Time::from_millis(millis)),
                key: copy(fields.key, fields.key_len),
                value: copy(fields.payload, fields.len),
                headers: self.copy_headers(),
                is_history: false,
            }
        }
    }

    fn copy_headers(&self) -> Vec<Header> {
        let mut copies = Vec::new();
        // SAFETY: the message owns the list and all that it points to, and outlives the block. A name
        // ends with a NUL, and a value is null or has the size that comes with it.
        unsafe {
            let mut headers = null_mut();
            if c::rd_kafka_message_headers(self.pointer, &mut headers) != NO_ERROR {
                return copies;
            }
            let mut name = null();
            let mut value = null();
            let mut size = 0;
            while c::rd_kafka_header_get_all(headers, copies.len(), &mut name, &mut value, &mut size) == NO_ERROR {
                copies.push(Header {
                    name: Bytes::copy_from_slice(CStr::from_ptr(name).to_bytes()),
                    value: copy(value, size),
                });
            }
        }
        copies
    }
}

impl Drop for Message<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing uses the message after this.
        unsafe { c::rd_kafka_message_destroy(self.pointer) }
    }
}

/// # Safety
/// `bytes` is null, or has that length.
unsafe fn copy(bytes: *const c_void, length: usize) -> Option<Bytes> {
    // SAFETY: the caller has promised it.
    (!bytes.is_null()).then(|| Bytes::copy_from_slice(unsafe { std::slice::from_raw_parts(bytes.cast(), length) }))
}
