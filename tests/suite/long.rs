//! Faults that take minutes. `scripts/chaos` runs them.

use std::time::Instant;

use crate::harness::rig::Rig;
use crate::harness::{assert_mentions, cart, seconds};
use crate::support::pod::Replica;
use crate::support::postgres::Sql;
use crate::support::{eventually, postgres};

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn a_snapshot_held_open_for_minutes_stalls_nothing_and_forces_no_reload() {
    let rig = Rig::new(20);
    let sql = rig.replica.sql();
    sql.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id(), count(*) FROM carts");
    let (held, mut stalest) = (Instant::now(), 0.0_f64);
    while held.elapsed() < seconds(240) {
        rig.load.flow();
        for pod in &rig.pods {
            pod.get("/count/by-warehouse?max_staleness=0s").having(200).unwrap();
            stalest = stalest.max(pod.metric("staleness_seconds"));
        }
    }
    println!("the stalest that a pod was seen: {stalest:.2} s");
    rig.pods
        .iter()
        .for_each(|pod| assert_eq!(pod.metric(r#"refreshes_total{kind="full"}"#), 1.0));
    assert!(
        rig.pods
            .iter()
            .any(|pod| pod.metric(r#"rows_collected_total{table="feed"}"#) > 0.0)
    );
    drop(sql);
    rig.finish();
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn an_actor_that_hangs_fails_healthz_until_it_moves_again() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let hang = pod.sabotage("refresher", "hang");
    assert_mentions(
        &eventually(|| pod.get("/healthz").having(503)).text(),
        &["refresher", "hangs"],
    );
    std::fs::remove_file(hang).unwrap();
    eventually(|| pod.get("/healthz").having(200));
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn a_pod_keeps_to_its_pool_for_as_long_as_the_standby_is_away() {
    let server = postgres::start("");
    let replica = Replica::on(&server.url(), None, "postgres.pool_size = 4");
    let (pod, admin) = (replica.pod(), Sql::connect(&server.url()));
    // Or it would end the sessions that were left behind.
    pod.hang("monitor");
    admin.run("ALTER SYSTEM SET synchronous_standby_names = 'away'");
    admin.run("SELECT pg_reload_conf()");
    let (begun, mut most_sessions) = (Instant::now(), 0);
    while begun.elapsed() < seconds(50) {
        pod.try_post(cart(&begun.elapsed().as_millis().to_string(), 1, "w1"));
        let sessions = admin.number("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'cart-replica'");
        most_sessions = most_sessions.max(sessions);
    }
    assert!(most_sessions <= 4 + 1, "{most_sessions}");
}
