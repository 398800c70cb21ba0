//! Null values, through real pods.

use cart_replica::time::Time;

use crate::harness::sse::Stream;
use crate::harness::{cart, cart_at, message, seconds};
use crate::support::kafka::Message;
use crate::support::pod::Replica;
use crate::support::until_eq;

#[test]
fn a_null_value_removes_more_carts_than_one_write_takes_and_no_answer_comes_before_it_has() {
    let replica = Replica::with_kafka(2, "");
    let under = |key: &str, id: String, partition| Message::new(key, cart(&id, 1, "w1")).on(partition);
    replica
        .topic()
        .publish((0..12_000).map(|number| under("all", format!("c{number}"), 0)));
    replica.topic().publish([
        under("all", "elsewhere".to_owned(), 1),
        under("other", "other".to_owned(), 0),
    ]);
    let [pod, _other] = replica.pods();
    assert_eq!(pod.fresh("/count/by-warehouse?warehouse_id=w1").json()["count"], 12_002);
    replica
        .topic()
        .publish([Message::null("all").on(0), under("all", "after".to_owned(), 0)]);
    assert_eq!(pod.carts_in("w1"), ["after@1", "elsewhere@1", "other@1"]);
}

#[test]
fn a_watcher_is_told_that_a_cart_went_before_its_versions_start_again() {
    let replica = Replica::with_kafka(1, "");
    replica
        .topic()
        .publish([Message::new("c1", cart_at("c1", 7, "w1", Time::system() - seconds(5)))]);
    let pod = replica.pod();
    let mut watcher = Stream::open(&pod, "/watch/by-warehouse?warehouse_id=w1");
    // One write then has both.
    let pause = pod.hang("worker");
    replica.topic().publish([Message::null("c1"), message("c1", 0, "w1")]);
    until_eq(
        || replica.sql().number("SELECT sum(next_offset)::bigint FROM positions"),
        3,
    );
    std::fs::remove_file(pause).unwrap();
    let events = [(); 4].map(|()| watcher.change());
    assert_eq!(
        events.clone().map(|(name, _)| name),
        ["snapshot", "synced", "remove", "upsert"]
    );
    assert_eq!(events[3].1["version"], 0);
}

#[test]
fn the_keys_of_carts_that_are_forgotten_are_forgotten_too() {
    let replica = Replica::with_kafka(1, "store.gc_every = '200ms'");
    replica.topic().publish([
        Message::new("old", cart("c1", 1, "w1")),
        Message::new("used", cart("c2", 1, "w1")),
    ]);
    let pod = replica.pod();
    let sql = replica.sql();
    let age_by = |interval: &str| {
        for table in ["record_keys", "keyed_carts"] {
            sql.run(&format!(
                "UPDATE {table} SET touched_at = touched_at - interval '{interval}'"
            ));
        }
    };
    age_by("6 hours");
    replica.topic().publish([Message::new("used", cart("c2", 2, "w1"))]);
    assert_eq!(pod.carts_in("w1"), ["c1@1", "c2@2"]);
    age_by("1 hour");
    until_eq(
        || sql.number("SELECT (SELECT count(*) FROM record_keys) + (SELECT count(*) FROM keyed_carts)"),
        2,
    );
    replica.topic().publish([Message::null("used")]);
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
}
