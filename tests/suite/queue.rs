//! Tasks that fail, and a queue that is full.

use cart_replica::event::{Batch, Mark, Record, Source};
use cart_replica::postgres::queue::{self, Advance, Holder, NewTask};
use cart_replica::postgres::{Database, Mode, Tx};

use crate::harness::{assert_mentions, cart, hole, message, opened_database, reject_where};
use crate::support::kafka::Message;
use crate::support::pod::Replica;
use crate::support::{block_on, eventually, until, until_eq};

#[test]
fn an_unreadable_event_becomes_a_dead_letter_and_holds_up_nothing() {
    let replica = Replica::with_kafka(1, "");
    replica.topic().publish([
        message("c1", 1, "w1"),
        Message::new("c2", "not JSON"),
        message("c3", 1, "w1"),
    ]);
    let pod = replica.pod();
    assert_eq!(pod.carts_in("w1"), ["c1@1", "c3@1"]);
    let letters = replica.dead_letters();
    assert_eq!(letters.len(), 1);
    assert_eq!(
        (&letters[0]["partition"], &letters[0]["offset"], &letters[0]["payload"]),
        (&0.into(), &1.into(), &"not JSON".into())
    );
    until_eq(|| pod.metric("dead_letters"), 1.0);
}

#[test]
fn a_task_that_always_fails_is_passed_and_only_its_culprit_is_set_aside() {
    let replica = Replica::with_kafka(1, "");
    let (pod, sql) = (replica.pod(), replica.sql());
    reject_where(&sql, "new.id = 'c123'");
    replica
        .topic()
        .publish((0..300).map(|number| message(&format!("c{number}"), 1, "w1")));
    pod.post(cart("later", 1, "w2"));
    eventually(|| pod.get("/get/by-id?cart_id=later").having(200));

    let carts = pod.carts_in("w1");
    assert!(carts.len() == 299 && !carts.contains(&"c123@1".to_owned()));
    let letters = replica.dead_letters();
    assert_eq!((letters.len(), &letters[0]["offset"]), (1, &123.into()));
    assert_mentions(letters[0]["cause"].as_str().unwrap(), &["not this one"]);

    sql.run("DROP TRIGGER reject ON carts");
    replica.run(&["dead-letters", "replay", "--all"]).success();
    assert_eq!(pod.carts_in("w1").len(), 300);
    assert!(replica.dead_letters().is_empty());
}

#[test]
fn a_store_that_rejects_everything_makes_no_dead_letter() {
    let replica = Replica::without_kafka("");
    let (pod, sql) = (replica.pod(), replica.sql());
    reject_where(&sql, "true");
    pod.post([cart("c1", 1, "w1"), cart("c2", 1, "w1")].join("\n"));
    until("it has failed more often than a culprit may", || {
        sql.number("SELECT max(retries) FROM tasks") > 6
    });
    assert_eq!(sql.number("SELECT count(*) FROM tasks"), 1);
    sql.run("DROP TRIGGER reject ON carts");
    assert_eq!(pod.carts_in("w1"), ["c1@1", "c2@1"]);
    assert!(replica.dead_letters().is_empty());
}

#[test]
fn a_damaged_task_is_set_aside_and_one_from_a_later_release_is_left_alone() {
    let replica = Replica::without_kafka("");
    let (pod, sql) = (replica.pod(), replica.sql());
    sql.run(r"INSERT INTO tasks (size, batch) VALUES (3, '\x01ffff'), (3, '\x63ffff')");
    pod.post(cart("c1", 1, "w1"));
    eventually(|| pod.get("/get/by-id?cart_id=c1").having(200));
    until_eq(
        || sql.run("SELECT get_byte(batch, 0) FROM tasks WHERE retries > 6"),
        ["99"],
    );
    until_eq(|| replica.dead_letters().len(), 1);
    assert_mentions(&replica.dead_letters()[0].to_string(), &["damaged"]);
    sql.run("DELETE FROM tasks");
    assert_mentions(&hole(&pod, "/count/by-warehouse", "lost"), &["damaged"]);
}

#[test]
fn a_full_queue_pauses_readers_and_refuses_posts_and_nothing_is_lost() {
    let replica = Replica::with_kafka(1, "");
    let (pod, sql) = (replica.pod(), replica.sql());
    sql.run("INSERT INTO tasks (size, batch, due_at) VALUES (300 << 20, '', 'infinity')");
    until_eq(|| pod.metric("queue_tasks"), 1.0);
    assert_eq!(
        pod.try_post(cart("posted", 1, "w1"))
            .having(429)
            .unwrap()
            .header("retry-after"),
        "1"
    );
    replica.topic().publish([message("c1", 1, "w1")]);
    until_eq(|| pod.metric(r#"consumer_lag_records{partition="0"}"#), 1.0);

    sql.run("DELETE FROM tasks");
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
}

#[test]
fn a_flood_of_bad_events_is_bounded_in_the_store_and_in_the_log() {
    let replica = Replica::with_kafka(1, "");
    replica.topic().publish(
        (0..12_000)
            .map(|_| Message::new("c0", "{}"))
            .chain([message("c1", 1, "w1")]),
    );
    let pod = replica.launch();
    assert_mentions(&hole(&pod, "/count/by-warehouse", "refused"), &["12000 of the 12001"]);
    pod.get("/get/by-id?cart_id=c1").having(200).unwrap();
    until_eq(
        || (pod.metric("dead_letters"), pod.metric("dead_letters_dropped_total")),
        (10_001.0, 2000.0),
    );
    assert_eq!(
        replica
            .dead_letters()
            .iter()
            .filter(|letter| letter["cause"].to_string().contains("were full"))
            .count(),
        1
    );
    assert!(pod.process.output().lines().count() < 20);
}

#[test]
fn the_rest_of_a_task_passes_a_row_that_somebody_holds() {
    let replica = Replica::without_kafka("");
    let (pod, sql) = (replica.pod(), replica.sql());
    pod.post(cart("held", 1, "w1"));
    assert_eq!(pod.carts_in("w1"), ["held@1"]);
    sql.run("BEGIN; SELECT 1 FROM carts FOR UPDATE");
    pod.post([cart("held", 2, "w1"), cart("free", 1, "w1")].join("\n"));
    eventually(|| pod.get("/get/by-id?cart_id=free").having(200));
    sql.run("COMMIT");
    assert_eq!(pod.carts_in("w1"), ["free@1", "held@2"]);
    assert!(replica.dead_letters().is_empty());
}

/// A schema with three partitions at offset 10, and no pod.
fn with_positions() -> (Replica, Database) {
    let replica = Replica::without_kafka("");
    let database = opened_database(&replica);
    replica
        .sql()
        .run("INSERT INTO positions VALUES (1, 0, 10), (1, 1, 10), (1, 2, 10)");
    (replica, database)
}

fn step_to_30((partition, from): (i32, i64)) -> Advance {
    let batch = Batch {
        source: Source::Post,
        records: vec![Record::posted(0, "{}")],
    };
    Advance {
        incarnation: 1,
        partition,
        from,
        to: Mark {
            offset: 30,
            leader_epoch: 0,
        },
        records: Some(NewTask::from(&batch)),
    }
}

#[test]
fn a_reader_whose_position_has_moved_queues_nothing_and_spoils_nothing_for_the_others() {
    let (replica, database) = with_positions();
    let advanced = block_on(async {
        let tx = database.begin(Mode::OneCall).await?;
        let advanced = queue::advance(&tx, &[(0, 5), (1, 10), (2, 20)].map(step_to_30)).await?;
        tx.commit().await.map(|()| advanced)
    });
    assert_eq!(advanced.unwrap().moved, [false, true, false]);
    let sql = replica.sql();
    assert_eq!(
        sql.run("SELECT next_offset FROM positions ORDER BY partition"),
        ["10", "30", "10"]
    );
    assert_eq!(sql.run("SELECT partition FROM tasks"), ["1"]);
}

#[test]
fn of_readers_that_queue_together_only_the_first_claims_unless_its_claim_has_gone_without_them() {
    let (replica, database) = with_positions();
    let is_first = |tx: &Tx, partition| {
        block_on(queue::advance(tx, &[step_to_30((partition, 10))]))
            .unwrap()
            .is_first
    };
    let begin = || block_on(database.begin(Mode::Lazy)).unwrap();
    // The later ones begin first, so that to them the first one's task is always of this very moment.
    let [last, later, at_once, first] = [(); 4].map(|()| begin());
    assert!(is_first(&first, 0));
    assert!(!is_first(&at_once, 1));
    block_on(at_once.roll_back()).unwrap();
    block_on(first.commit()).unwrap();
    assert!(!is_first(&later, 1));
    block_on(later.roll_back()).unwrap();
    replica.sql().run("UPDATE tasks SET holder = 1");
    assert!(is_first(&last, 2));
}

#[test]
fn a_claim_is_bounded_in_tasks_and_bytes_and_takes_a_task_that_has_failed_by_itself() {
    let (replica, database) = with_positions();
    let sql = replica.sql();
    for (count, size, retries) in [(64, 1, 0), (1, 1, 1), (3, 1 << 20, 0), (1, 9 << 20, 0)] {
        sql.run(&format!(
            "INSERT INTO tasks (size, retries, batch) SELECT {size}, {retries}, '' FROM generate_series(1, {count})"
        ));
    }
    let claim = || {
        let tx = block_on(database.begin(Mode::OneCall)).unwrap();
        let claim = block_on(queue::claim(&tx, Holder::random())).unwrap();
        block_on(tx.commit()).unwrap();
        (claim.tasks.len(), claim.more)
    };
    let expected = [
        (63, true),
        (1, true),
        (1, true),
        (2, true),
        (1, true),
        (1, false),
        (0, false),
    ];
    assert_eq!(expected.map(|_| claim()), expected);
}
