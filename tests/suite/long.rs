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
    let sessions = |which| admin.number(&format!("SELECT count(*) FROM pg_stat_activity WHERE {which}"));
    let client = &pod.client;
    std::thread::scope(|scope| {
        let post = |id: usize| client.try_post(cart(&id.to_string(), 1, "w1")).having(503).unwrap();
        let posts = scope.spawn(move || (0..6).for_each(|id| _ = post(id)));
        while !posts.is_finished() {
            // The enqueuer and the writer may each have one more, whose cancel is on its way.
            assert!(sessions("application_name = 'cart-replica'") <= 4 + 2);
            assert!(sessions("wait_event = 'SyncRep'") <= 2 + 2);
            std::thread::sleep(seconds(1) / 10);
        }
    });
}
