//! The clients that hold what they are told to the record: over HTTP, through a mirror, and by a watch that resumes.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use cart_replica::mirror;
use cart_replica::time::Time;
use fastrand::Rng;
use serde_json::Value;

use super::record::Record;
use super::sse::{Stream, Watcher};
use super::{as_of, parse_time, seconds};
use crate::model::{Mirror, WAREHOUSES};
use crate::support::pod::{Client, Reply};

/// What one client has been shown, since the database last went back in time.
#[derive(Default)]
struct Seen {
    floors: HashMap<usize, usize>,
    rewinds: u64,
}

impl Seen {
    /// `rewinds` is their count from before the answer was asked for.
    fn check(&mut self, record: &Record, warehouse: &str, carts: &[Value], as_of: Time, rewinds: u64) {
        let is_after_rewind = rewinds.is_multiple_of(2) && as_of > *record.rewound_at.lock();
        let is_steady = is_after_rewind && record.rewinds.load(SeqCst) == rewinds;
        if std::mem::replace(&mut self.rewinds, rewinds) != rewinds || !is_steady {
            self.floors.clear();
        }
        record.check(warehouse, carts, as_of, &mut self.floors, is_steady);
        if !is_steady {
            self.floors.clear();
        }
    }
}

enum Outcome {
    Carts(Vec<Value>, Time),
    Hole(String),
    Refusal,
}

/// Asks for one warehouse after another.
fn poll(record: &Record, mut ask: impl FnMut(&str, usize) -> Outcome) {
    let mut seen = Seen::default();
    for turn in (0..).take_while(|_| !record.stop_reading.load(SeqCst)) {
        thread::sleep(Duration::from_millis(80));
        let holes = record.holes.load(SeqCst);
        let rewinds = record.rewinds.load(SeqCst);
        let warehouse = WAREHOUSES[turn % WAREHOUSES.len()];
        match ask(warehouse, turn) {
            Outcome::Carts(carts, as_of) => seen.check(record, warehouse, &carts, as_of, rewinds),
            Outcome::Hole(text) => assert!(
                holes % 2 == 1 || record.holes.load(SeqCst) != holes,
                "a false alarm: {text}"
            ),
            Outcome::Refusal => {}
        }
    }
}

pub(super) fn carts_of(reply: &Reply) -> Vec<Value> {
    reply.json()["carts"].as_array().unwrap().clone()
}

pub(super) fn read(record: &Record, pod: &Client) {
    poll(record, |warehouse, turn| {
        // Only a stream shows all groups at one moment.
        if turn % 25 == 0 {
            let mut mirror = Mirror::default();
            let stream = Stream::try_open(pod, "/watch/by-warehouse", seconds(2))
                .into_iter()
                .flatten();
            for (name, data) in stream.take_while(|(name, _)| name == "snapshot") {
                mirror.apply(&name, data);
            }
        }
        let request = pod.request("GET", &format!("/get/by-warehouse?warehouse_id={warehouse}"));
        let reply = Reply::to(request.timeout(seconds(2)));
        match reply.status {
            _ if !reply.header("replica-incomplete").is_empty() => Outcome::Hole(reply.text()),
            200 => Outcome::Carts(carts_of(&reply), as_of(&reply)),
            0 | 503 => Outcome::Refusal,
            _ => panic!("{reply:?}"),
        }
    });
}

pub(super) fn read_mirror(record: &Record, mirror: &mirror::Mirror) {
    poll(record, |warehouse, _| {
        match mirror.carts("warehouse", &[("warehouse_id", warehouse)]) {
            Ok(answer) => Outcome::Carts(
                answer.value.iter().map(|cart| cart.json.parse().unwrap()).collect(),
                answer.as_of,
            ),
            Err(mirror::Error::Incomplete(text)) => Outcome::Hole(text),
            Err(mirror::Error::Stale { .. }) => Outcome::Refusal,
            Err(other) => panic!("{other}"),
        }
    });
}

/// Watches one warehouse or all, and every few events leaves for another server, to resume there.
pub(super) fn watch(record: &Record, servers: &[Client], warehouse: Option<&str>, mut rng: Rng) {
    let key = warehouse.map_or(String::new(), |warehouse| format!("warehouse_id={warehouse}"));
    let mut watcher = Watcher::new(&format!("/watch/by-warehouse?{key}"));
    let mut seen = Seen::default();
    while !record.stop_reading.load(SeqCst) {
        thread::sleep(Duration::from_millis(rng.u64(50..400)));
        let server = rng.choice(servers).unwrap();
        let stream = Stream::try_open(server, &watcher.next_path(), seconds(7))
            .into_iter()
            .flatten();
        for (nth, (name, data)) in stream.take(rng.usize(1..60)).enumerate() {
            if nth == 0 && name == "resumed" {
                record.resumes.fetch_add(1, SeqCst);
            } else if nth == 0 {
                seen = Seen::default();
            }
            watcher.apply(&name, &data, nth == 0);
            if name != "progress" {
                continue;
            }
            let as_of = parse_time(data["as_of"].as_str().unwrap());
            for name in WAREHOUSES
                .into_iter()
                .filter(|&name| warehouse.is_none_or(|watched| watched == name))
            {
                let carts = watcher
                    .mirror
                    .carts
                    .values()
                    .filter(|cart| cart["warehouse_id"] == name);
                seen.check(
                    record,
                    name,
                    &Vec::from_iter(carts.cloned()),
                    as_of,
                    record.rewinds.load(SeqCst),
                );
            }
        }
    }
}
