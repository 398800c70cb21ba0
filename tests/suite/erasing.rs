//! `erase` and `erasures`.

use std::sync::atomic::{AtomicBool, Ordering};

use cart_replica::postgres::{Mode, erasures};
use cart_replica::time::Time;
use serde_json::json;

use crate::harness::sse::Stream;
use crate::harness::{assert_mentions, cart, cart_at, database, deleted, posted, reject_where, seconds, with, write};
use crate::support::kafka::Message;
use crate::support::pod::{Finished, Replica};
use crate::support::{block_on, postgres, until};

const RULES: &str = "indexes = { warehouse = 'warehouse_id', user = 'user_id' }\nevents.filter.status = ['null']";

/// Every byte that the schema holds: all its rows as text, and each binary value, decompressed if it can be.
fn everything_in(replica: &Replica) -> String {
    let sql = replica.sql();
    let tables = sql.run("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()");
    let mut text = String::new();
    for row in tables
        .iter()
        .flat_map(|table| sql.run(&format!("SELECT to_jsonb(whole) FROM {table} whole")))
    {
        text += &row;
        for hex in row
            .split(r#""\\x"#)
            .skip(1)
            .map(|rest| &rest[..rest.find('"').unwrap()])
        {
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            let bytes: Vec<u8> = (0..hex.len()).step_by(2).map(byte).collect();
            let inflated = bytes.get(1..).and_then(|frame| zstd::decode_all(frame).ok());
            text += &String::from_utf8_lossy(&inflated.unwrap_or(bytes));
        }
    }
    text
}

#[track_caller]
fn assert_forgotten(replica: &Replica) {
    let text = everything_in(replica);
    assert_mentions(&text, &["other-user", "other-street", "other-letter"]);
    let trace = text
        .find("SECRET")
        .map(|at| text[..at + 20].chars().rev().take(300).collect::<Vec<_>>());
    assert_eq!(trace.map(|trace| trace.iter().rev().collect::<String>()), None);
}

#[test]
fn after_erase_the_schema_holds_nothing_of_the_shopper_even_if_the_topic_is_read_again() {
    let replica = Replica::with_kafka(2, RULES);
    let pods: [_; 2] = replica.pods();
    let now = Time::system();
    let theirs = |id, version, time| {
        with(
            cart_at(id, version, "w1", time),
            r#""user_id":"SECRET-user","street":"SECRET-street""#,
        )
    };
    let as_guest = with(cart_at("active", 1, "w1", now), r#""street":"SECRET-as-guest""#);
    replica.topic().publish([Message::new("guest", as_guest)]);
    assert_eq!(pods[0].carts_in("w1"), ["active@1"]);
    let other = with(
        cart("other", 1, "w1"),
        r#""user_id":"other-user","street":"other-street""#,
    );
    replica.topic().publish([
        Message::new("other", other),
        Message::new("other", r#"{"cart_id":"other","note":"other-letter"}"#),
        Message::new("SECRET-user", theirs("active", 2, now)),
        Message::new("ahead", theirs("ahead", 1, now + seconds(500))),
        Message::new("expired", theirs("expired", 1, now - seconds(3 * 3600))),
        Message::new("paid", with(theirs("paid", 1, now), r#""status":"paid""#)),
        Message::new("deleted", theirs("deleted", 1, now)),
        Message::new("nulled", theirs("nulled", 1, now)),
        Message::null("nulled"),
        // A rival that loses is kept too.
        Message::new("rival", cart_at("rival", 9, "w1", now - seconds(9))),
        Message::new("rival", theirs("rival", 1, now)),
        Message::new("active", r#"{"cart_id":"active","version":"SECRET-version"}"#),
        Message::new("cut", r#"{"cart_id":"cut","user_id":"SECRET-user","str"#),
        Message::new("cut", "SECRET-binary"),
    ]);
    pods[0].post(theirs("posted", 1, now));
    assert_eq!(pods[1].carts_in("w1").len(), 6);
    replica
        .topic()
        .publish([Message::new("deleted", deleted("deleted", 2))]);
    let mut stream = Stream::open(&pods[1], "/watch/by-user?user_id=SECRET-user&max_staleness=0s");
    assert_eq!(stream.next().unwrap().1["count"], 3);
    assert_eq!(stream.next().unwrap().0, "synced");
    assert_mentions(&everything_in(&replica), &["SECRET-as-guest", "SECRET-binary"]);

    let sql = replica.sql();
    sql.run("CREATE TEMPORARY TABLE saved AS TABLE dead_letters");
    let erased = replica.run(&["erase", "--by", "user", "SECRET-user"]).json();
    assert_eq!(erased, json!({"carts": 8, "dead_letters": 3}));
    assert_forgotten(&replica);
    for pod in &pods {
        assert_eq!(pod.carts_in("w1"), ["other@1"]);
    }
    assert!((0..3).all(|_| stream.change().0 == "remove"));
    // As a run leaves them that is cut short once the carts are gone.
    sql.run("INSERT INTO dead_letters OVERRIDING SYSTEM VALUE TABLE saved ON CONFLICT DO NOTHING");
    assert_eq!(
        replica.run(&["erase", "--by", "user", "SECRET-user"]).json()["dead_letters"],
        3
    );
    assert_mentions(&replica.run(&["explain", "active"]).success(), &["erased"]);

    // As well as what the store has never seen.
    replica.topic().publish([Message::new("late", theirs("late", 1, now))]);
    drop(pods);
    replica
        .sql()
        .run("DELETE FROM topics; DELETE FROM positions; DELETE FROM probes; DELETE FROM dead_letters");
    assert_eq!(replica.pod().carts_in("w1"), ["other@1"]);
    assert_forgotten(&replica);

    let erasures = replica.run(&["erasures", "export"]).success();
    assert!(!erasures.contains("SECRET"));
    for is_imported_first in [true, false] {
        let next = Replica::on(&postgres::shared_url(), replica.topic.clone(), "");
        let early_pod = (!is_imported_first).then(|| next.pod());
        Finished::of(&mut next.command(&["erasures", "import"]), erasures.as_bytes()).success();
        assert_eq!(early_pod.unwrap_or_else(|| next.pod()).carts_in("w1"), ["other@1"]);
        assert_forgotten(&next);
    }
}

#[test]
fn an_erased_event_whose_write_keeps_failing_leaves_no_dead_letter() {
    let replica = Replica::with_kafka(1, RULES);
    let pod = replica.pod();
    let earlier = Time::system() - seconds(60);
    let of_user = |id, user| Message {
        millis: Some(earlier.0 / 1_000_000),
        ..Message::new(
            id,
            with(cart_at(id, 1, "w1", earlier), &format!(r#""user_id":"{user}""#)),
        )
    };
    replica.run(&["erase", "--by", "user", "SECRET-user"]).success();
    reject_where(&replica.sql(), "new.id IN ('theirs', 'other')");
    replica
        .topic()
        .publish([of_user("theirs", "SECRET-user"), of_user("other", "other-user")]);
    pod.fresh("/count/by-warehouse");
    let letters = replica.dead_letters();
    assert_eq!(letters.len(), 1);
    assert_mentions(letters[0]["payload"].as_str().unwrap(), &["other-user"]);
}

#[test]
fn erase_frees_a_cart_from_an_absurd_version() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let earlier = cart("c1", 2, "w1");
    pod.post([cart("c1", i64::MAX, "w1"), cart("c2", 1, "w1"), deleted("c1", 3)].join("\n"));
    assert_eq!(pod.carts_in("w1").len(), 2);

    assert_eq!(replica.run(&["erase", "c1", "unknown"]).json()["carts"], 1);
    pod.post(earlier);
    assert_eq!(pod.carts_in("w1"), ["c2@1"]);
    pod.post(cart("c1", 1, "w1"));
    assert_eq!(pod.carts_in("w1"), ["c1@1", "c2@1"]);
    pod.post(deleted("c1", 4));
    assert_eq!(pod.carts_in("w1"), ["c2@1"]);
    for wrong in [
        &["erase"][..],
        &["erase", "--by", "user", "u1"],
        &["erase", "--by", "warehouse", "w1", "w2"],
    ] {
        assert_eq!(replica.run(wrong).code, 2, "{wrong:?}");
    }
}

#[test]
fn erase_waits_for_a_write_that_has_not_heard_of_it() {
    let replica = Replica::without_kafka("");
    let database = database(&replica);
    let tx = block_on(database.begin(Mode::Durable)).unwrap();
    assert!(block_on(erasures::hold(&tx)).unwrap().is_none());
    let has_ended = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            replica.run(&["erase", "c1"]).success();
            has_ended.store(true, Ordering::Relaxed);
        });
        let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND objid = hashtext(current_schema())::oid";
        until("the erasure waits, or is over", || {
            has_ended.load(Ordering::Relaxed) || replica.sql().number(waiting) > 0
        });
        block_on(write(
            &tx,
            posted(0, &cart_at("c1", 1, "w1", Time::system() - seconds(60))),
        ))
        .unwrap();
        block_on(tx.commit()).unwrap();
    });
    assert_eq!(replica.sql().number("SELECT count(*) FROM carts"), 0);
}
