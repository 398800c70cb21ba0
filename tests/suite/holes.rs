//! Holes through whole pods: each cause, what is no hole, and what an operator can do.

use std::ops::Range;

use cart_replica::time::Time;
use serde_json::{Value, json};

use crate::harness::sse::Stream;
use crate::harness::{assert_mentions, cart, cart_at, hole, message, parse_time, seconds, with};
use crate::support::kafka::{Broker, Message, Topic, shared_brokers};
use crate::support::pod::{Pod, Replica};
use crate::support::request::{Resource, allow_reading};
use crate::support::{postgres, until, until_eq};

const COUNT: &str = "/count/by-warehouse?warehouse_id=w1";
const HOUR: u64 = 3600;

fn carts(numbers: Range<i32>) -> impl Iterator<Item = Message> {
    numbers.map(|number| message(&format!("c{number}"), 1, "w1"))
}

/// Version 2 of each, from a producer that calls the warehouse something else.
fn renamed(numbers: Range<i32>, name: &str) -> impl Iterator<Item = Message> {
    let id = |number| format!("c{number}");
    numbers.map(move |number| Message::new(id(number), cart(&id(number), 2, "w1").replace("warehouse_id", name)))
}

fn having(numbers: Range<i32>, members: &str) -> impl Iterator<Item = Message> {
    let id = |number| format!("c{number}");
    numbers.map(move |number| Message::new(id(number), with(cart(&id(number), 1, "w1"), members)))
}

/// Updated and sent this long ago.
fn aged(numbers: Range<i32>, age: u64) -> impl Iterator<Item = Message> {
    let time = Time::system() - seconds(age);
    numbers.map(move |number| Message {
        millis: Some(time.millis()),
        ..Message::new(format!("c{number}"), cart_at(&format!("c{number}"), 1, "w1", time))
    })
}

/// It must not be a hole.
#[track_caller]
fn count(pod: &Pod, more: &str) -> Value {
    pod.settled(&format!("{COUNT}{more}")).having(200).unwrap().json()["count"].take()
}

#[track_caller]
fn assert_whole(replica: &Replica, pod: &Pod, carts: i32) {
    assert_eq!(count(pod, ""), carts);
    assert_eq!(replica.run(&["holes", "list"]).success(), "");
    pod.wait_until_ready();
}

#[test]
fn a_renamed_field_that_gets_everything_refused_stops_every_read_on_every_pod_until_it_is_accepted() {
    let replica = Replica::with_kafka(3, "");
    replica.topic().publish(carts(0..100));
    let [first, second] = replica.pods();
    let watch = Stream::open(&first, "/watch/by-warehouse?warehouse_id=w1");
    let mut lenient = Stream::open(&first, "/watch/by-warehouse?warehouse_id=w1&incomplete=allow");
    replica.topic().publish(renamed(0..100, "warehouseId"));

    let words = [
        "last 100",
        "refused",
        "only once a state can be read",
        "dead-letters list",
    ];
    assert_mentions(&hole(&first, COUNT, "refused"), &words);
    for path in [
        "/get/by-warehouse?warehouse_id=w9",
        "/watch/by-warehouse",
        "/get/by-id?cart_id=new",
    ] {
        hole(&second, path, "refused");
    }
    let after_opening = Vec::from_iter(watch.skip(2).filter(|(name, _)| name != "progress"));
    assert_eq!(after_opening, [("end".to_owned(), json!({"reason": "incomplete"}))]);
    for (path, status) in [
        (format!("{COUNT}&incomplete=allow"), 200),
        ("/get/by-id?cart_id=c1".to_owned(), 200),
        ("/get/by-id?cart_id=new&incomplete=allow".to_owned(), 404),
    ] {
        let reply = second.get(&path).having(status).unwrap();
        assert_eq!(reply.header("replica-incomplete"), "refused");
    }
    second.get(&format!("{COUNT}&incomplete=true")).having(400).unwrap();
    assert_mentions(&replica.run(&["explain", "c1"]).success(), &["There is a hole"]);

    // The schema has been complete, so no probe fails. A pod that starts now knows the hole too.
    drop(second);
    let third = replica.pod();
    third.get("/readyz?max_staleness=1m").having(200).unwrap();
    hole(&third, COUNT, "refused");
    assert_eq!(third.metric(r#"holes{cause="refused"}"#), 2.0);
    assert_eq!(third.metric("incomplete_reads_total"), 1.0);

    // Now the producer is mended, and the refused records are still half of the window's.
    replica.topic().publish([message("mended", 1, "w1")]);
    assert_mentions(
        &hole(&third, COUNT, "refused"),
        &["100 of the 201", "5%", "ends by itself by"],
    );
    let listed = replica.run(&["holes", "list"]).json();
    assert_eq!(
        (&listed["cause"], &listed["stops_whole_window"]),
        (&json!("refused"), &json!(true))
    );
    assert!(parse_time(listed["ends_at"].as_str().unwrap()) > Time::system() + seconds(HOUR));
    assert_eq!([(); 2].map(|()| lenient.change().0), ["snapshot", "synced"]);
    assert_eq!(lenient.change().1["cart_id"], "mended");

    assert_eq!(replica.run(&["holes", "accept"]).json(), json!({"accepted": 1}));
    for pod in [&first, &third] {
        assert_whole(&replica, pod, 101);
        assert!(pod.get(COUNT).header("replica-incomplete").is_empty());
    }
}

#[test]
fn a_new_schema_on_a_topic_that_it_cannot_read_is_not_ready() {
    let mut replica = Replica::with_kafka(1, "");
    replica
        .topic()
        .publish((0..10).map(|_| Message::new("c1", b"\0\0\0\0\x07\x04c1\x02")));
    let pod = replica.launch();
    hole(&pod, COUNT, "refused");
    assert_mentions(&pod.get("/readyz").having(503).unwrap().text(), &["last 10", "refused"]);
    pod.get("/healthz").having(200).unwrap();

    // `[holes]` is no part of the rules.
    let lenient = replica.configure("holes.max_refused = '100%'").pod();
    assert_whole(&replica, &lenient, 0);
}

#[test]
fn a_hole_outlives_the_feed_and_the_epoch_and_ends_as_it_leaves_the_span() {
    let replica = Replica::with_kafka(1, "");
    let pod = replica.pod();
    replica
        .topic()
        .publish(renamed(0..150, "warehouseId").chain(carts(0..1)));
    hole(&pod, COUNT, "refused");
    let sql = replica.sql();
    until("the feed has been trimmed", || {
        sql.run("UPDATE epoch SET marked_at = now() - interval '1 h'");
        sql.number("SELECT count(*) FROM feed") == 0
    });
    replica
        .topic()
        .publish(renamed(0..150, "warehouseId").chain(carts(0..1)));
    hole(&pod, COUNT, "refused");
    sql.run("DELETE FROM epoch");
    until_eq(|| pod.metric(r#"refreshes_total{kind="full"}"#), 2.0);
    assert_mentions(&hole(&pod, COUNT, "refused"), &["300 of the 302"]);
    until_eq(|| pod.get(&format!("{COUNT}&within=2s")).status, 200);
}

#[test]
fn a_replay_shrinks_a_hole_when_its_write_commits() {
    let replica = Replica::with_kafka(1, "");
    let (pod, sql) = (replica.pod(), replica.sql());
    replica
        .topic()
        .publish(renamed(0..99, "warehouseId").chain(carts(100..101)));
    assert_whole(&replica, &pod, 1);
    sql.run("ALTER TABLE carts ADD CONSTRAINT not_yet CHECK (id <> 'c101')");
    replica.topic().publish(carts(101..102));
    assert_mentions(&hole(&pod, COUNT, "refused"), &["100 of the 101"]);

    sql.run("ALTER TABLE carts DROP CONSTRAINT not_yet; BEGIN; LOCK carts IN SHARE MODE");
    replica.run(&["dead-letters", "replay", "--all"]).success();
    until("the replay waits", || {
        sql.number("SELECT count(*) FROM pg_locks WHERE relation = 'carts'::regclass AND NOT granted") > 0
    });
    pod.get(COUNT).having(503).unwrap();
    sql.run("COMMIT");
    assert_whole(&replica, &pod, 2);
}

#[test]
fn a_field_that_goes_missing_or_was_never_there_stops_only_its_index() {
    let mut replica = Replica::with_kafka(
        1,
        "indexes = { warehouse = 'warehouse_id', own = 'cart_id', typo = 'zome' }",
    );
    replica.topic().publish(carts(0..100));
    let pod = replica.pod();
    assert_mentions(
        &hole(&pod, "/count/by-typo", "absent_field"),
        &["`zome`", "holes.optional"],
    );
    assert_eq!(count(&pod, ""), 100);

    replica.topic().publish(renamed(0..100, "depot"));
    assert_mentions(&hole(&pod, COUNT, "absent_field"), &["`warehouse_id`", "last 100"]);
    pod.get("/count/by-own").having(200).unwrap();
    pod.get("/get/by-id?cart_id=none").having(404).unwrap();
    let listed = replica.run(&["holes", "list"]).lines();
    assert_eq!(
        Vec::from_iter(listed.iter().map(|hole| &hole["index"])),
        ["typo", "warehouse"]
    );

    // One state from a producer that lags behind does not make the field optional.
    replica
        .topic()
        .publish([message("c0", 2, "w1")].into_iter().chain(renamed(0..100, "depot")));
    hole(&pod, COUNT, "absent_field");

    replica.topic().publish([message("c0", 3, "w1")]);
    let restarted = replica.set("HOLES__OPTIONAL", "typo").pod();
    assert_whole(&replica, &restarted, 1);
    restarted.get("/count/by-typo").having(200).unwrap();
    assert_mentions(
        &replica.set("HOLES__OPTIONAL", "zone").run(&["check"]).stderr,
        &["holes.optional", "zone"],
    );
}

#[test]
fn a_filter_that_passes_nothing_is_a_hole_and_a_quiet_night_of_closed_carts_is_none() {
    let replica = Replica::with_kafka(1, "events.filter.status = ['active']\ncache.window = '3s'");
    replica.topic().publish(having(0..100, r#""status":"open""#));
    let pod = replica.pod();
    assert_mentions(&hole(&pod, COUNT, "nothing_served"), &["All 100", "events.filter"]);

    replica.topic().publish(having(100..101, r#""status":"active""#));
    until_eq(|| count(&pod, ""), 0);
    replica.topic().publish(having(200..700, r#""status":"paid""#));
    assert_whole(&replica, &pod, 0);
    assert_whole(&replica, &replica.pod(), 0);
}

#[test]
fn a_trickle_a_burst_refused_posts_nulls_and_guests_are_no_hole() {
    let replica = Replica::with_kafka(
        1,
        "indexes = { warehouse = 'warehouse_id', user = 'user', coupon = 'coupon' }",
    );
    let pod = replica.pod();
    let mut records = Vec::new();
    for first in (0..3000).step_by(30) {
        records.extend(having(first..first + 20, r#""coupon":null,"user":1"#));
        records.extend(having(first + 20..first + 30, r#""coupon":null"#));
        records.push(Message::new("trickle", "{"));
    }
    records.extend(having(3000..3500, r#""coupon":null"#));
    records.extend((0..60).map(|_| Message::new("burst", "{")));
    records.extend(having(3500..3501, r#""coupon":null"#));
    replica.topic().publish(records);
    pod.try_post("{}\n".repeat(500)).having(422).unwrap();
    assert_whole(&replica, &pod, 3501);
    assert_eq!(replica.dead_letters().len(), 160);
}

#[test]
fn an_ordinary_first_start_has_no_hole_whatever_was_refused_before_the_window() {
    let replica = Replica::with_kafka(2, "");
    let garbled = |message| Message {
        value: Some("{".into()),
        ..message
    };
    replica.topic().publish(
        aged(0..50, 30 * HOUR)
            .chain(aged(0..500, 3 * HOUR).map(garbled))
            .chain(carts(0..10)),
    );
    assert_whole(&replica, &replica.pod(), 10);
    assert_eq!(replica.dead_letters().len(), 500);
}

#[test]
fn records_that_expired_unread_are_a_hole_for_the_spans_that_they_may_lie_in() {
    for left in [0, 10] {
        let replica = Replica::with_kafka(1, "");
        replica.topic().publish(aged(0..1, HOUR));
        drop(replica.pod());
        replica.topic().publish(aged(1..401 + left, HOUR));
        replica.topic().expire_before(0, 401);

        let pods = replica.pods::<2>();
        for pod in &pods {
            assert_mentions(&hole(pod, COUNT, "lost"), &["expired", "partition 0", "holes accept"]);
        }
        // A record that is left shows how old the lost ones were.
        let status = pods[0].get(&format!("{COUNT}&within=30m")).status;
        assert_eq!(status, if left > 0 { 200 } else { 503 });
        let letters = replica.dead_letters();
        assert_eq!(letters.len(), 1);
        assert_mentions(letters[0]["cause"].as_str().unwrap(), &["gap", "expired", "1 to 400"]);
        replica.run(&["holes", "accept"]).success();
        assert_whole(&replica, &pods[1], 1 + left);
    }
}

#[test]
fn a_restart_after_a_weekend_has_no_hole_though_saturday_s_records_have_expired() {
    let replica = Replica::with_kafka(3, "");
    drop(replica.pod());
    replica.sql().run("UPDATE probes SET at = at - interval '60 h'");
    // One partition stays busy, one is quiet until just now, and one is left with no record.
    let topic = replica.topic();
    for partition in 0..3 {
        topic.publish(aged(0..200, 50 * HOUR).map(|message| message.on(partition)));
    }
    topic.configure(&[("retention.ms", &(24 * HOUR * 1000).to_string())]);
    for partition in 0..3 {
        until_eq(|| topic.watermarks(partition), (200, 200));
    }
    topic.publish(
        aged(200..300, 20 * HOUR)
            .chain(carts(300..310))
            .map(|message| message.on(0)),
    );
    topic.publish(carts(310..320).map(|message| message.on(1)));
    assert_whole(&replica, &replica.pod(), 20);
    assert_eq!(replica.dead_letters().len(), 3);
}

/// A topic with these settings, whose one partition has dropped 400 recent records and has `left`.
fn shortened(replica: Replica, settings: &[(&str, &str)], left: i32) -> Replica {
    replica.topic().publish(carts(0..400 + left));
    replica.topic().expire_before(0, 400);
    replica.topic().configure(settings);
    replica
}

#[test]
fn a_new_schema_on_a_topic_that_has_dropped_part_of_the_window_is_not_ready_until_that_is_accepted() {
    for (setting, short_span) in [
        (("retention.ms", "3600000"), 200),
        (("retention.bytes", "1000000"), 503),
    ] {
        let replica = shortened(Replica::with_kafka(1, ""), &[setting], 10);
        let pod = replica.launch();
        assert_mentions(&hole(&pod, COUNT, "short_retention"), &["retention", "partition 0"]);
        assert_eq!(pod.get(&format!("{COUNT}&within=30m")).status, short_span);
        pod.get("/readyz").having(503).unwrap();
        replica.run(&["holes", "accept"]).success();
        assert_whole(&replica, &pod, 10);
    }
}

#[test]
fn a_topic_that_is_new_compacted_long_idle_or_keeps_enough_is_no_hole() {
    let short = ("retention.ms", "3600000");
    let compacted = [short, ("cleanup.policy", "compact")];
    for (settings, left) in [(&compacted[..], 10), (&[short], 0), (&[], 10)] {
        let replica = shortened(Replica::with_kafka(1, ""), settings, left);
        assert_whole(&replica, &replica.pod(), left);
    }
    let new = Replica::with_kafka(1, "");
    new.topic().configure(&[short]);
    new.topic().publish(carts(0..10));
    assert_whole(&new, &new.pod(), 10);
}

#[test]
fn a_topic_whose_settings_may_not_be_read_is_no_hole_and_the_log_says_so() {
    let broker = Broker::with_authorizer();
    let topic = Topic::new(&broker.address(), 1);
    let replica = shortened(
        Replica::on(&postgres::shared_url(), Some(topic.into()), ""),
        &[("retention.ms", "3600000")],
        10,
    );
    allow_reading(&broker.address(), Resource::Topic, &replica.topic().name, "User:*");
    let pod = replica.pod();
    assert_whole(&replica, &pod, 10);
    assert_mentions(&pod.process.output(), &["settings cannot be read", "DescribeConfigs"]);
}

#[test]
fn a_window_that_is_widened_past_what_the_collector_left_is_a_hole() {
    let mut replica = Replica::without_kafka("cache.window = '2s'\nstore = { retention = '2s', gc_every = '200ms' }");
    let narrow = replica.pod();
    narrow.post(Vec::from_iter((0..100).map(|number| cart(&format!("c{number}"), 1, "w1"))).join("\n"));
    until_eq(|| narrow.metric(r#"rows_collected_total{table="carts"}"#), 100.0);
    assert_eq!(count(&narrow, ""), 0);

    let wide = replica.configure("").pod();
    assert_mentions(
        &hole(&wide, COUNT, "widened_window"),
        &["`cache.window`", "narrower `within`"],
    );
    assert_eq!(count(&wide, "&within=2s"), 0);
}

#[test]
fn a_window_that_is_widened_past_where_the_topic_was_first_read_is_a_hole() {
    let mut replica = Replica::with_kafka(1, "");
    replica
        .topic()
        .publish(aged(0..100, 7 * HOUR).chain(aged(100..110, 5 * HOUR)));
    assert_eq!(count(&replica.pod(), ""), 0);
    let wide = replica.configure("cache.window = '8h'\nstore.retention = '8h'").pod();
    hole(&wide, COUNT, "widened_window");
    assert_eq!(count(&wide, "&within=6h"), 10);
}

#[test]
fn a_restore_has_no_hole_and_brings_back_none_that_was_accepted() {
    let server = postgres::start("");
    let topic = Topic::new(&shared_brokers(), 2);
    let replica = Replica::on(&server.url(), Some(topic.into()), "");
    let pod = replica.pod();
    replica
        .topic()
        .publish(carts(0..100).chain(renamed(0..150, "warehouseId")));
    hole(&pod, COUNT, "refused");
    replica.run(&["holes", "accept"]).success();
    server
        .run(
            "pg_dump",
            &[
                "--format=custom",
                "--schema",
                &replica.schema,
                "--file=dump",
                &server.url(),
            ],
        )
        .unwrap();
    replica.topic().publish(carts(100..200));
    assert_whole(&replica, &pod, 200);

    drop(pod);
    server
        .run(
            "pg_restore",
            &["--clean", "--if-exists", "--dbname", &server.url(), "dump"],
        )
        .unwrap();
    assert_whole(&replica, &replica.pod(), 200);
}
