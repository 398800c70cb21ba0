//! Copies a record out of librdkafka.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use bytes::Bytes;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR as NO_ERROR;
use rdkafka::{Message, bindings as c};

use crate::event::{Header, Record};
use crate::time::Time;

pub(super) fn copy_record(message: &BorrowedMessage) -> Record {
    Record {
        offset: message.offset(),
        time: message.timestamp().to_millis().map(Time::from_millis),
        key: message.key().map(Bytes::copy_from_slice),
        value: message.payload().map(Bytes::copy_from_slice),
        headers: copy_headers(message),
        is_history: false,
    }
}

/// rdkafka's own accessor panics on a name that is not UTF-8, and one such record would stop its partition.
fn copy_headers(message: &BorrowedMessage) -> Vec<Header> {
    let mut copies = Vec::new();
    // SAFETY: the message owns the list and all that it points to, and outlives the block. A name
    // ends with a NUL, and a value is null or has the size that comes with it.
    unsafe {
        let mut headers = null_mut();
        if c::rd_kafka_message_headers(message.ptr(), &mut headers) != NO_ERROR {
            return copies;
        }
        let mut name = null();
        let mut value = null();
        let mut size = 0;
        while c::rd_kafka_header_get_all(headers, copies.len(), &mut name, &mut value, &mut size) == NO_ERROR {
            let value = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast(), size));
            copies.push(Header {
                name: Bytes::copy_from_slice(CStr::from_ptr(name).to_bytes()),
                value: value.map(Bytes::copy_from_slice),
            });
        }
    }
    copies
}
