//! Events to send, and what the default rules make of them.

use std::collections::BTreeMap;
use std::time::Duration;

use cart_replica::event::{Cart, Decoder, Event, IndexFields, Record, Rules, Source};
use cart_replica::time::Time;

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

/// From the `[events]` and `[indexes]` of a settings file.
pub fn decoder(settings: &str) -> Decoder {
    #[derive(Default, serde::Deserialize)]
    #[serde(default)]
    struct Settings {
        events: Rules,
        indexes: Option<BTreeMap<String, IndexFields>>,
    }
    let Settings { events, indexes } = toml::from_str(settings).unwrap();
    let indexes = indexes.unwrap_or(Rules::default().indexes);
    Decoder::new(Rules { indexes, ..events }).unwrap()
}

/// An event under the default rules, as if it had been posted.
pub fn posted(offset: i64, json: &str) -> Event {
    let record = Record::posted(offset, json.to_owned());
    let decoder = Decoder::new(Rules::default()).unwrap();
    let mut reading = decoder.decode(Source::Post, &record, Time::system()).unwrap();
    reading.events.remove(0)
}

/// The cart that the default rules store for an event.
pub fn stored(json: &str) -> Cart {
    posted(0, json).state().unwrap().cart().unwrap().clone()
}
