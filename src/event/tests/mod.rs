//! Small topics as real producers write them, each with its right result.

mod envelopes;
mod recipes;
mod values;

use serde_json::{Value, json};

use super::*;
use crate::model::decoder;
use crate::time::Time;

const TEN: &str = "2026-03-01T10:00:00Z";
const LATER: &str = "2026-03-01T10:00:30Z";
const MILLIS: i64 = 1_772_359_200_000;

/// A state of `c1` in `w1`, with these members laid over it. The value `"-"` takes a member out.
fn cart(members: Value) -> Value {
    let mut cart = json!({"cart_id": "c1", "version": 1, "updated_at": TEN, "warehouse_id": "w1"});
    let object = cart.as_object_mut().unwrap();
    object.extend(members.as_object().unwrap().clone());
    object.retain(|_, value| value != "-");
    cart
}

fn plain() -> Value {
    cart(json!({}))
}

/// One partition, read under some settings.
struct Topic {
    decoder: Decoder,
    key: Option<Vec<u8>>,
    headers: Vec<Header>,
    readings: Vec<Reading>,
    refusals: Vec<String>,
}

impl Topic {
    /// `events` are the lines under `[events]`.
    fn new(events: &str) -> Self {
        Self {
            decoder: decoder(&format!("[events]\n{events}")),
            key: Some("c1".into()),
            headers: Vec::new(),
            readings: Vec::new(),
            refusals: Vec::new(),
        }
    }

    /// For the records from now on.
    fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.key = Some(key.as_ref().to_vec());
        self
    }

    fn without_key(mut self) -> Self {
        self.key = None;
        self
    }

    /// For the records from now on.
    fn header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.push(Header {
            name: name.into(),
            value: Some(value.into()),
        });
        self
    }

    /// JSON's null stands for a null value.
    fn send(mut self, value: Value) -> Self {
        let record = Record {
            offset: (self.readings.len() + self.refusals.len()) as i64,
            time: Some(Time::from_millis(MILLIS)),
            key: self.key.clone().map(Into::into),
            value: (!value.is_null()).then(|| value.to_string().into()),
            headers: self.headers.clone(),
            is_history: false,
        };
        let source = Source::Kafka {
            incarnation: 1,
            partition: 0,
        };
        match self.decoder.decode(source, &record, Time::from_millis(MILLIS + 60_000)) {
            Ok(reading) => self.readings.push(reading),
            Err(refusal) => self.refusals.push(refusal.0),
        }
        self
    }

    /// Each cart that is served, as its id, its warehouse and its time's distance from ten o'clock, if it has one.
    fn listing(&self) -> String {
        let describe = |entry: Entry| {
            let cart = entry.served().ok()?;
            let key = keys_of(&cart.json, self.decoder.rules().indexes.values().next().unwrap()).pop();
            let late = Some(cart.updated_at.millis() - MILLIS).filter(|&late| late != 0);
            let late = late.map(|late| format!("{late:+}ms")).unwrap_or_default();
            Some(format!("{}@{}{late}", cart.id, key.as_deref().unwrap_or("none")))
        };
        Vec::from_iter(Entry::of_all(&self.readings).into_values().filter_map(describe)).join(" ")
    }

    #[track_caller]
    fn serves(self, carts: &str) -> Self {
        assert_eq!((self.listing().as_str(), &self.refusals), (carts, &Vec::new()));
        self
    }

    #[track_caller]
    fn shows(self, text: &str) -> Self {
        let entries = Entry::of_all(&self.readings);
        let served: String = entries
            .values()
            .filter_map(|entry| Some(&*entry.served().ok()?.json))
            .collect();
        assert!(
            served.contains(text),
            "{served} should have {text}; {:?}",
            self.refusals
        );
        self
    }

    /// The last record.
    #[track_caller]
    fn refuses(mut self, words: &str) -> Self {
        let cause = self.refusals.pop().unwrap_or_default();
        assert!(cause.contains(words), "{cause:?} should have {words:?}");
        self
    }

    /// The last record.
    #[track_caller]
    fn ignores(self) -> Self {
        assert!(
            self.refusals.is_empty() && self.readings.last().unwrap().is_ignored(),
            "{:?}",
            self.refusals
        );
        self
    }
}
