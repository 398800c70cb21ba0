//! What several test files share: events, the model, and the rig that faults are injected into.

pub mod browser;
pub mod load;
pub mod model;
pub mod rig;
pub mod sse;

use std::time::Duration;

use cart_replica::event::{Decoder, Event, Record, Source};
use cart_replica::postgres::{Access, Database};
use cart_replica::time::Time;

use crate::support::block_on;
use crate::support::kafka::Message;
use crate::support::pod::{Replica, Reply};

pub const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn cart_at(id: &str, version: i64, warehouse: &str, time: Time) -> String {
    format!(r#"{{"cart_id":"{id}","version":{version},"updated_at":"{time}","warehouse_id":"{warehouse}"}}"#)
}

pub fn cart(id: &str, version: i64, warehouse: &str) -> String {
    cart_at(id, version, warehouse, Time::system())
}

pub fn deleted(id: &str, version: i64) -> String {
    format!(r#"{{"cart_id":"{id}","version":{version},"deleted":true}}"#)
}

/// Adds members to an object.
pub fn with(object: String, members: &str) -> String {
    format!("{},{members}}}", &object[..object.len() - 1])
}

pub fn message(id: &str, version: i64, warehouse: &str) -> Message {
    Message::new(id, cart(id, version, warehouse))
}

pub fn decoder(settings: &str) -> std::sync::Arc<Decoder> {
    cart_replica::config::Config::parse(settings, []).unwrap().decoder
}

/// An event under the default rules, as if it had been posted.
pub fn posted(offset: i64, json: &str) -> Event {
    decoder("")
        .decode(Source::Post, &Record::posted(offset, json.to_owned()), Time::system())
        .unwrap()
        .unwrap()
}

/// The product's own way into the replica's schema.
pub fn database(replica: &Replica) -> Database {
    block_on(async { replica.config().database(Access::Pod).unwrap() })
}

pub fn parse_time(text: &str) -> Time {
    Time(text.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64)
}

pub fn as_of(reply: &Reply) -> Time {
    parse_time(reply.header("replica-as-of"))
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    assert!(
        words.iter().all(|word| text.contains(word)),
        "{text:.2000} should mention {words:?}"
    );
}
