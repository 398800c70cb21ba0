//! Kafka requests that rdkafka has no call for, or cannot send to a chosen broker, in the protocol's "flexible" encoding.

use std::io::{Read, Write};
use std::net::TcpStream;

const NO_TAGS: u8 = 0;
const TIMEOUT_MILLIS: i32 = 60_000;

/// Lists and texts may have at most 126 items.
struct Request(Vec<u8>);

impl Request {
    fn new(api: i16, version: i16) -> Self {
        let (correlation_id, no_client_id) = (1_i32.to_be_bytes(), (-1_i16).to_be_bytes());
        let header = [
            &api.to_be_bytes()[..],
            &version.to_be_bytes(),
            &correlation_id,
            &no_client_id,
        ];
        Self(header.concat()).byte(NO_TAGS)
    }

    fn byte(mut self, byte: u8) -> Self {
        self.0.push(byte);
        self
    }

    fn number(mut self, number: i32) -> Self {
        self.0.extend(number.to_be_bytes());
        self
    }

    fn list_of(self, items: usize) -> Self {
        self.byte(i8::try_from(items + 1).unwrap().cast_unsigned())
    }

    fn numbers(self, numbers: &[i32]) -> Self {
        numbers.iter().copied().fold(self.list_of(numbers.len()), Self::number)
    }

    fn text(self, text: &str) -> Self {
        text.bytes().fold(self.list_of(text.len()), Self::byte)
    }

    fn end_struct(self) -> Self {
        self.byte(NO_TAGS)
    }

    /// Waits for the answer, but does not read it: the caller looks for the effect.
    fn send(self, broker: &str) {
        let mut stream = TcpStream::connect(broker).unwrap();
        stream.write_all(&(self.0.len() as u32).to_be_bytes()).unwrap();
        stream.write_all(&self.0).unwrap();
        stream.read_exact(&mut [0; 4]).unwrap();
    }
}

/// AlterPartitionReassignments
pub fn reassign(broker: &str, topic: &str, partition: i32, replicas: &[i32]) {
    let request = Request::new(45, 0).number(TIMEOUT_MILLIS);
    let request = request.list_of(1).text(topic).list_of(1).number(partition);
    request
        .numbers(replicas)
        .end_struct()
        .end_struct()
        .end_struct()
        .send(broker);
}

/// CreatePartitions, for one more.
pub fn add_partition(broker: &str, topic: &str, partitions: i32, replicas: &[i32]) {
    let only_validate = 0;
    let request = Request::new(37, 2).list_of(1).text(topic).number(partitions);
    let request = request.list_of(1).numbers(replicas).end_struct().end_struct();
    request
        .number(TIMEOUT_MILLIS)
        .byte(only_validate)
        .end_struct()
        .send(broker);
}

/// What an ACL is about.
pub enum Resource {
    Topic = 2,
    Group = 3,
}

/// CreateAcls, for all whose names start with `prefix`. From then on, whatever else is asked about them is refused.
pub fn allow_reading(broker: &str, resource: Resource, prefix: &str, principal: &str) {
    let (by_prefix, read, allow) = (4, 3, 3);
    let resource = Request::new(30, 2)
        .list_of(1)
        .byte(resource as u8)
        .text(prefix)
        .byte(by_prefix);
    let grant = resource.text(principal).text("*").byte(read).byte(allow);
    grant.end_struct().end_struct().send(broker);
}
