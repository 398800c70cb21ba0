//! Each fault by itself, under load, with every answer checked.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use cart_replica::metrics::ACTORS;
use cart_replica::postgres::Mode;

use crate::harness::load::Load;
use crate::harness::rig::{Fault, Rig};
use crate::harness::{assert_mentions, cart, database, message, posted, seconds, with, write};
use crate::support::kafka::{Broker, Topic, shared_brokers};
use crate::support::pod::{Client, Replica};
use crate::support::postgres::{self, Sql};
use crate::support::process::{Process, Signal, send};
use crate::support::proxy::Proxy;
use crate::support::{block_on, eventually, port, until, until_eq};

fn survives(mut rig: Rig, faults: &[Fault]) {
    faults.iter().for_each(|&fault| _ = rig.survive(fault));
    rig.finish();
}

#[test]
fn pods_that_are_killed_lose_nothing() {
    survives(Rig::new(1), &[Fault::PodKilled, Fault::PodKilled, Fault::PodPaused]);
}

#[test]
fn a_pod_frozen_with_row_locks_is_passed_and_does_no_harm_when_it_wakes() {
    survives(Rig::new(2), &[Fault::PodFrozenHoldingLocks]);
}

#[test]
fn pods_recover_when_postgres_crashes() {
    survives(
        Rig::new(3),
        &[Fault::PostgresCrashes, Fault::BackendKilled, Fault::ConnectionsCut],
    );
}

#[test]
fn followers_a_mirror_and_watchers_that_resume_keep_the_pods_promises() {
    let mut rig = Rig::new(21).and_followers();
    for fault in [
        Fault::BalancerMoves,
        Fault::FollowerKilled,
        Fault::UpstreamFrozen,
        Fault::PodKilled,
        Fault::FailoverLosingCommits,
    ] {
        rig.survive(fault);
    }
    assert!(rig.load.resumes() > 0);
    rig.finish();
}

#[test]
fn a_crash_ends_the_epoch_even_where_unlogged_tables_outlive_it() {
    let server = postgres::start("");
    let replica = Replica::on(&server.url(), None, "");
    let pod = replica.pod();
    let sql = replica.sql();
    sql.run("ALTER TABLE epoch SET LOGGED");
    let epoch = sql.number("SELECT id FROM epoch");
    // These transaction ids reach no disk, so the server gives them out again.
    for _ in 0..50 {
        sql.run("BEGIN; SELECT pg_current_xact_id(); ROLLBACK");
    }
    pod.fresh("/count/by-warehouse");
    send(sql.number("SELECT pg_backend_pid()") as u32, Signal::SIGKILL);
    until("the server has crashed", || sql.try_run("SELECT").is_err());

    eventually(|| pod.try_post(cart("c1", 1, "w1")).having(202));
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    assert_eq!(pod.metric("audit_differences_total"), 0.0);
    until("the epoch is a new one", || {
        replica.sql().number("SELECT id FROM epoch") != epoch
    });
}

#[test]
fn a_202_outlives_a_crash_of_a_server_whose_commits_do_not_wait_for_the_disk() {
    let server = postgres::start("synchronous_commit = off\nwal_writer_delay = 10s");
    let replica = Replica::on(&server.url(), None, "");
    let pod = replica.pod();
    replica.sql().run("CHECKPOINT");
    for id in 0..20 {
        pod.post(cart(&id.to_string(), 1, "w1"));
    }
    server.run("pg_ctl", &["stop", "--mode=immediate"]).unwrap();
    drop(pod);
    server.start().unwrap();
    assert_eq!(replica.pod().carts_in("w1").len(), 20);
}

#[test]
fn pods_recover_when_postgres_hangs_or_turns_read_only() {
    survives(Rig::new(4), &[Fault::PostgresHangs, Fault::PostgresReadOnly]);
}

#[test]
fn commits_lost_in_a_failover_are_read_again() {
    survives(Rig::new(5), &[Fault::FailoverLosingCommits]);
}

#[test]
fn a_database_restored_from_an_old_dump_catches_up() {
    survives(Rig::new(6), &[Fault::RestoreInPlace, Fault::RestoreIntoNewCluster]);
}

#[test]
fn an_emptied_database_fills_itself_from_the_topic() {
    survives(Rig::new(7), &[Fault::SchemaDropped, Fault::TablesEmptied]);
}

#[test]
fn pods_recover_from_whatever_befalls_three_brokers() {
    let faults = [
        Fault::LeaderKilled,
        Fault::PartitionReassigned,
        Fault::LeaderCutOff,
        Fault::UncleanElection,
        Fault::BrokerHangs,
        Fault::KafkaKilled,
    ];
    survives(Rig::with_cluster(8), &faults);
}

#[test]
fn pods_recover_when_their_only_broker_is_killed_or_hangs() {
    let mut broker = Broker::start(port(), &[]);
    let topic = Arc::new(Topic::new(&broker.address(), 4));
    let replica = Replica::on(&postgres::shared_url(), Some(topic.clone()), "");
    let pods = replica.pods::<3>();
    let load = Load::start(topic, 4, pods.iter().map(|pod| pod.client.clone()).collect(), 14);
    let recover = || pods.iter().for_each(|pod| _ = pod.fresh("/count/by-warehouse"));
    load.flow();
    broker.kill();
    broker.relaunch();
    broker.wait_until_listening();
    recover();
    load.flow();

    // Its own controller may fence it as it wakes, and for a moment it then lists no broker at all.
    broker.signal(Signal::SIGSTOP);
    std::thread::sleep(seconds(5));
    broker.signal(Signal::SIGCONT);
    recover();
    load.flow();
}

#[test]
fn no_answer_lacks_what_expired_unread_or_could_not_be_read() {
    survives(Rig::new(13), &[Fault::RecordsExpiredUnread, Fault::ProducerGarbled]);
}

#[test]
fn rebalances_added_partitions_and_aborted_transactions_lose_nothing() {
    survives(
        Rig::new(9),
        &[Fault::PodComesAndGoes, Fault::PartitionAdded, Fault::TransactionAborted],
    );
}

#[test]
fn every_kind_of_actor_starts_afresh_after_a_panic_and_is_counted() {
    let mut rig = Rig::new(10);
    for actor in ACTORS {
        rig.panic(0, actor);
        rig.load.flow();
        rig.pods[0].get("/healthz").having(200).unwrap();
    }
    rig.finish();
}

#[test]
fn an_actor_that_keeps_dying_fails_healthz() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    pod.sabotage("writer", "always");
    assert_mentions(
        &eventually(|| pod.get("/healthz").having(503)).text(),
        &["writer", "keeps panicking"],
    );
}

#[test]
fn a_client_that_honours_readyz_sees_no_error_in_a_rolling_restart() {
    let mut rig = Rig::new(11);
    let (clients, done) = (
        Vec::from_iter(rig.pods.iter().map(|pod| pod.client.clone())),
        AtomicBool::new(false),
    );
    let ask = |pod: &Client| {
        let mut served = 0;
        while !done.load(Ordering::Relaxed) {
            if pod.get("/readyz").status == 200 {
                pod.get("/count/by-warehouse").having(200).unwrap();
                pod.post(cart("rolling", 1, "elsewhere"));
                served += 1;
            }
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        served
    };
    std::thread::scope(|scope| {
        let askers: Vec<_> = clients.iter().map(|pod| scope.spawn(|| ask(pod))).collect();
        for pod in &mut rig.pods {
            pod.process.signal(Signal::SIGTERM);
            let status = pod.process.wait();
            *pod = rig.replica.launch_on(pod.port);
            pod.wait_until_ready();
            done.fetch_or(!status.success(), Ordering::Relaxed);
        }
        assert!(!done.swap(true, Ordering::Relaxed), "a pod did not exit with 0");
        askers.into_iter().for_each(|asker| assert!(asker.join().unwrap() > 0));
    });
    rig.finish();
}

#[test]
fn a_pod_stops_cleanly_while_postgres_and_kafka_are_silent() {
    let silent = Proxy::to(0);
    silent.go_silent_after(0);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    silent.lead_to(listener.local_addr().unwrap().port());
    let mut replica = Replica::without_kafka("");
    replica.set(
        "POSTGRES__URL",
        &format!("postgres://nobody@127.0.0.1:{}/none", silent.port),
    );
    let mut pod = replica
        .set("KAFKA__BROKERS", &format!("127.0.0.1:{}", silent.port))
        .launch();
    until("the pod has given up once", || {
        pod.process.output().contains("will keep trying")
    });
    assert_eq!((pod.get("/healthz").status, pod.get("/readyz").status), (200, 503));
    pod.process.signal(Signal::SIGTERM);
    assert!(pod.process.wait().success());
}

#[test]
fn a_session_that_stalls_in_the_middle_of_a_message_is_ended() {
    let server = postgres::start("");
    let (mut replica, proxy) = (Replica::on(&server.url(), None, ""), Proxy::to(server.port));
    let pod = replica.pod();
    let stalled = database(replica.set("POSTGRES__URL", &proxy.url_for(&server)));
    block_on(async {
        let tx = stalled.begin(Mode::Durable).await.unwrap();
        write(&tx, posted(0, &cart("c1", 9, "w1"))).await.unwrap();
        proxy.go_silent_after(50_000);
        let large = with(cart("c2", 1, "w1"), &format!(r#""note":"{}""#, "x".repeat(1 << 20)));
        assert!(
            tokio::time::timeout(seconds(1), write(&tx, posted(1, &large)))
                .await
                .is_err()
        );
    });
    pod.post(cart("c1", 2, "w1"));
    assert_eq!(pod.carts_in("w1"), ["c1@2"]);
    assert_mentions(&pod.process.output(), &["frozen pod"]);
}

#[test]
fn a_pod_cut_off_from_postgres_hands_over_its_partitions() {
    let server = postgres::start("");
    let mut replica = Replica::on(&server.url(), Some(Topic::new(&shared_brokers(), 2).into()), "");
    let (connected, proxy) = (replica.pod(), Proxy::to(server.port));
    let cut_off = replica.set("POSTGRES__URL", &proxy.url_for(&server)).pod();
    until_eq(|| cut_off.metric("assigned_partitions"), 1.0);
    proxy.go_silent_after(0);
    replica
        .topic()
        .publish([message("c0", 1, "w1").on(0), message("c1", 1, "w1").on(1)]);
    assert_eq!(connected.carts_in("w1"), ["c0@1", "c1@1"]);
    cut_off.get("/healthz").having(200).unwrap();
}

#[test]
fn six_pods_start_at_once_on_an_empty_database() {
    let replica = Replica::with_kafka(3, "");
    replica.topic().publish([message("c1", 1, "w1")]);
    for pod in replica.pods::<6>() {
        assert_eq!(pod.carts_in("w1"), ["c1@1"]);
        assert!(!pod.process.output().contains("Postgres:"), "{}", pod.process.output());
    }
}

#[test]
fn the_whole_pipeline_works_through_pgbouncer_in_transaction_mode() {
    let (server, listen) = (postgres::start(""), port());
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {listen}\n\
         unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 3\n\
         server_round_robin = 1\n",
        server.port
    );
    std::fs::write(server.folder().join("pgbouncer.ini"), settings).unwrap();
    std::fs::write(
        server.folder().join("users"),
        format!("\"postgres\" \"{}\"\n", server.password),
    )
    .unwrap();
    let owner = std::os::unix::fs::MetadataExt::uid(&server.folder().metadata().unwrap());
    let _pgbouncer = Process::start(
        Command::new("pgbouncer")
            .arg("pgbouncer.ini")
            .current_dir(server.folder())
            .uid(owner),
    );

    let (url, topic) = (
        postgres::url_on(&server, listen),
        Arc::new(Topic::new(&shared_brokers(), 3)),
    );
    Sql::connect(&url);
    let replica = Replica::on(&url, Some(topic.clone()), "store.gc_every = '1s'");
    let pods = replica.pods::<2>();
    let mut load = Load::start(topic, 3, pods.iter().map(|pod| pod.client.clone()).collect(), 12);
    let vacuumed = format!("SELECT pg_stat_get_vacuum_count('{}.tasks'::regclass)", replica.schema);
    until("the collector has vacuumed", || {
        Sql::connect(&url).number(&vacuumed) > 0
    });
    load.flow();
    load.finish();
    assert!(replica.dead_letters().is_empty());
    pods.iter()
        .for_each(|pod| assert!(!pod.process.output().contains("Postgres:"), "{}", pod.process.output()));
}
