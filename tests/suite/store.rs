//! How caches follow the store, and what the collector may take from it.

use std::time::{Duration, Instant};

use cart_replica::postgres::upkeep::{self, Collection};
use cart_replica::postgres::{Database, Mode, Tx, feed};

use crate::harness::{assert_mentions, cart, database, deleted, hole, opened_database, posted, seconds, with, write};
use crate::support::pod::Replica;
use crate::support::process::Signal;
use crate::support::{block_on, until_eq};

/// A write that has not committed yet.
fn begin_write(database: &Database, event: &str) -> Tx {
    block_on(async {
        let tx = database.begin(Mode::Durable).await.unwrap();
        write(&tx, posted(0, event)).await.unwrap();
        tx
    })
}

fn trim(database: &Database) {
    block_on(async {
        let tx = database.begin(Mode::Lazy).await.unwrap();
        feed::trim(&tx, Duration::ZERO).await.unwrap();
        tx.commit().await.unwrap();
    });
}

#[test]
fn a_late_commit_reaches_every_cache_and_an_open_transaction_delays_nothing() {
    let replica = Replica::without_kafka("");
    let (pods, database, unrelated) = (replica.pods::<2>(), database(&replica), replica.sql());
    unrelated.run("BEGIN; SELECT pg_current_xact_id()");
    let late = begin_write(&database, &cart("late", 1, "w1"));
    pods[0].post(cart("prompt", 1, "w1"));
    pods.iter().for_each(|pod| assert_eq!(pod.carts_in("w1"), ["prompt@1"]));

    block_on(late.commit()).unwrap();
    for pod in &pods {
        assert_eq!(pod.carts_in("w1"), ["late@1", "prompt@1"]);
        assert_eq!(
            (
                pod.metric(r#"refreshes_total{kind="full"}"#),
                pod.metric("audit_differences_total")
            ),
            (1.0, 0.0)
        );
    }
}

#[test]
fn a_pod_that_was_away_while_the_feed_was_trimmed_loads_in_full() {
    let replica = Replica::without_kafka("");
    let (pod, database) = (replica.pod(), database(&replica));
    trim(&database);
    pod.fresh("/count/by-warehouse");
    assert_eq!(pod.metric(r#"refreshes_total{kind="full"}"#), 1.0);

    pod.process.signal(Signal::SIGSTOP);
    block_on(begin_write(&database, &cart("c1", 1, "w1")).commit()).unwrap();
    crate::support::until("the feed is empty", || {
        // The stopped pod may hold the collector's lock until Postgres ends its session.
        let trimmed = block_on(async {
            let tx = database.begin(Mode::Lazy).await?;
            feed::trim(&tx, Duration::ZERO).await?;
            tx.commit().await
        });
        trimmed.is_ok() && replica.sql().number("SELECT count(*) FROM feed") == 0
    });
    pod.process.signal(Signal::SIGCONT);
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    until_eq(
        || {
            (
                pod.metric(r#"refreshes_total{kind="full"}"#),
                pod.metric("audit_differences_total"),
            )
        },
        (2.0, 0.0),
    );
}

#[test]
fn the_audit_repairs_and_counts_what_the_feed_did_not_tell() {
    let replica = Replica::without_kafka("");
    let (pod, sql, database) = (replica.pod(), replica.sql(), database(&replica));
    let bulk = (0..2500).map(|number| cart(&format!("bulk{number}"), 1, "w2"));
    pod.post(Vec::from_iter(bulk.chain([cart("a", 1, "w1"), cart("z", 1, "w1")])).join("\n"));
    assert_eq!(pod.carts_in("w1"), ["a@1", "z@1"]);

    sql.run("CREATE RULE mute AS ON INSERT TO feed DO INSTEAD NOTHING");
    for event in [cart("z", 2, "w1"), cart("m", 1, "w1")] {
        block_on(begin_write(&database, &event).commit()).unwrap();
    }
    sql.run("DELETE FROM carts WHERE id = 'a'");
    until_eq(|| pod.carts_in("w1"), ["m@1", "z@2"]);
    assert_eq!(pod.metric("audit_differences_total"), 3.0);
    assert_eq!(pod.carts_in("w2").len(), 2500);
}

#[test]
fn the_collector_spares_a_cart_that_is_being_updated() {
    let replica = Replica::without_kafka("");
    let (database, sql) = (database(&replica), replica.sql());
    for id in ["idle", "revived"] {
        block_on(begin_write(&database, &cart(id, 1, "w1")).commit()).unwrap();
    }
    sql.run("UPDATE carts SET touched_at = now() - interval '1 day'");
    let update = begin_write(&database, &cart("revived", 2, "w1"));
    block_on(async {
        let tx = database.begin(Mode::Lazy).await.unwrap();
        let collection = Collection {
            every: Duration::ZERO,
            retention: seconds(60),
            window: seconds(60),
        };
        upkeep::collect_carts(&tx, collection).await.unwrap().unwrap();
        tx.commit().await.unwrap();
        update.commit().await.unwrap();
    });
    assert_eq!(sql.run("SELECT encode(id, 'escape') FROM carts"), ["revived"]);
}

#[test]
fn the_collector_walks_a_large_store_in_steps() {
    let replica = Replica::without_kafka("store.gc_every = '200ms'");
    let (_pod, sql) = (replica.pod(), replica.sql());
    sql.run(
        "INSERT INTO carts (id, touched_at, has_nulls, entry)
         SELECT n::text::bytea, now() - interval '1 day' * sign(n % 100), false, repeat('x', 1500)::bytea FROM generate_series(1, 20000) n",
    );
    until_eq(|| sql.number("SELECT count(*) FROM carts"), 200);
}

#[test]
fn a_position_from_an_earlier_leader_satisfies_no_probe_of_a_later_one() {
    let replica = Replica::without_kafka("");
    opened_database(&replica);
    let sql = replica.sql();
    sql.run("INSERT INTO topics VALUES ('carts', 'id', 1); INSERT INTO probes VALUES (1, now(), '{100}', '{5}')");
    sql.run("INSERT INTO positions VALUES (1, 0, 150)");
    for (leader_epoch, is_reached) in [(4, "f"), (5, "t"), (6, "t"), (-1, "t")] {
        sql.run(&format!("UPDATE positions SET leader_epoch = {leader_epoch}"));
        assert_eq!(sql.run("SELECT store_as_of('carts') IS NOT NULL"), [is_reached]);
    }
}

#[test]
fn the_as_of_time_is_worked_out_again_after_a_later_probe_or_once_the_clock_has_stepped_back() {
    let replica = Replica::without_kafka("");
    opened_database(&replica);
    let sql = replica.sql();
    sql.run("INSERT INTO topics VALUES ('carts', 'id', 1); INSERT INTO positions VALUES (1, 0, 100)");
    sql.run("INSERT INTO probes VALUES (1, now() - interval '1 min', '{100}', '{-1}')");
    for (known, is_given) in [
        ("NULL", "t"),
        ("at - interval '1 s'", "t"),
        ("at", "f"),
        ("now() + interval '1 h'", "t"),
    ] {
        let follow = format!("follow(current_schema(), 2, (SELECT id FROM epoch), 'carts', NULL, {known})");
        assert_eq!(
            sql.run(&format!("SELECT as_of IS NOT NULL FROM probes, {follow}")),
            [is_given],
            "{known}"
        );
    }
}

#[test]
fn one_collector_s_turn_serves_all_pods_unless_the_clock_has_stepped_back() {
    let replica = Replica::without_kafka("");
    let database = database(&replica);
    let collects = |rest| {
        let tx = block_on(database.begin(Mode::Lazy)).unwrap();
        let collects = block_on(upkeep::become_collector(&tx, seconds(rest))).unwrap();
        block_on(tx.commit()).unwrap();
        collects
    };
    assert_eq!([600, 600, 0].map(collects), [true, false, true]);
    replica
        .sql()
        .run("UPDATE epoch SET collected_at = now() + interval '1 h'");
    assert!(collects(600));
}

#[test]
fn a_load_that_outlasts_the_feed_is_followed_by_the_feed_and_by_no_other_load() {
    let replica = Replica::without_kafka("");
    let (database, sql) = (database(&replica), replica.sql());
    block_on(begin_write(&database, &cart("early", 1, "w1")).commit()).unwrap();
    // The load reads this just after it has taken its snapshot.
    sql.run("BEGIN; LOCK evidence");
    let pod = replica.launch();
    let waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'evidence'::regclass AND NOT granted";
    until_eq(|| sql.number(waiting), 1);
    block_on(begin_write(&database, &cart("late", 1, "w1")).commit()).unwrap();
    (0..3).for_each(|_| trim(&database));
    sql.run("ROLLBACK");
    assert_eq!(pod.carts_in("w1"), ["early@1", "late@1"]);
    assert_eq!(pod.metric(r#"refreshes_total{kind="full"}"#), 1.0);

    (0..3).for_each(|_| trim(&database));
    assert_eq!(sql.number("SELECT count(*) FROM feed WHERE changes IS NOT NULL"), 0);
}

#[test]
fn a_pod_that_is_far_behind_takes_the_feed_page_by_page_in_its_order() {
    let replica = Replica::without_kafka("");
    let (pod, database) = (replica.pod(), database(&replica));
    let hang = pod.hang("refresher");
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(2 << 20).collect();
    for version in 1..=30 {
        let event = cart(&format!("c{}", version % 3), version, "w1");
        block_on(begin_write(&database, &with(event, &format!(r#""note":"{noise}""#))).commit()).unwrap();
    }
    std::fs::remove_file(hang).unwrap();
    assert_eq!(pod.carts_in("w1"), ["c0@30", "c1@28", "c2@29"]);
    let counts = [
        r#"refreshes_total{kind="full"}"#,
        "cache_changes_total",
        "audit_differences_total",
    ];
    assert_eq!(counts.map(|count| pod.metric(count)), [1.0, 30.0, 0.0]);
}

#[test]
fn a_damaged_entry_is_named_and_is_a_hole_and_stops_neither_a_load_nor_a_write() {
    let replica = Replica::without_kafka("");
    let (first, sql) = (replica.pod(), replica.sql());
    first.post(["loaded", "sound", "written"].map(|id| cart(id, 2, "w1")).join("\n"));
    first.carts_in("w1");
    sql.run("UPDATE carts SET entry = substring(entry FOR 9) WHERE id <> 'sound'");
    let export = replica.run(&["export"]);
    assert_eq!((export.code, export.stdout.lines().count()), (1, 1));
    assert_mentions(&export.stderr, &[r#""loaded" is damaged"#, r#""written" is damaged"#]);
    assert_mentions(&replica.run(&["explain", "loaded"]).stderr, &[r#""loaded" is damaged"#]);

    first.post(cart("written", 2, "w1"));
    assert_mentions(&hole(&first, "/count/by-warehouse", "lost"), &["damaged"]);
    let second = replica.pod();
    hole(&second, "/count/by-warehouse", "lost");
    let causes = Vec::from_iter(replica.dead_letters().iter().map(|letter| letter["cause"].to_string()));
    assert!(causes.len() == 2 && causes[0].contains("written") && causes[1].contains("loaded"));

    replica.run(&["holes", "accept"]).success();
    first.post(cart("loaded", 1, "w1"));
    assert_eq!(first.carts_in("w1"), ["sound@2", "written@2"]);
    first.post(cart("loaded", 2, "w1"));
    for pod in [first, second] {
        assert_eq!(pod.carts_in("w1"), ["loaded@2", "sound@2", "written@2"]);
        assert_eq!(pod.metric("audit_differences_total"), 0.0);
    }
}

#[test]
fn a_damaged_removal_still_refuses_an_earlier_state() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    pod.post(deleted("c1", 9));
    pod.carts_in("w1");
    replica.sql().run("UPDATE carts SET entry = substring(entry FOR 2)");
    for version in [5, 8] {
        pod.post(cart("c1", version, "w1"));
        assert!(pod.carts_in("w1").is_empty());
    }
    assert_eq!(replica.dead_letters().len(), 1);
}

#[test]
fn damaged_evidence_is_a_hole_and_stops_neither_a_load_nor_a_trim() {
    let replica = Replica::without_kafka("");
    let (first, sql, database) = (replica.pod(), replica.sql(), database(&replica));
    first.post(cart("c1", 1, "w1"));
    first.carts_in("w1");
    sql.run(r"INSERT INTO feed (evidence) VALUES ('\x02ff')");
    hole(&first, "/count/by-warehouse", "lost");
    (0..2).for_each(|_| trim(&database));
    let second = replica.pod();
    hole(&second, "/count/by-warehouse", "lost");
    replica.run(&["holes", "accept"]).success();
    assert_eq!(second.carts_in("w1"), ["c1@1"]);
}

#[test]
fn the_audit_takes_large_carts_a_few_at_a_time_and_still_reaches_the_last() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let note = format!(r#""note":"{}""#, "x".repeat(600_000));
    pod.post(Vec::from_iter((0..8).map(|id| with(cart(&format!("c{id}"), 1, "w1"), &note))).join("\n"));
    pod.carts_in("w1");
    let (begun, before) = (Instant::now(), pod.metric("audited_carts_total"));
    replica.sql().run("DELETE FROM carts WHERE id = 'c7'");
    until_eq(|| pod.metric("audit_differences_total"), 1.0);
    crate::support::until("it has gone on", || pod.metric("audited_carts_total") >= before + 10.0);
    let (carts, steps) = (
        pod.metric("audited_carts_total") - before,
        begun.elapsed().as_secs() + 2,
    );
    assert!(carts <= 2.0 * steps as f64, "{carts} carts in {steps} steps");
}
