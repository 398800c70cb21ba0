//! What happens on the topic's side.

use cart_replica::event::Mark;
use cart_replica::kafka::{Member, Reading};
use cart_replica::time::Time;
use rdkafka::producer::Producer;

use crate::harness::{as_of, assert_mentions, message, seconds};
use crate::support::kafka::{Broker, Message, PATIENCE, Topic, shared_brokers};
use crate::support::pod::Replica;
use crate::support::process::Signal;
use crate::support::{port, postgres, until, until_eq};

#[test]
fn batches_in_every_codec_are_read() {
    let replica = Replica::with_kafka(1, "");
    for codec in ["gzip", "lz4", "snappy", "zstd"] {
        // Enough of them that compressing pays, or the producer would not do it.
        replica.topic().publish_with(
            &replica.topic().producer(&[("compression.type", codec)]),
            (1..=50).map(|version| message(codec, version, "w1")),
        );
    }
    assert_eq!(
        replica.pod().carts_in("w1"),
        ["gzip@50", "lz4@50", "snappy@50", "zstd@50"]
    );
}

#[test]
fn an_open_transaction_holds_back_the_as_of_time_and_an_aborted_one_is_never_seen() {
    let replica = Replica::with_kafka(1, "");
    let (pod, topic) = (replica.pod(), replica.topic());
    let transaction = topic.transaction();
    topic.publish_with(&transaction, [message("committed", 1, "w1")]);
    topic.publish([message("behind", 1, "w1")]);
    let acknowledged = Time::system();
    let reply = pod.get("/count/by-warehouse?max_staleness=0s").having(503).unwrap();
    assert!(as_of(&reply) < acknowledged);

    transaction.commit_transaction(PATIENCE).unwrap();
    assert_eq!(pod.carts_in("w1"), ["behind@1", "committed@1"]);
    transaction.begin_transaction().unwrap();
    topic.publish_with(&transaction, [message("aborted", 1, "w1"), Message::null("behind")]);
    transaction.abort_transaction(PATIENCE).unwrap();
    assert_eq!(pod.carts_in("w1"), ["behind@1", "committed@1"]);
}

#[test]
fn a_committed_transaction_is_in_the_very_next_answer() {
    let replica = Replica::with_kafka(2, "");
    let (pod, transaction) = (replica.pod(), replica.topic().transaction());
    for version in 1..=20 {
        replica
            .topic()
            .publish_with(&transaction, [message("c1", version, "w1")]);
        transaction.commit_transaction(PATIENCE).unwrap();
        assert_eq!(pod.carts_in("w1"), [format!("c1@{version}")]);
        transaction.begin_transaction().unwrap();
    }
}

#[test]
fn a_topic_made_anew_is_read_from_its_start_even_if_it_has_outgrown_the_old() {
    let replica = Replica::with_kafka(1, "");
    let (pod, topic) = (replica.pod(), replica.topic());
    topic.publish([message("kept", 1, "w1"), message("nulled", 1, "w1")]);
    assert_eq!(pod.carts_in("w1"), ["kept@1", "nulled@1"]);

    pod.process.signal(Signal::SIGSTOP);
    topic.delete();
    topic.create(1);
    topic.publish([Message::null("nulled"), message("a", 1, "w1"), message("b", 1, "w1")]);
    pod.process.signal(Signal::SIGCONT);
    assert_eq!(pod.carts_in("w1"), ["a@1", "b@1", "kept@1"]);

    topic.delete();
    topic.create(3);
    topic.publish([message("c", 1, "w1").on(2)]);
    assert_eq!(pod.carts_in("w1"), ["a@1", "b@1", "c@1", "kept@1"]);
    assert!(replica.dead_letters().is_empty());
}

#[test]
fn a_schema_refuses_a_second_topic_until_it_is_told_to_forget_the_first() {
    let mut replica = Replica::with_kafka(1, "");
    let other = Topic::new(&shared_brokers(), 1);
    replica.topic().publish([message("own", 1, "w1")]);
    other.publish([message("other", 1, "w1")]);
    // A name that never existed binds the schema to nothing.
    let name = replica.topic().name.clone();
    let misspelt = replica.set("KAFKA__TOPIC", "misspelt").launch();
    until("it has tried", || {
        misspelt.process.output().contains("will keep trying")
    });
    let first = replica.set("KAFKA__TOPIC", &name).pod();

    let mut second = replica.set("KAFKA__TOPIC", &other.name).launch();
    assert_eq!(second.process.wait().code(), Some(2));
    assert_mentions(&second.process.output(), &["`kafka.topic`", &name, &other.name]);
    assert_eq!(first.carts_in("w1"), ["own@1"]);

    drop((first, misspelt));
    replica.sql().run("DELETE FROM topics");
    assert_eq!(replica.pod().carts_in("w1"), ["other@1", "own@1"]);
}

#[test]
fn a_topic_of_the_same_name_on_another_cluster_may_replace_the_first_but_not_join_it() {
    let mut replica = Replica::with_kafka(1, "");
    let broker = Broker::start(port(), &[]);
    let namesake = replica.topic().through(&broker.address());
    namesake.create(1);
    replica.topic().publish([message("own", 1, "w1")]);
    namesake.publish(["a", "b"].map(|id| message(id, 1, "w1")));
    let first = replica.pod();

    let mut second = replica.set("KAFKA__BROKERS", &broker.address()).launch();
    assert_eq!(second.process.wait().code(), Some(2));
    assert_mentions(&second.process.output(), &["`kafka.brokers`", "other pods still read"]);
    assert_eq!(first.carts_in("w1"), ["own@1"]);

    drop(first);
    assert_eq!(replica.pod().carts_in("w1"), ["a@1", "b@1", "own@1"]);
}

#[test]
fn a_pod_without_kafka_vouches_only_as_far_as_others_have_read_the_schema_s_topic() {
    let replica = Replica::with_kafka(1, "");
    let mut by_post = Replica::without_kafka("");
    let reader = replica.pod();
    let pod = by_post.set("POSTGRES__SCHEMA", &replica.schema).pod();
    replica.topic().publish([message("read", 1, "w1")]);
    assert_eq!(pod.carts_in("w1"), ["read@1"]);

    drop(reader);
    replica.topic().publish([message("unread", 1, "w1")]);
    let reply = pod.get("/count/by-warehouse?max_staleness=0s").having(503).unwrap();
    assert_mentions(&reply.text(), &["no `kafka.brokers`"]);
}

#[test]
fn a_new_replica_starts_from_the_retention_or_from_the_earliest_record() {
    let replica = Replica::with_kafka(2, "");
    let long_ago = Some((Time::system() - seconds(7 * 3600)).millis());
    let old = |id, partition| Message {
        millis: long_ago,
        ..message(id, 1, "w1").on(partition)
    };
    replica
        .topic()
        .publish([old("old0", 0), old("old1", 1), message("recent", 1, "w1").on(0)]);
    assert_eq!(replica.pod().carts_in("w1"), ["recent@1"]);
    let earliest = Replica::on(
        &postgres::shared_url(),
        replica.topic.clone(),
        "kafka.start = 'earliest'",
    );
    assert_eq!(earliest.pod().carts_in("w1"), ["old0@1", "old1@1", "recent@1"]);
}

#[test]
fn a_position_that_goes_back_on_an_idle_topic_is_read_again() {
    let replica = Replica::with_kafka(1, "");
    replica
        .topic()
        .publish([message("c1", 1, "w1"), message("c2", 1, "w1")]);
    let pod = replica.pod();
    replica.sql().run("UPDATE positions SET next_offset = 0");
    until_eq(|| pod.metric(r#"events_total{outcome="duplicate"}"#), 2.0);
}

#[test]
fn a_partition_whose_last_records_were_compacted_away_is_read_to_its_end() {
    let mut broker = Broker::start(port(), &["log.cleaner.backoff.ms=200".to_owned()]);
    let topic = Topic::new(&broker.address(), 1);
    topic.publish([message("c1", 1, "w1")]);
    // The cleaner drops what has no key.
    topic.publish([Message::default()]);
    broker.kill();
    // It never touches the last segment, so there is a new one, as after some recoveries.
    let segment = |offset| broker.log_folder(&topic, 0).join(format!("{offset:020}.log"));
    let [first, last] = [0, 2].map(segment);
    std::fs::write(last, "").unwrap();
    let size = || first.metadata().map_or(u64::MAX, |file| file.len());
    let uncleaned = size();
    broker.relaunch();
    topic.configure(&[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")]);
    until("it has been cleaned", || size() < uncleaned);

    let replica = Replica::on(&postgres::shared_url(), Some(topic.into()), "");
    let pod = replica.pod();
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    replica.topic().publish([message("c2", 1, "w1")]);
    assert_eq!(pod.carts_in("w1"), ["c1@1", "c2@1"]);
    assert!(replica.dead_letters().is_empty());
}

#[test]
fn a_rebalance_is_not_kept_waiting_behind_the_client_s_other_events() {
    let replica = Replica::with_kafka(2, "kafka.properties.'statistics.interval.ms' = 1");
    let first = replica.pod();
    until_eq(|| first.metric("assigned_partitions"), 2.0);
    let second = replica.pod();
    until_eq(
        || [&first, &second].map(|pod| pod.metric("assigned_partitions")),
        [1.0, 1.0],
    );
}

/// Returns at the very moment of the assignment, so that a seek comes while that is still being set up.
fn join(replica: &Replica, positions: &[i64]) -> (Member, Reading) {
    let member = Member::new(&replica.config().kafka.unwrap(), &replica.schema, || {}).unwrap();
    member.join().unwrap();
    while member.share().partitions().is_empty() {
        member.poll(positions.to_vec()).unwrap();
    }
    let reading = Reading::open(member.share(), || {});
    (member, reading)
}

/// Whether the partition took it.
fn seek(reading: &mut Reading, partition: i32, to: Mark) -> bool {
    reading.seek(partition, to);
    reading.unplaced().iter().all(|&(unplaced, _)| unplaced != partition)
}

#[test]
fn a_partition_that_stopped_out_of_range_is_started_again_though_its_error_was_never_taken() {
    // Each seek throws away the fetch under way, so a fetch must be quicker than the tries below.
    let replica = Replica::with_kafka(1, "kafka.properties.'fetch.wait.max.ms' = 1");
    replica
        .topic()
        .publish((0..5).map(|number| message(&format!("c{number}"), 1, "w1")));
    replica.topic().expire_before(0, 4);
    let (member, mut reading) = join(&replica, &[4]);
    let expired = Mark {
        offset: 1,
        leader_epoch: Mark::NO_EPOCH,
    };
    until("it seeks an expired offset", || seek(&mut reading, 0, expired));
    // News of the leader can start a stopped fetcher again, and then the next seek stops it anew.
    until("the member asks to join again", || {
        !seek(&mut reading, 0, expired) && member.poll(vec![4]).is_err()
    });
}

#[test]
fn a_seek_just_after_the_assignment_never_skips_to_the_first_record_that_is_left() {
    let replica = Replica::with_kafka(20, "");
    for partition in 0..20 {
        replica
            .topic()
            .publish((0..2).map(|_| message("c1", 1, "w1").on(partition)));
        replica.topic().expire_before(partition, 1);
    }
    let (_member, mut reading) = join(&replica, &[1; 20]);
    for partition in 0..20 {
        while !seek(&mut reading, partition, Mark::default()) {}
    }
    until("each says that the offset has expired", || {
        assert!(reading.take().0.is_empty(), "one has skipped");
        reading.unplaced().len() == 20
    });
}

#[test]
fn a_record_s_headers_stay_with_it_as_a_dead_letter_and_through_a_replay() {
    let replica = Replica::with_kafka(1, "");
    let headers = vec![
        ("type", Some(b"cart".to_vec())),
        ("type", None),
        ("trace", Some(vec![0xff])),
    ];
    let with_headers = |message| Message {
        headers: headers.clone(),
        ..message
    };
    replica
        .topic()
        .publish([Message::new("c1", "{}"), message("c2", 1, "w1")].map(with_headers));
    let pod = replica.pod();
    replica.run(&["dead-letters", "replay", "--all"]).success();
    assert_eq!(pod.carts_in("w1"), ["c2@1"]);
    let wanted = serde_json::json!([
        {"name": "type", "value": "cart"},
        {"name": "type", "value": null},
        {"name": "trace", "value": "\u{fffd}", "value_base64": "/w=="},
    ]);
    assert_eq!(replica.dead_letters()[0]["headers"], wanted);
}
