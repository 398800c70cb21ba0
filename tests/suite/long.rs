//! Faults that take minutes. `scripts/chaos` runs them.

use std::time::Instant;

use crate::harness::rig::Rig;
use crate::harness::{assert_mentions, cart, seconds, with};
use crate::support::kafka::Message;
use crate::support::pod::Replica;
use crate::support::{eventually, eventually_within};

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
fn memory_stays_bounded_through_a_backlog_of_three_million_events() {
    const CARTS: i64 = 50_000;
    const VERSIONS: i64 = 60;
    let replica = Replica::with_kafka(6, "events.keep = []");
    let producer = replica.topic().producer(&[("compression.type", "lz4")]);
    let dropped = format!(r#""items":"{}""#, "an item, ".repeat(70));
    for version in 1..=VERSIONS {
        let message = |id: String| Message::new(&id, with(cart(&id, version, "w1"), &dropped));
        replica
            .topic()
            .publish_with(&producer, (0..CARTS).map(|number| message(format!("c{number}"))));
    }

    let pod = replica.launch();
    eventually_within(1800, || pod.get("/readyz").having(200));
    let carts = pod.carts_in("w1");
    assert_eq!(carts.len() as i64, CARTS);
    assert!(carts.iter().all(|cart| cart.ends_with(&format!("@{VERSIONS}"))));
    let (peak, cache) = (
        pod.process.memory_bytes("VmHWM") >> 20,
        pod.metric("cache_bytes") as u64 >> 20,
    );
    println!("2.3 GB of events passed through a pod that peaked at {peak} MiB, with a cache of {cache} MiB");
    assert!(peak < cache + 384);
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
