//! What an erasure reaches, and what it leaves.

use super::*;
use crate::event::{Decoder, Record, Schemas, Source};
use crate::model::{cart_at, decoder, deleted, seconds, with};

const UNTIL: Time = Time(1_772_359_200_000_000_000);
const KAFKA: Source = Source::Kafka {
    incarnation: 1,
    partition: 0,
};

fn rules(more: &str) -> Decoder {
    decoder(&format!(
        "indexes.user = 'user_id'\nevents.filter.status = ['null']\n{more}"
    ))
}

/// Of the cart `c1`, and the user `7`.
fn erasures() -> Erasures {
    let index = rules("").rules().indexes["user"].clone();
    let erased = [(Digest::of_id("c1"), None), (Digest::of_key(&index, "7"), Some(index))];
    let mut erasures = Erasures::default();
    erasures.extend(erased.map(|(digest, index)| Erasure {
        digest,
        index,
        until: UNTIL,
    }));
    erasures
}

fn record(key: &str, value: Option<&str>, time: Time) -> Record {
    Record {
        key: Some(key.to_owned().into()),
        value: value.map(|value| value.to_owned().into()),
        time: Some(time),
        ..Record::default()
    }
}

#[test]
fn a_digest_is_part_of_the_stored_format() {
    assert_eq!(Digest::of_id("c1").0[..4], [92, 49, 142, 44]);
}

#[test]
fn events_up_to_its_time_are_dropped_or_emptied_and_later_ones_pass() {
    let decoder = rules("");
    let later = UNTIL + seconds(1);
    let of_user = |time, members: &str| Some(with(cart_at("c2", 1, "w1", time), members));
    for (value, sent, expected) in [
        (Some(cart_at("c1", 1, "w1", UNTIL)), later, "dropped"),
        (Some(cart_at("c1", 1, "w1", later)), UNTIL, "whole"),
        (Some(deleted("c1", 1)), UNTIL, "dropped"),
        (Some(deleted("c1", 1)), later, "whole"),
        (None, UNTIL, "dropped"),
        (None, later, "whole"),
        (of_user(UNTIL, r#""user_id":7"#), later, "emptied"),
        (of_user(UNTIL, r#""user_id":"7","status":"paid""#), later, "emptied"),
        (of_user(later, r#""user_id":7"#), later, "whole"),
        (of_user(UNTIL, r#""user_id":"c1""#), UNTIL, "whole"),
    ] {
        let reading = decoder
            .decode(KAFKA, &record("c1", value.as_deref(), sent), later)
            .unwrap();
        let event = &reading.events[0];
        let fate = match erasures().sift(event.clone(), decoder.index_fields()) {
            None => "dropped",
            Some(left) if left == *event => "whole",
            Some(left) => {
                assert!(left.keys.is_none() && left.state().unwrap().content == Content::Deleted);
                "emptied"
            }
        };
        assert_eq!(fate, expected, "{value:?}");
    }
}

#[test]
fn a_refused_record_is_known_by_its_states_its_broken_text_or_its_key() {
    let transform = "events.transform = '{cart_id: .basket}'";
    for (settings, key, value, is_reached) in [
        ("", "k", r#"{"cart_id":"\u0063\u0031"}"#, true),
        ("", "k", r#"[{"cart_id":"c2"},{"cart_id":"c3","user_id":7.0}]"#, true),
        ("", "k", r#"{"cartId" : "c1"}"#, true),
        ("", "k", r#"{"note":"a \" b","user_id": 7,"items":[{"sk"#, true),
        ("", "c1", "not JSON", true),
        ("", "7", "not JSON", true),
        (transform, "k", r#"{"basket":"c1"}"#, true),
        (
            "",
            "c1",
            r#"{"cart_id":"c2","version":7,"note":"c1","gift":{"cart_id":"c1"}}"#,
            false,
        ),
        ("", "7", r#"{"cart_id":"c2"}"#, false),
        ("", "k", r#"{"cart_id":"c11","user_id":7"#, false),
    ] {
        let decoder = rules(settings);
        let reaches = |sent| {
            let record = record(key, Some(value), sent);
            let road = decoder.road(&Schemas::None, KAFKA, &record, UNTIL + seconds(9));
            assert!(road.read().is_err(), "{value}");
            erasures().reaches_remains(&road.remains(), &decoder.rules().id)
        };
        assert_eq!(
            (reaches(UNTIL), reaches(UNTIL + seconds(1))),
            (is_reached, false),
            "{value}"
        );
    }
}

#[test]
fn a_refused_record_leads_to_a_cart_only_if_it_surely_has_the_key() {
    let decoder = decoder("indexes.user = 'user.id'");
    let rules = decoder.rules();
    for (value, cart) in [
        (r#"{"cart_id":1,"user":{"id":42}}"#, Some("1")),
        (r#"{"cart_id":1,"userId":42}"#, Some("1")),
        (r#"{"cart_id":1,"items":[{"id":42}]}"#, None),
        (r#"{"cart_id":1,"items":[{"id":42}"#, None),
        (r#"[{"cart_id":1,"user":{"id":42}},{"cart_id":2}]"#, None),
        ("not JSON", None),
    ] {
        let record = record("42", Some(value), UNTIL);
        let remains = decoder.road(&Schemas::None, KAFKA, &record, UNTIL).remains();
        assert_eq!(
            remains
                .cart_with_key(&rules.id, &rules.indexes["user"], "42")
                .as_deref(),
            cart,
            "{value}"
        );
    }
}
