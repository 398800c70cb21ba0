//! The merge equals the sequential model, whatever the order, batching and duplication.

use std::collections::BTreeMap;

use cart_replica::blob::Blob;
use cart_replica::event::{Change, Entry, Event, Record, Source};
use cart_replica::postgres::feed::{self, News};
use cart_replica::postgres::{Mode, store};
use cart_replica::time::Time;
use fastrand::Rng;

use crate::harness::model::{SETTINGS, Sent, history, model};
use crate::harness::{cart_at, database, decoder, deleted, seconds, with};
use crate::support::block_on;
use crate::support::pod::Replica;

/// The history's events in any order, a third of them twice or more.
fn delivered(rng: &mut Rng, history: &[Sent]) -> Vec<Event> {
    let decoder = decoder(SETTINGS);
    let mut sent: Vec<_> = history
        .iter()
        .chain((0..history.len() / 3).map(|_| &history[rng.usize(..history.len())]))
        .collect();
    rng.shuffle(&mut sent);
    sent.iter()
        .map(|sent| {
            decoder
                .decode(sent.source, &sent.record(), Time::system())
                .unwrap()
                .unwrap()
        })
        .collect()
}

fn merged(events: &[Event]) -> BTreeMap<String, Entry> {
    let mut entries = BTreeMap::<String, Entry>::new();
    events
        .iter()
        .for_each(|event| _ = entries.entry(event.id.clone()).or_default().apply(&event.statement));
    entries
}

fn served(entries: &BTreeMap<String, Entry>) -> BTreeMap<String, String> {
    entries
        .iter()
        .filter_map(|(id, entry)| Some((id.clone(), format!("{:?}", entry.served().ok()?))))
        .collect()
}

fn expected(history: &[Sent]) -> BTreeMap<String, String> {
    model(history).into_iter().map(|(id, cart)| (id, cart.json)).collect()
}

#[test]
fn the_merge_equals_the_model_in_any_order() {
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let history = history(rng, "c", 2, 1 + seed as usize % 16);
        let (one, other) = (merged(&delivered(rng, &history)), merged(&delivered(rng, &history)));
        assert_eq!(served(&one), expected(&history), "seed {seed}: {history:#?}");
        assert_eq!(one, other, "seed {seed}");
    }
}

#[test]
fn the_store_and_its_feed_equal_the_model_in_any_order_and_batching_with_concurrent_writers() {
    let replica = Replica::without_kafka(SETTINGS);
    let database = database(&replica);
    let follow = async |from| {
        let tx = database.begin(Mode::Snapshot).await.unwrap();
        let progress = feed::follow(&tx, None, Option::as_ref(&from)).await.unwrap();
        tx.commit().await.unwrap();
        progress
    };
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        let history = history(rng, &format!("{seed}-"), 12, 90);
        let events = delivered(rng, &history);
        let mut writers = vec![Vec::new(); 4];
        for batch in events.chunk_by(|_, _| rng.u64(..=seed % 10) > 0).collect::<Vec<_>>() {
            writers[rng.usize(..4)].push(batch.to_vec());
        }

        block_on(async {
            let cursor = follow(None).await.cursor;
            let write = async |batches: Vec<Vec<Event>>| {
                for batch in batches {
                    let tx = database.begin(Mode::Lazy).await.unwrap();
                    store::write(&tx, batch, Time(0)).await.unwrap();
                    tx.commit().await.unwrap();
                }
            };
            futures_util::future::join_all(writers.into_iter().map(write)).await;

            let tx = database.begin(Mode::Snapshot).await.unwrap();
            for (id, entry) in merged(&events) {
                assert_eq!(store::entry(&tx, &id).await.unwrap(), Some(entry), "seed {seed}, {id}");
            }
            tx.commit().await.unwrap();

            let mut cached = BTreeMap::new();
            for change in follow(Some(cursor))
                .await
                .news
                .unwrap()
                .iter()
                .flat_map(|blob| News::from_blob(blob).unwrap().changes)
            {
                match change {
                    Change::Upsert(cart) => {
                        cached.insert(String::from_utf8(cart.id().to_vec()).unwrap(), format!("{cart:?}"))
                    }
                    Change::Remove(id, _) => cached.remove(&id),
                };
            }
            assert_eq!(cached, expected(&history), "seed {seed}");
        });
    }
}

/// What is served after these records, each with its source and time, in every order of work.
fn in_every_order(records: &[(Source, u64, Option<String>)]) -> Option<String> {
    fn permutations(events: &[Event]) -> Vec<Vec<Event>> {
        let starting_with = |at: usize| {
            let rest = permutations(&[&events[..at], &events[at + 1..]].concat());
            rest.into_iter()
                .map(move |rest| [vec![events[at].clone()], rest].concat())
        };
        if events.is_empty() {
            vec![Vec::new()]
        } else {
            (0..events.len()).flat_map(starting_with).collect()
        }
    }
    let decode = |(offset, (source, second, value)): (i64, &(Source, u64, Option<String>))| {
        let record = Record {
            offset,
            time: Some(at(*second)),
            key: Some("c1".into()),
            value: value.clone().map(Into::into),
        };
        decoder("").decode(*source, &record, at(100)).unwrap().unwrap()
    };
    let events: Vec<_> = (0..).zip(records).map(decode).collect();
    let mut outcomes: Vec<_> = permutations(&events)
        .iter()
        .map(|order| served(&merged(order)).remove("c1"))
        .collect();
    outcomes.dedup();
    assert_eq!(outcomes.len(), 1, "the order of work mattered");
    outcomes.remove(0)
}

const KAFKA: Source = Source::Kafka {
    incarnation: 1,
    partition: 0,
};

fn at(second: u64) -> Time {
    Time::from_millis(1_772_359_200_000) + seconds(second)
}

fn version(version: i64, second: u64) -> Option<String> {
    Some(cart_at("c1", version, "w1", at(second)))
}

#[test]
fn a_null_value_removes_earlier_states_and_their_copies_until_a_higher_version() {
    assert_eq!(
        in_every_order(&[(KAFKA, 0, version(1, 0)), (KAFKA, 1, None), (KAFKA, 2, version(1, 0))]),
        None
    );
    assert_eq!(
        in_every_order(&[(KAFKA, 0, version(5, 0)), (KAFKA, 1, None), (KAFKA, 2, version(3, 2))]),
        None
    );
    assert_eq!(
        in_every_order(&[(KAFKA, 0, version(1, 0)), (KAFKA, 9, None), (KAFKA, 2, version(2, 2))]),
        version(2, 2)
    );
}

#[test]
fn a_null_value_is_compared_by_time_with_a_state_that_came_another_way() {
    assert_eq!(
        in_every_order(&[(KAFKA, 5, None), (Source::Post, 9, version(1, 4))]),
        None
    );
    assert_eq!(
        in_every_order(&[(Source::Post, 0, version(1, 6)), (KAFKA, 5, None)]),
        version(1, 6)
    );
}

#[test]
fn of_equal_versions_the_later_wins_unless_one_is_a_removal() {
    let other = version(1, 0).map(|cart| with(cart, r#""note":1"#));
    assert_eq!(
        in_every_order(&[(KAFKA, 0, version(1, 0)), (KAFKA, 0, other.clone())]),
        other
    );
    assert_eq!(
        in_every_order(&[(KAFKA, 0, version(1, 0)), (KAFKA, 0, other), (KAFKA, 0, version(1, 0))]),
        version(1, 0)
    );
    assert_eq!(
        in_every_order(&[(KAFKA, 0, Some(deleted("c1", 1))), (KAFKA, 0, version(1, 0))]),
        None
    );
}
