//! A pod in its consumer group.

use std::time::Instant;

use cart_replica::demo::PrivatePostgres;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use crate::harness::{assert_mentions, message, seconds};
use crate::support::kafka::{Broker, PATIENCE, Topic, shared_brokers};
use crate::support::pod::{Pod, Replica};
use crate::support::postgres::Sql;
use crate::support::request::{Resource, allow_reading};
use crate::support::{port, postgres, until, until_eq};

fn assignments(pod: &Pod) -> usize {
    pod.process.output().matches("assigned").count()
}

#[test]
fn lag_tools_see_the_position_in_the_group() {
    let replica = Replica::with_kafka(1, "kafka.group_prefix = 'shop'");
    replica
        .topic()
        .publish([message("c1", 1, "w1"), message("c2", 1, "w1")]);
    let _pod = replica.pod();
    let group = format!("shop-{}", replica.sql().run("SELECT id FROM replica")[0]);
    let tool: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", &replica.topic().brokers)
        .set("group.id", group)
        .create()
        .unwrap();
    let mut partition = TopicPartitionList::new();
    partition.add_partition(&replica.topic().name, 0);
    until("the offset is committed", || {
        tool.committed_offsets(partition.clone(), PATIENCE).unwrap().elements()[0].offset() == Offset::Offset(2)
    });
}

#[test]
fn a_group_that_refuses_the_pod_is_named_once_and_joined_when_it_relents() {
    let broker = Broker::with_authorizer();
    let replica = Replica::on(
        &postgres::shared_url(),
        Some(Topic::new(&broker.address(), 1).into()),
        "",
    );
    let allow = |principal| allow_reading(&broker.address(), Resource::Group, "cart-replica", principal);
    allow("User:another");
    replica.topic().publish([message("c1", 1, "w1")]);
    let pod = replica.launch();
    let errors = r#"actor_errors_total{actor="partitions"}"#;
    until("it has been refused for a while", || pod.metric(errors) > 10.0);
    let refusal = pod.get("/count/by-warehouse").having(503).unwrap();
    assert_mentions(
        &refusal.text(),
        &["cannot join the consumer group cart-replica-", "authorization"],
    );
    let log = pod.process.output();
    assert!(
        log.matches("cannot join").count() == 1 && !log.contains("working again"),
        "{log}"
    );

    allow("User:*");
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    until("it says so", || pod.process.output().contains("working again"));
}

#[test]
fn a_pod_with_300_busy_partitions_keeps_its_group() {
    let broker = Broker::start(port(), &["group.coordinator.append.linger.ms=5".to_owned()]);
    let topic = Topic::new(&broker.address(), 300);
    let replica = Replica::on(&postgres::shared_url(), Some(topic.into()), "");
    let pod = replica.pod();
    let (begun, mut version) = (Instant::now(), 0);
    while begun.elapsed() < seconds(25) {
        version += 1;
        let each = (0..300).map(|partition| message(&format!("c{partition}"), version, "w1").on(partition));
        replica.topic().publish(each);
        std::thread::sleep(seconds(1) / 2);
    }
    let carts = pod.carts_in("w1");
    assert!(carts.len() == 300 && carts.iter().all(|cart| cart.ends_with(&format!("@{version}"))));
    assert_eq!(assignments(&pod), 1, "{}", pod.process.output());
}

/// Byte for byte, as a snapshot of its disk would be.
fn copy_of(original: &PrivatePostgres) -> PrivatePostgres {
    let copy = postgres::base_backup(original);
    copy.start().unwrap();
    copy
}

fn assert_both_stay_fresh(replica: &Replica, pods: [&Pod; 2], version: i64) {
    let each = (0..2).map(|partition| message(&format!("c{partition}"), version, "w1").on(partition));
    replica.topic().publish(each);
    for pod in pods {
        assert_eq!(pod.carts_in("w1"), [format!("c0@{version}"), format!("c1@{version}")]);
        until_eq(|| pod.metric("assigned_partitions"), 2.0);
    }
}

#[test]
fn a_copy_of_the_database_takes_a_group_of_its_own_and_a_restart_does_not() {
    let original = postgres::start("");
    let mut replica = Replica::on(&original.url(), Some(Topic::new(&shared_brokers(), 2).into()), "");
    let production = replica.pod();
    let id_sql = format!("SELECT id FROM {}.replica", replica.schema);
    let id_in = |server: &PrivatePostgres| Sql::connect(&server.url()).run(&id_sql);
    let id = id_in(&original);
    until_eq(|| production.metric("assigned_partitions"), 2.0);

    let copy = copy_of(&original);
    let staging = replica.set("POSTGRES__URL", &copy.url()).pod();
    assert_both_stay_fresh(&replica, [&production, &staging], 1);
    assert_mentions(&staging.process.output(), &["another copy of this database"]);
    assert_eq!(assignments(&production), 1, "the original was disturbed");

    drop(production);
    original.run("pg_ctl", &["restart", "--wait", "--log=log"]).unwrap();
    let production = replica.set("POSTGRES__URL", &original.url()).pod();
    assert_both_stay_fresh(&replica, [&production, &staging], 2);
    assert!(id_in(&original) == id && id_in(&copy) != id);
}

#[test]
fn a_database_and_its_copy_whose_pods_start_together_both_become_fresh() {
    let original = postgres::start("");
    let mut replica = Replica::on(&original.url(), Some(Topic::new(&shared_brokers(), 2).into()), "");
    drop(replica.pod());
    let copy = copy_of(&original);
    let first = replica.launch();
    let second = replica.set("POSTGRES__URL", &copy.url()).launch();
    assert_both_stay_fresh(&replica, [&first, &second], 1);
}
