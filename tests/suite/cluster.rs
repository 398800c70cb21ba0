//! Brokers that disagree, and leaders that lack what their forerunners had.

use std::ops::Range;
use std::sync::Arc;

use crate::harness::{assert_mentions, hole, message};
use crate::support::cluster::{Cluster, others};
use crate::support::kafka::{Message, Topic};
use crate::support::pod::{Pod, Replica};
use crate::support::process::Signal;
use crate::support::{eventually_within, postgres, until, until_eq};

/// Time enough to find a new leader on a busy machine.
const FINDING_SECONDS: u64 = 60;

fn carts(numbers: Range<i32>, partition: i32) -> impl Iterator<Item = Message> {
    numbers.map(move |number| message(&format!("c{number}"), 1, "w1").on(partition))
}

/// Its pods first hear of the cluster from `bootstrap`.
fn replica(cluster: &Cluster, replicas: &[&[i32]], bootstrap: i32) -> Replica {
    let topic = Arc::new(Topic::placed(&cluster.address(&[3]), replicas));
    let mut replica = Replica::on(&postgres::shared_url(), Some(topic), "");
    replica.set("KAFKA__BROKERS", &cluster.address(&[bootstrap]));
    replica
}

/// Each answer at `0s` must be a 503, until one has this count.
#[track_caller]
fn is_right_or_503(pod: &Pod, count: usize) {
    let reply = eventually_within(FINDING_SECONDS, || {
        pod.get("/count/by-warehouse?warehouse_id=w1&max_staleness=0s")
            .having(200)
    });
    assert_eq!(reply.json()["count"], count);
}

/// Lets broker 2 fall behind broker 1.
fn stop_follower(cluster: &Cluster, replica: &Replica) {
    replica.topic().configure(&[("unclean.leader.election.enable", "true")]);
    cluster.broker(2).signal(Signal::SIGSTOP);
    cluster.wait_until_listed(1, &[1, 3]);
}

/// Makes it the leader all the same. Returns the topic for new clients.
fn elect_follower(cluster: &Cluster, replica: &Replica) -> Topic {
    cluster.broker(1).signal(Signal::SIGSTOP);
    cluster.wait_until_listed(3, &[3]);
    cluster.broker(2).signal(Signal::SIGCONT);
    until_eq(|| cluster.placements(2, replica.topic())[0].leader, 2);
    replica.topic().through(&cluster.address(&[2]))
}

/// While the pod's probe is about to record the cut, a later one records the old leader's ends, as another pod's may.
fn wake_and_overtake(pod: &Pod, replica: &Replica) {
    let sql = replica.sql();
    sql.run("BEGIN; SELECT name FROM topics FOR UPDATE");
    pod.process.signal(Signal::SIGCONT);
    let waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))";
    until("its probe has found the cut", || sql.number(waiting) > 0);
    sql.run(
        "INSERT INTO probes (incarnation, at, ends, leader_epochs)
         SELECT incarnation, clock_timestamp(), ends, leader_epochs FROM probes ORDER BY at DESC LIMIT 1;
         COMMIT",
    );
}

fn heal(cluster: &Cluster) {
    cluster.broker(1).signal(Signal::SIGCONT);
    cluster.wait_until_whole();
}

#[test]
fn after_an_unclean_election_what_the_new_leader_holds_is_read_however_far_it_has_got() {
    let cluster = Cluster::start();
    // The new leader goes past the position, ends just at it, or is short of it.
    for taken in [300, 100, 20] {
        let replica = replica(&cluster, &[&[1, 2], &[3, 1]], 3);
        replica.topic().publish(carts(0..50, 0).chain(carts(1000..1010, 1)));
        let pod = replica.pod();
        stop_follower(&cluster, &replica);
        // The first may be the answer to a fetch that the follower had under way.
        replica.topic().publish(carts(50..51, 0));
        replica.topic().publish(carts(51..150, 0));
        is_right_or_503(&pod, 160);

        pod.process.signal(Signal::SIGSTOP);
        let topic = elect_follower(&cluster, &replica);
        let kept = topic.watermarks(0).1 as i32;
        assert!(kept < 150);
        let taken = taken + 50 - kept;
        topic.publish(carts(150..150 + taken, 0));
        wake_and_overtake(&pod, &replica);
        is_right_or_503(&pod, 160 + taken as usize);

        assert!(replica.dead_letters().is_empty());
        // The other partition was not read again.
        assert_eq!(pod.metric(r#"events_total{outcome="duplicate"}"#), f64::from(kept));
        heal(&cluster);
    }
}

#[test]
fn records_that_a_probe_saw_and_a_new_leader_lacks_are_a_hole() {
    let cluster = Cluster::start();
    let replica = replica(&cluster, &[&[1, 2]], 3);
    replica.topic().publish(carts(0..50, 0));
    let pod = replica.pod();
    stop_follower(&cluster, &replica);
    // With a full queue, the pod probes and does not read.
    let sql = replica.sql();
    sql.run("INSERT INTO tasks (size, batch, due_at) VALUES (300 << 20, '', 'infinity')");
    until_eq(|| pod.metric("queue_tasks"), 1.0);
    replica.topic().publish(carts(50..51, 0));
    replica.topic().publish(carts(51..150, 0));
    until_eq(|| pod.metric(r#"consumer_lag_records{partition="0"}"#), 100.0);
    drop(pod);
    sql.run("DELETE FROM tasks");

    elect_follower(&cluster, &replica).publish(carts(150..450, 0));
    let pod = replica.launch_hanging("prober");
    // The reader finds its position sound, and is past the old end before anything is probed.
    until_eq(|| sql.number("SELECT next_offset FROM positions") > 150, true);
    std::fs::remove_file(pod.sabotage("prober", "hang")).unwrap();
    assert_mentions(&hole(&pod, "/count/by-warehouse", "lost"), &["partition 0", "cut back"]);
}

#[test]
fn a_deposed_leader_is_not_believed_and_the_new_one_is_found() {
    let cluster = Cluster::start();
    let replica = replica(&cluster, &[&[1, 2, 3]], 1);
    replica.topic().publish(carts(0..10, 0));
    let pod = replica.pod();

    cluster.cut_off(1);
    cluster.wait_until_listed(2, &others(&[1]));
    let topic = replica.topic().through(&cluster.address(&others(&[1])));
    topic.publish(carts(10..20, 0));
    assert_eq!(cluster.placements(1, &topic)[0].leader, 1);
    is_right_or_503(&pod, 20);

    // A pod that starts now has only the deposed leader's word to begin with.
    drop(pod);
    topic.publish(carts(20..30, 0));
    is_right_or_503(&replica.launch(), 30);
}

#[test]
fn a_partition_that_one_broker_has_not_heard_of_is_read() {
    // Until the controller has fenced the broker, the others still list it.
    let cluster = Cluster::with("broker.session.timeout.ms=12000");
    let replica = replica(&cluster, &[&[2, 3]], 1);
    replica.topic().publish(carts(0..10, 0));
    // Enough of them that one is likely to have asked that broker last.
    let pods = replica.pods::<6>();
    pods.iter().for_each(|pod| is_right_or_503(pod, 10));

    cluster.cut_off(1);
    let topic = replica.topic().through(&cluster.address(&[2]));
    cluster.add_partition(2, &topic, &[2, 3], 2);
    topic.insist_on_publishing(&message("new", 1, "w1").on(1));
    assert_eq!(cluster.placements(1, &topic).len(), 1);
    std::thread::scope(|scope| {
        for pod in &pods {
            scope.spawn(|| is_right_or_503(pod, 11));
        }
    });
}

#[test]
fn a_partition_that_the_group_s_coordinator_has_not_heard_of_is_read() {
    let cluster = Cluster::with("broker.session.timeout.ms=12000");
    let replica = replica(&cluster, &[&[2, 3]], 2);
    replica.topic().publish(carts(0..10, 0));
    let pod = replica.pod();
    let mut offsets = replica.topic().through(&cluster.address(&[2]));
    offsets.name = "__consumer_offsets".to_owned();
    cluster.reassign(&offsets, 0, &[1]);
    cluster.reassign(&offsets, 0, &[1, 2, 3]);
    cluster.wait_until_whole();

    // The pod hears of the partition from another broker, and then deals out those that the coordinator knows.
    cluster.cut_off(1);
    cluster.add_partition(2, replica.topic(), &[2, 3], 2);
    let topic = replica.topic().through(&cluster.address(&[2]));
    topic.insist_on_publishing(&message("new", 1, "w1").on(1));
    is_right_or_503(&pod, 11);
}

#[test]
fn a_clean_change_of_leader_makes_an_idle_partition_neither_stale_nor_read_again() {
    let cluster = Cluster::start();
    let replica = replica(&cluster, &[&[1, 2], &[1, 2], &[1, 2]], 3);
    replica.topic().publish(carts(0..10, 0));
    // This one ends with a transaction's marker, and the last has no record at all.
    let transaction = replica.topic().transaction();
    replica.topic().publish_with(&transaction, carts(10..20, 1));
    rdkafka::producer::Producer::commit_transaction(&transaction, None).unwrap();
    let pod = replica.pod();
    for replicas in [[2, 3], [3, 1]] {
        (0..3).for_each(|partition| cluster.reassign(replica.topic(), partition, &replicas));
        is_right_or_503(&pod, 20);
    }
    assert_eq!(pod.metric(r#"records_queued_total{source="kafka"}"#), 20.0);
    assert_eq!(
        replica
            .sql()
            .number("SELECT count(*) FROM positions WHERE leader_epoch > 1"),
        3
    );
}
