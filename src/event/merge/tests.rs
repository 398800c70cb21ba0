//! The merge against the models, and its rules one by one.

use fastrand::Rng;

use super::*;
use crate::event::{Record, Source};
use crate::model::{self, cart_at, decoder, deleted, seconds, with};

const KAFKA: Source = Source::Kafka {
    incarnation: 1,
    partition: 0,
};
const READ_AGAIN: Source = Source::Kafka {
    incarnation: 2,
    partition: 0,
};

fn served(entries: &BTreeMap<String, Entry>) -> Vec<String> {
    let carts = entries.values().filter_map(|entry| entry.served().ok());
    carts.map(|cart| cart.json.to_string()).collect()
}

#[test]
fn the_merge_equals_the_model_in_any_order() {
    for seed in 0..4000 {
        let rng = &mut Rng::with_seed(seed);
        let history = model::history(rng, "c", 2, 1 + seed as usize % 16);
        let one = Entry::of_all(&model::delivered(rng, &history));
        let other = Entry::of_all(&model::delivered(rng, &history));
        let expected: Vec<String> = model::model(&history).into_values().map(|cart| cart.json).collect();
        assert_eq!(served(&one), expected, "seed {seed}: {history:#?}");
        assert_eq!(one, other, "seed {seed}");
    }
}

#[test]
fn a_cart_that_lives_many_lives_is_in_any_order_as_its_producer_left_it() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let (history, last_state) = model::lives(rng, "c", 1 + seed as usize % 30);
        let entries = Entry::of_all(&model::delivered(rng, &history));
        assert_eq!(
            served(&entries),
            Vec::from_iter(last_state),
            "seed {seed}: {history:#?}"
        );
    }
}

fn permutations(readings: &[Reading]) -> Vec<Vec<Reading>> {
    if readings.is_empty() {
        return vec![Vec::new()];
    }
    let mut orders = Vec::new();
    for first in 0..readings.len() {
        for rest in permutations(&[&readings[..first], &readings[first + 1..]].concat()) {
            orders.push([vec![readings[first].clone()], rest].concat());
        }
    }
    orders
}

/// A record's source, key, time in seconds, and value.
type Sent<'a> = (Source, &'a str, u64, Option<String>);

fn read(records: &[Sent]) -> Vec<Reading> {
    let read_one = |(offset, (source, key, second, value)): (i64, &Sent)| {
        let record = Record {
            offset,
            time: Some(at(*second)),
            key: Some((*key).to_owned().into()),
            value: value.clone().map(Into::into),
            ..Record::default()
        };
        decoder("").decode(*source, &record, at(1000)).unwrap()
    };
    (0..).zip(records).map(read_one).collect()
}

/// What is served after these records, in every order of work.
fn in_every_order(records: &[Sent]) -> Option<String> {
    let orders = permutations(&read(records));
    let mut outcomes: Vec<_> = orders.iter().map(|order| served(&Entry::of_all(order)).pop()).collect();
    outcomes.dedup();
    assert_eq!(outcomes.len(), 1, "the order of work mattered");
    outcomes.remove(0)
}

/// For records of one partition, under the cart's id.
fn after(values: &[Option<String>]) -> Option<String> {
    let records: Vec<Sent> = values.iter().map(|value| (KAFKA, "c1", 9, value.clone())).collect();
    in_every_order(&records)
}

fn at(second: u64) -> Time {
    Time::from_millis(1_772_359_200_000) + seconds(second)
}

fn version(version: i64, second: u64) -> Option<String> {
    Some(cart_at("c1", version, "w1", at(second)))
}

#[test]
fn a_null_value_removes_earlier_states_and_their_copies() {
    assert_eq!(after(&[version(1, 0), None, version(1, 0)]), None);
    assert_eq!(after(&[version(3, 2), version(5, 4), None, version(3, 2)]), None);
}

#[test]
fn a_higher_version_or_a_later_time_brings_a_cart_back_and_versions_start_again() {
    assert_eq!(after(&[version(1, 5), None, version(2, 2)]), version(2, 2));
    assert_eq!(after(&[version(7, 0), None, version(0, 1)]), version(0, 1));
    let copies = [version(7, 0), None, version(1, 2), version(0, 1), version(7, 0)];
    assert_eq!(after(&copies), version(1, 2));
    assert_eq!(
        after(&[version(7, 0), None, version(0, 1), None, version(1, 1)]),
        version(1, 1)
    );
    assert_eq!(
        after(&[version(7, 0), None, version(0, 1), Some(deleted("c1", 1))]),
        None
    );
}

#[test]
fn what_debezium_sends_after_a_null_value_brings_the_cart_back_whatever_it_says() {
    let row = |number, second| version(number, second).map(|cart| with(cart, r#""__deleted":"false""#));
    assert_eq!(after(&[row(1, 0), None, row(1, 0)]), row(1, 0));
    assert_eq!(after(&[row(7, 5), None, row(1, 0), row(0, 0)]), row(1, 0));
}

#[test]
fn a_null_value_reaches_a_cart_under_a_foreign_key_only_by_that_key_in_that_partition() {
    let elsewhere = Source::Kafka {
        incarnation: 1,
        partition: 1,
    };
    let state = (KAFKA, "user", 0, version(1, 0));
    assert_eq!(in_every_order(&[state.clone(), (KAFKA, "user", 1, None)]), None);
    for other_null in [(KAFKA, "c1", 1, None), (elsewhere, "user", 1, None)] {
        assert_eq!(in_every_order(&[state.clone(), other_null]), state.3);
    }
    let moved = [state, (KAFKA, "other", 1, version(2, 1)), (KAFKA, "user", 2, None)];
    assert_eq!(in_every_order(&moved), version(2, 1));
}

#[test]
fn a_null_value_is_compared_by_time_with_a_state_that_came_another_way() {
    let older = [(KAFKA, "c1", 5, None), (Source::Post, "", 9, version(1, 4))];
    assert_eq!(in_every_order(&older), None);
    let newer = [(Source::Post, "", 0, version(1, 6)), (KAFKA, "c1", 5, None)];
    assert_eq!(in_every_order(&newer), version(1, 6));
}

#[test]
fn a_cart_that_came_back_after_a_null_value_stays_when_a_copy_comes_another_way() {
    let sent = |source| vec![(source, "c1", 5, None), (source, "c1", 6, version(2, 4))];
    for copy in [
        sent(Source::Post).split_off(1),
        sent(READ_AGAIN).split_off(1),
        sent(READ_AGAIN),
    ] {
        assert_eq!(in_every_order(&[sent(KAFKA), copy].concat()), version(2, 4));
    }
}

#[test]
fn of_equal_versions_the_later_wins_unless_one_is_a_removal() {
    let first = version(1, 0);
    let other = version(1, 0).map(|cart| with(cart, r#""note":1"#));
    assert_eq!(after(&[first.clone(), other.clone()]), other);
    assert_eq!(after(&[first.clone(), other, first.clone()]), first);
    assert_eq!(after(&[Some(deleted("c1", 1)), first]), None);
}

#[test]
fn an_entry_stays_small_whether_versions_rise_stand_or_fall() {
    for (step, states, traces) in [(1, 1, 0), (0, 1, MAX_TRACES), (-1, MAX_STATES, 0)] {
        let sent = |nth: i64| (KAFKA, "c1", 0, version(500 + step * nth, nth.unsigned_abs()));
        let mut records: Vec<Sent> = (0..100).map(sent).collect();
        let entry = &Entry::of_all(&read(&records))["c1"];
        assert_eq!((entry.states.len(), entry.traces.len()), (states, traces));
        assert_eq!(entry.winner().unwrap().version, Version(500.max(500 + step * 99)));

        records.insert(99, (KAFKA, "c1", 0, None));
        assert_eq!(served(&Entry::of_all(&read(&records))).pop(), sent(99).3);
    }
}
