//! What real Debezium sent, as recorded in tests/fixtures/debezium.

use std::process::Command;

use cart_replica::event::{Record, Source};
use cart_replica::time::Time;

use crate::harness::{assert_mentions, hole};
use crate::model::decoder;
use crate::support::kafka::Message;
use crate::support::pod::{Finished, Replica};
use crate::support::{ROOT, postgres};

const FOREVER: &str = "cache.window = '90years'\nstore.retention = '90years'\nevents.format = 'debezium'\n";

#[test]
#[ignore = "rewrites the fixtures: scripts/record-debezium runs it"]
fn record_the_fixtures() {
    let server = postgres::start("wal_level = logical");
    for (name, schemas, identity) in [
        ("wrapped", "true", "DEFAULT"),
        ("bare", "false", "DEFAULT"),
        ("full", "true", "FULL"),
    ] {
        let mut java = Command::new("java");
        java.current_dir(format!("{ROOT}/tests/fixtures/debezium")).args([
            "-Dfile.encoding=UTF-8",
            "-cp",
            &format!("{ROOT}/target/jars/debezium/*"),
            "Recorder.java",
        ]);
        Finished::of(
            java.args([
                &server.port.to_string(),
                &server.password,
                &format!("{name}.tsv"),
                schemas,
                identity,
            ]),
            b"",
        )
        .success();
        assert_eq!(recorded(name).len(), 10);
    }
}

fn recorded(name: &str) -> Vec<Message> {
    let text = std::fs::read_to_string(format!("{ROOT}/tests/fixtures/debezium/{name}.tsv")).unwrap();
    let bytes = |text: &str| (!text.is_empty()).then(|| text.as_bytes().to_vec());
    text.lines()
        .map(|line| line.split_once('\t').unwrap())
        .map(|(key, value)| Message {
            key: bytes(key),
            value: bytes(value),
            ..Message::default()
        })
        .collect()
}

/// The cart that a recorded message gives, or its refusal.
fn read(settings: &str, message: &Message) -> String {
    let record = Record::posted(0, message.value.clone().unwrap());
    match decoder(&format!("{FOREVER}{settings}")).decode(Source::Post, &record, Time::system()) {
        Ok(reading) => reading.events[0].state().unwrap().cart().unwrap().json.to_string(),
        Err(refusal) => refusal.0,
    }
}

#[test]
fn a_table_s_snapshot_inserts_updates_and_deletes_are_served() {
    let replica = Replica::with_kafka(
        1,
        &format!("{FOREVER}events.sum = ['total']\nevents.keep = ['items.sku']"),
    );
    replica.topic().publish(recorded("full"));
    let pod = replica.pod();
    // The recording ends with a truncation.
    assert_mentions(
        &hole(&pod, "/count/by-warehouse", "truncated"),
        &["table was truncated"],
    );
    hole(&pod, "/get/by-id?cart_id=large", "truncated");
    replica.run(&["holes", "accept"]).success();
    assert_eq!(pod.carts_in("w1"), ["large@2", "snapshot@3", "updated@2"]);
    assert_eq!(
        pod.get("/count/by-warehouse").text(),
        r#"{"groups":[{"warehouse_id":"w1","count":3,"sum":{"total":219.98}}]}"#
    );
    assert_mentions(
        &pod.get("/get/by-id?cart_id=large").text(),
        &[r#""total":200.00,"items":[{"sku":"big"}]}"#],
    );
    crate::support::until_eq(|| pod.metric("events_ignored_total"), 1.0);
    let letters = replica.dead_letters();
    assert_eq!(letters.len(), 1);
    assert_mentions(letters[0]["cause"].as_str().unwrap(), &["truncated"]);
}

#[test]
fn a_delete_removes_by_its_key_though_its_other_columns_are_filler() {
    for name in ["wrapped", "bare"] {
        let [insert, delete, null] = [3, 4, 5].map(|nth| recorded(name)[nth].clone());
        assert_mentions(
            str::from_utf8(delete.value.as_ref().unwrap()).unwrap(),
            &[r#""version":0"#, "1970-01-01"],
        );
        let replica = Replica::with_kafka(1, FOREVER);
        let pod = replica.pod();
        pod.post(insert.value.clone().unwrap());
        assert_eq!(pod.carts_in("w1"), ["deleted@7"]);
        pod.post(delete.value.unwrap());
        assert!(pod.carts_in("w1").is_empty());

        let replica = Replica::with_kafka(1, FOREVER);
        replica.topic().publish([insert, null]);
        assert!(replica.pod().carts_in("w1").is_empty() && replica.dead_letters().is_empty());
    }
}

#[test]
fn with_a_schema_numerics_are_numbers_and_jsonb_is_json() {
    assert_eq!(
        read("", &recorded("wrapped")[0]),
        r#"{"cart_id":"snapshot","version":3,"updated_at":"2026-03-01T10:00:00.000000Z","created_at":1772355600123456,"warehouse_id":"w1","total":19.99,"weight":0.125,"discounts":[-0.05,10.00],"items":[{"sku":"Молоко","price":1.50}],"note":null,"photo":null,"tags":null,"codes":null,"guids":null}"#
    );
    assert_mentions(
        &read(
            "events.updated_at = 'created_at'\nevents.keep = []",
            &recorded("wrapped")[0],
        ),
        &[r#""version":3,"created_at":1772355600123456"#],
    );
}

#[test]
fn without_a_schema_what_cannot_be_read_is_refused_by_name() {
    let snapshot = &recorded("bare")[0];
    assert_mentions(&read("", snapshot), &[r#""total":"B88=""#]);
    assert_mentions(
        &read("events.sum = ['total']", snapshot),
        &["`total`", "decimal.handling.mode"],
    );
    assert_mentions(
        &read("events.keep = ['items.sku']", snapshot),
        &["`items`", "schemas.enable"],
    );
    let with_total = |total| {
        Message::new(
            "",
            str::from_utf8(snapshot.value.as_ref().unwrap())
                .unwrap()
                .replace(r#""B88=""#, total),
        )
    };
    assert_mentions(
        &read("events.sum = ['total']", &with_total(r#""1234""#)),
        &["decimal.handling.mode"],
    );
    assert_mentions(
        &read("events.sum = ['total']", &with_total(r#""19.99""#)),
        &[r#""total":"19.99""#],
    );
}

#[test]
fn an_unchanged_large_column_is_refused_if_it_is_kept_and_harmless_if_not() {
    for name in ["wrapped", "bare"] {
        let update = &recorded(name)[7];
        for column in ["items", "items.sku", "note", "photo", "tags", "codes", "guids"] {
            assert_mentions(
                &read(&format!("events.keep = ['{column}']"), update),
                &[&column[..4], "REPLICA IDENTITY FULL"],
            );
        }
        assert_eq!(
            read("events.keep = []", update),
            r#"{"cart_id":"large","version":2,"updated_at":"2026-03-01T10:03:00.000000Z","warehouse_id":"w1"}"#
        );
    }
}

#[test]
fn an_envelope_under_the_default_format_names_the_setting() {
    for name in ["wrapped", "bare"] {
        let refusal = decoder("").decode(
            Source::Post,
            &Record::posted(0, recorded(name)[0].value.clone().unwrap()),
            Time::system(),
        );
        assert_mentions(&refusal.unwrap_err().0, &["Debezium", "events.format"]);
    }
}
