//! A pod's connections to a Postgres that is slow, strict, or one of several.

use std::net::TcpListener;
use std::process::Command;

use crate::harness::load::Load;
use crate::harness::{cart, seconds};
use crate::support::kafka::{Topic, shared_brokers};
use crate::support::pod::{Finished, Replica};
use crate::support::postgres::{self, Sql};
use crate::support::{eventually, until, until_eq};

#[test]
fn whatever_psql_connects_with_a_pod_does_too() {
    let sockets = tempfile::tempdir().unwrap();
    Finished::of(Command::new("chmod").arg("777").arg(sockets.path()), b"").success();
    let server = postgres::start("");
    server.run("pg_ctl", &["stop"]).unwrap();
    let (port, password, sockets) = (server.port, &server.password, sockets.path().display());
    let options = format!("-p {port} -k {sockets}");
    server
        .run("pg_ctl", &["start", "--wait", "--log=log", "--options", &options])
        .unwrap();

    let login = format!("postgres://postgres:{password}");
    let mut replica = Replica::on(&server.url(), None, "");
    for url in [
        format!("host=127.0.0.1 port = {port} dbname='postgres' user=postgres password={password}"),
        format!("{login}@127.0.0.1/postgres?port={port}"),
        format!("{login}@127.0.0.1:{port}/postgres?target_session_attrs=primary&client_encoding=UTF8"),
        format!("{login}@localhost:{port}/postgres?keepalives_count=3&fallback_application_name=x&sslsni=1"),
        format!("{login}@/postgres?host={sockets}&port={port}&sslmode=require"),
        format!("{login}@/postgres?host=127.0.0.1,127.0.0.1&port=1,{port}"),
    ] {
        Finished::of(
            Command::new("psql").args(["--no-psqlrc", &url, "--command", "SELECT"]),
            b"",
        )
        .success();
        let pod = replica.set("POSTGRES__URL", &url).pod();
        assert!(
            !pod.process.output().contains("WARN"),
            "{url}: {}",
            pod.process.output()
        );
    }
}

#[test]
fn hosts_that_accept_and_then_hang_are_passed() {
    let server = postgres::start("");
    // The system accepts their connections, and nobody ever reads them.
    let hanging = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let hosts = hanging
        .each_ref()
        .map(|host| format!("{},", host.local_addr().unwrap()));
    let mut replica = Replica::on(&server.url(), None, "");
    let url = server.url().replace('@', &format!("@{}", hosts.concat()));
    let pod = replica.set("POSTGRES__URL", &url).pod();
    eventually(|| pod.try_post(cart("c1", 1, "w1")).having(202));
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
}

#[test]
fn commits_that_wait_for_a_standby_get_no_202_and_leave_no_session_behind() {
    let server = postgres::start("");
    let replica = Replica::on(&server.url(), None, "");
    let (pod, admin) = (replica.pod(), Sql::connect(&server.url()));
    let name_standby = |name| {
        admin.run(&format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"));
        admin.run("SELECT pg_reload_conf()");
    };
    let waiting = || admin.run("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'");
    name_standby("away");
    // Or it would end the session in the end.
    pod.hang("monitor");
    eventually(|| pod.try_post(cart("c1", 1, "w1")).having(503));
    // The commit was made here, so its task is worked on, and that write waits in its turn.
    let tasks = format!("SELECT count(*) FROM {}.tasks", replica.schema);
    until_eq(|| admin.number(&tasks), 1);
    until("the write waits", || waiting().len() == 1);

    // This one its pod cannot cancel.
    let orphan = waiting().remove(0);
    drop(pod);
    let pod = replica.pod();
    until("another pod has ended it", || !waiting().contains(&orphan));
    name_standby("");
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
}

#[test]
fn nothing_fails_on_a_server_whose_transactions_are_serializable_by_default() {
    let server = postgres::start("default_transaction_isolation = serializable");
    let replica = Replica::on(&server.url(), Some(Topic::new(&shared_brokers(), 6).into()), "");
    let pods = replica.pods::<3>();
    let clients = pods.iter().map(|pod| pod.client.clone()).collect();
    let mut load = Load::start(replica.topic.clone().unwrap(), 6, clients, 50);
    let begun = std::time::Instant::now();
    while begun.elapsed() < seconds(10) {
        load.flow();
    }
    load.finish();
    for pod in &pods {
        assert!(!pod.process.output().contains("Postgres:"), "{}", pod.process.output());
    }
}
