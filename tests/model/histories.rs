//! Made-up histories of carts, and their delivery in any order.

use cart_replica::event::{Reading, Record, Source};
use cart_replica::time::Time;
use fastrand::Rng;

use super::samples::{cart_at, decoder, deleted, seconds, with};

pub const SETTINGS: &str = r#"
    events = { keep = ["note"], sum = ["total"], filter.status = ["active"] }
    indexes = { warehouse = "warehouse_id", user = "user.id" }"#;
pub const WAREHOUSES: [&str; 3] = ["w0", "w1", "w2"];

#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub json: String,
    pub warehouse: &'static str,
    pub user: Option<u8>,
    pub time: Time,
}

#[derive(Clone, Debug)]
pub struct Stated {
    pub id: String,
    pub version: i64,
    /// `None` for a removal that has no time of its own.
    pub time: Option<Time>,
    pub is_from_debezium: bool,
    pub json: String,
    /// `None` for a removal.
    pub served: Option<Served>,
}

#[derive(Clone, Debug)]
pub struct Sent {
    pub source: Source,
    pub offset: i64,
    pub time: Time,
    /// `None` for a POST.
    pub key: Option<String>,
    /// `None` for a null value.
    pub state: Option<Stated>,
}

impl Sent {
    pub fn record(&self) -> Record {
        Record {
            offset: self.offset,
            time: Some(self.time),
            key: self.key.clone().map(Into::into),
            value: self.state.clone().map(|state| state.json.into()),
            ..Record::default()
        }
    }
}

fn partition(partition: i32) -> Source {
    let incarnation = 1;
    Source::Kafka { incarnation, partition }
}

fn ten_minutes_ago() -> Time {
    Time::from_millis(Time::system().millis()) - seconds(600)
}

fn state(rng: &mut Rng, id: &str, version: i64, time: Time, is_from_debezium: bool, note: &str) -> Stated {
    let warehouse = WAREHOUSES[rng.usize(..3)];
    let user = Some(rng.u8(..3)).filter(|&user| user > 0);
    let user_json = user.map_or("null".to_owned(), |user| format!(r#"{{"id":{user}}}"#));
    let total = format!("{}.{:0width$}", rng.i32(-50..50), rng.u8(..10), width = rng.usize(1..4));
    let kept = with(
        cart_at(id, version, warehouse, time),
        &format!(r#""user":{user_json},"total":{total},"note":"{note}""#),
    );
    let (json, is_served) = match rng.u8(..8) {
        0 => (deleted(id, version), false),
        1 => (with(kept.clone(), r#""status":"paid""#), false),
        _ => (with(kept.clone(), r#""status":"active","dropped":[1]"#), true),
    };
    let served = Served {
        json: kept,
        warehouse,
        user,
        time,
    };
    Stated {
        id: id.to_owned(),
        version,
        time: json.contains("updated_at").then_some(time),
        is_from_debezium,
        json: if is_from_debezium {
            with(json, r#""__deleted":"false""#)
        } else {
            json
        },
        served: is_served.then_some(served),
    }
}

/// Records in the order that they were sent, with few versions, times and keys, so that ties and copies are common.
pub fn history(rng: &mut Rng, prefix: &str, carts: usize, events: usize) -> Vec<Sent> {
    history_with_notes(rng, prefix, carts, events, 0)
}

/// The same, with a kept note of this many bytes in each state.
pub fn history_with_notes(rng: &mut Rng, prefix: &str, carts: usize, events: usize, note_bytes: usize) -> Vec<Sent> {
    let start = ten_minutes_ago();
    let eighths_from_debezium = rng.choice([0, 0, 4, 8]).unwrap();
    let eighths_under_other_keys = rng.choice([0, 3, 8]).unwrap();
    let mut history: Vec<Sent> = Vec::new();
    for offset in 0..events as i64 {
        let number = rng.usize(..carts);
        let id = format!("{prefix}{number}");
        let time = start + seconds(rng.u64(..6));
        let source = match rng.u8(..8) {
            0 => Source::Post,
            1 => partition(rng.i32(0..3)),
            _ => partition(number as i32 / 2 % 3),
        };
        // Some of the other keys name another cart, and some name none.
        let key = match rng.u8(..8) < eighths_under_other_keys {
            true => format!("{prefix}{}", rng.choice(["0", "user", "user"]).unwrap()),
            false => id.clone(),
        };
        let is_posted = source == Source::Post;
        let states = history.iter().filter_map(|sent| sent.state.as_ref());
        let earlier: Vec<&Stated> = states.filter(|state| state.id == id).collect();
        let mut state = match (rng.u8(..6), rng.choice(earlier)) {
            (0, _) if !is_posted => None,
            (1, Some(earlier)) => Some(earlier.clone()),
            _ => {
                let version = rng.i64(0..5);
                let is_from_debezium = rng.u8(..8) < eighths_from_debezium;
                Some(state(
                    rng,
                    &id,
                    version,
                    time,
                    is_from_debezium,
                    &format!("{offset:x>note_bytes$}"),
                ))
            }
        };
        if let Some(state) = &mut state {
            state.is_from_debezium = !is_posted && state.json.contains("__deleted");
        }
        history.push(Sent {
            source,
            offset,
            time,
            key: (!is_posted).then_some(key),
            state,
        });
    }
    history
}

/// What a sound producer sends of a cart that is removed and made anew, with its versions started again, and what
/// is then to be served. Unless it is Debezium, its times rise, and it may send any earlier cart again.
pub fn lives(rng: &mut Rng, id: &str, events: usize) -> (Vec<Sent>, Option<String>) {
    let start = ten_minutes_ago();
    let is_from_debezium = rng.bool();
    let key = rng.choice([id.to_owned(), format!("{id}user")]).unwrap();
    let mut history: Vec<Sent> = Vec::new();
    let mut present: Option<Stated> = None;
    for offset in 0..events as i64 {
        let time = start + seconds(if is_from_debezium { 0 } else { offset as u64 });
        let states = history.iter().filter_map(|sent| sent.state.as_ref());
        let earlier: Vec<&Stated> = states.filter(|state| state.served.is_some()).collect();
        let state = match (rng.u8(..5), rng.choice(earlier)) {
            (0, Some(earlier)) if !is_from_debezium => Some(earlier.clone()),
            (1, _) => present.take().and(None),
            _ => {
                let version = present.map_or(0, |state| state.version + 1);
                present = Some(state(rng, id, version, time, is_from_debezium, &offset.to_string()));
                present.clone()
            }
        };
        history.push(Sent {
            source: partition(0),
            offset,
            time,
            key: Some(key.clone()),
            state,
        });
    }
    (history, present.and_then(|state| Some(state.served?.json)))
}

/// The history's records in any order, a third of them twice or more.
pub fn delivered(rng: &mut Rng, history: &[Sent]) -> Vec<Reading> {
    let decoder = decoder(SETTINGS);
    let repeats = (0..history.len() / 3).map(|_| &history[rng.usize(..history.len())]);
    let mut sent: Vec<_> = history.iter().chain(repeats).collect();
    rng.shuffle(&mut sent);
    let decode = |sent: &Sent| decoder.decode(sent.source, &sent.record(), Time::system()).unwrap();
    sent.into_iter().map(decode).collect()
}
