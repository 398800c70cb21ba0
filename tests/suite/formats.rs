//! What earlier releases stored still opens. The files in tests/fixtures/format-1 never change:
//! a new format gets a new folder.

use std::fmt::Debug;

use cart_replica::blob::Blob;
use cart_replica::event::{Batch, Entry, Record, Source};
use cart_replica::postgres::feed::News;
use cart_replica::time::Time;

use crate::harness::{cart_at, decoder, deleted, with};
use crate::support::ROOT;

const TIME: Time = Time(1_772_359_200_000_000_000);
const KAFKA: Source = Source::Kafka {
    incarnation: 1_772_359_200_000,
    partition: 3,
};

fn assert_opens<T: Blob + PartialEq + Debug>(name: &str, value: &T) {
    let path = format!("{ROOT}/tests/fixtures/format-1/{name}.bin");
    assert_eq!(&T::from_blob(&std::fs::read(path).unwrap()).unwrap(), value);
}

#[test]
fn format_1_of_tasks_dead_letters_entries_and_the_feed_opens() {
    let decoder = decoder("events = { keep = [], sum = ['total'], filter.status = ['active'] }");
    let state = |status| {
        with(
            cart_at("c1", 7, r"\u00e9", TIME),
            &format!(r#""total":12.50,"status":"{status}""#),
        )
    };
    let null = Record {
        offset: 5,
        time: Some(Time(1)),
        key: Some("c1".into()),
        value: None,
    };
    assert_opens(
        "batch",
        &Batch {
            source: KAFKA,
            records: vec![null.clone(), Record::posted(6, state("active"))],
        },
    );

    let mut changes = Vec::new();
    for (name, json) in [
        ("active", state("active")),
        ("filtered", state("paid")),
        ("deleted", deleted("c1", 7)),
    ] {
        let mut entry = Entry::default();
        for (source, record) in [(KAFKA, null.clone()), (Source::Post, Record::posted(9, json))] {
            entry.apply(&decoder.decode(source, &record, TIME).unwrap().unwrap().statement);
        }
        assert_opens(name, &entry);
        assert_eq!(
            entry.served().ok().map(|cart| cart.digest()),
            (name == "active").then_some(-7_184_171_389_102_656_068)
        );
        changes.push(entry.change("c1"));
    }
    assert_opens("news", &News { newest: TIME, changes });
}
