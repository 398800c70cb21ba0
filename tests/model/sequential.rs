//! The sequential model: each source read once, in order, by the plainest code that the rules allow.

use std::collections::BTreeMap;

use cart_replica::event::{Entry, Event, Record, Source};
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
pub enum Says {
    /// `served` is `None` for a removal.
    State {
        version: i64,
        json: String,
        served: Option<Served>,
    },
    Null,
}

#[derive(Clone, Debug)]
pub struct Sent {
    pub id: String,
    pub source: Source,
    pub offset: i64,
    pub time: Time,
    pub says: Says,
}

impl Sent {
    pub fn value(&self) -> Option<String> {
        match &self.says {
            Says::State { json, .. } => Some(json.clone()),
            Says::Null => None,
        }
    }

    pub fn record(&self) -> Record {
        Record {
            offset: self.offset,
            time: Some(self.time),
            key: Some(self.id.clone().into()),
            value: self.value().map(Into::into),
            ..Record::default()
        }
    }
}

/// Events in the order that they were sent, with few versions, so that ties and copies are common.
pub fn history(rng: &mut Rng, prefix: &str, carts: usize, events: usize) -> Vec<Sent> {
    history_with_notes(rng, prefix, carts, events, 0)
}

/// The same, with a kept note of this many bytes in each state.
pub fn history_with_notes(rng: &mut Rng, prefix: &str, carts: usize, events: usize, note_bytes: usize) -> Vec<Sent> {
    let start = Time::from_millis(Time::system().millis()) - seconds(600);
    let partitions = [0, 1, 2].map(|partition| Source::Kafka {
        incarnation: 1,
        partition,
    });
    let mut history: Vec<Sent> = Vec::new();
    for offset in 0..events as i64 {
        let number = rng.usize(..carts);
        let time = start + seconds(rng.u64(..6));
        let id = format!("{prefix}{number}");
        let source = match rng.u8(..8) {
            0 => Source::Post,
            1 => partitions[rng.usize(..3)],
            _ => partitions[number % 3],
        };
        let earlier = rng.choice(Vec::from_iter(
            history.iter().filter(|sent| sent.id == id && sent.value().is_some()),
        ));
        let version = rng.i64(..).rem_euclid(5);
        let says = match (rng.u8(..12), earlier) {
            (0 | 1, _) if source != Source::Post => Says::Null,
            (2 | 3, Some(earlier)) => earlier.says.clone(),
            (4, _) => Says::State {
                version,
                json: deleted(&id, version),
                served: None,
            },
            (kind, _) => {
                let warehouse = WAREHOUSES[rng.usize(..3)];
                let user = Some(rng.u8(..3)).filter(|&user| user > 0);
                let user_json = user.map_or("null".to_owned(), |user| format!(r#"{{"id":{user}}}"#));
                let total = format!("{}.{:0width$}", rng.i32(-50..50), rng.u8(..10), width = rng.usize(1..4));
                let kept = with(
                    cart_at(&id, version, warehouse, time),
                    &format!(r#""user":{user_json},"total":{total},"note":"{offset:x>note_bytes$}""#),
                );
                let json = with(
                    kept.clone(),
                    &format!(
                        r#""status":"{}","dropped":[1]"#,
                        if kind == 5 { "paid" } else { "active" }
                    ),
                );
                Says::State {
                    version,
                    json,
                    served: (kind != 5).then_some(Served {
                        json: kept,
                        warehouse,
                        user,
                        time,
                    }),
                }
            }
        };
        history.push(Sent {
            id,
            source,
            offset,
            time,
            says,
        });
    }
    history
}

/// The history's events in any order, a third of them twice or more.
pub fn delivered(rng: &mut Rng, history: &[Sent]) -> Vec<Event> {
    let decoder = decoder(SETTINGS);
    let repeats = (0..history.len() / 3).map(|_| &history[rng.usize(..history.len())]);
    let mut sent: Vec<_> = history.iter().chain(repeats).collect();
    rng.shuffle(&mut sent);
    let decode = |sent: &Sent| decoder.decode(sent.source, &sent.record(), Time::system());
    sent.into_iter().map(|sent| decode(sent).unwrap().unwrap()).collect()
}

/// What the product's merge makes of the events, in this order.
pub fn merged(events: &[Event]) -> BTreeMap<String, Entry> {
    let mut entries = BTreeMap::<String, Entry>::new();
    for event in events {
        entries.entry(event.id.clone()).or_default().apply(&event.fact);
    }
    entries
}

/// One cart, as one source tells it.
#[derive(Default)]
struct Told {
    best: Option<(i64, Option<Served>)>,
    nulled: bool,
    null_times: Vec<Time>,
}

/// The carts to serve, by id.
pub fn model(history: &[Sent]) -> BTreeMap<String, Served> {
    let mut carts = BTreeMap::<&str, BTreeMap<Source, Told>>::new();
    for sent in history {
        let told = carts.entry(&sent.id).or_default().entry(sent.source).or_default();
        match (&sent.says, &told.best) {
            (Says::Null, _) => {
                told.nulled = true;
                told.null_times.push(sent.time);
            }
            (Says::State { version, .. }, Some((best, _))) if version < best => {}
            (Says::State { version, .. }, Some((best, None))) if version == best => {}
            (Says::State { version, served, .. }, best) => {
                told.nulled &= best.as_ref().is_some_and(|(best, _)| best == version);
                told.best = Some((*version, served.clone()));
            }
        }
    }
    carts
        .into_iter()
        .filter_map(|(id, sources)| Some((id.to_owned(), reconcile(&sources)?)))
        .collect()
}

fn reconcile(sources: &BTreeMap<Source, Told>) -> Option<Served> {
    let highest = sources.values().filter_map(|told| Some(told.best.as_ref()?.0)).max()?;
    let holders: Vec<_> = sources
        .iter()
        .filter(|(_, told)| told.best.as_ref().is_some_and(|best| best.0 == highest))
        .collect();
    let states: Option<Vec<_>> = holders
        .iter()
        .map(|(_, told)| told.best.clone()?.1.filter(|_| !told.nulled))
        .collect();
    let winner = states?.pop()?;
    let came_another_way = |source| holders.iter().all(|&(holder, _)| holder != source);
    let outlived = sources
        .iter()
        .any(|(source, told)| came_another_way(source) && told.null_times.iter().any(|&time| time >= winner.time));
    (!outlived).then_some(winner)
}

/// The body of `/get` for these carts.
pub fn listing<'a>(parameter: &str, key: &str, carts: impl Iterator<Item = &'a Served>) -> String {
    let carts: Vec<_> = carts.map(|cart| cart.json.as_str()).collect();
    format!(
        r#"{{"{parameter}":"{key}","count":{},"carts":[{}]}}"#,
        carts.len(),
        carts.join(",")
    )
}
