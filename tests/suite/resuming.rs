//! `resume`, where the history must come from the store. The cache's own tests have the rest.

use std::collections::BTreeMap;

use cart_replica::time::Time;
use fastrand::Rng;

use crate::harness::sse::{Stream, Watcher};
use crate::harness::{cart, cart_at, deleted, message, seconds};
use crate::model::queries::{Cart, Moment, Query, SETTINGS};
use crate::support::kafka::Message;
use crate::support::pod::Replica;
use crate::support::until_eq;

#[test]
fn random_watches_resume_on_a_pod_and_a_follower_that_have_started_since() {
    let rng = &mut Rng::with_seed(2);
    let replica = Replica::without_kafka(SETTINGS);
    let mut pod = replica.pod();
    let now = Time::from_millis(Time::system().millis());
    let moment = Moment {
        now,
        as_of: now,
        window_seconds: 7200,
    };
    let queries: Vec<Query> = (0..16).map(|_| Query::random(rng, "watch", now)).collect();
    let watcher = |query: &Query| {
        Watcher::new(&format!(
            "/watch/by-{}?{}",
            ["sku", "warehouse"][query.index],
            query.text()
        ))
    };
    let mut watchers: Vec<Watcher> = queries.iter().map(watcher).collect();
    let mut carts = BTreeMap::new();
    let mut version = 0;
    for round in 0..4 {
        // Several writes, so that a cart may pass through a group between two cursors.
        for _ in 0..3 {
            version += 1;
            let mut events = Vec::new();
            for id in (0..60).map(|id| format!("c{id}")) {
                // No cart comes near the end of a span, however long the test takes.
                let time = rng
                    .choice([now + seconds(500), now - seconds(600), now - seconds(8000)])
                    .unwrap();
                match rng.u8(..12) {
                    0 => {
                        events.push(deleted(&id, version));
                        carts.remove(&id);
                    }
                    1 | 2 => {
                        let cart = Cart::random(rng, id.clone(), version, time, 0);
                        events.push(cart.json().to_string());
                        carts.insert(id, cart);
                    }
                    _ => {}
                }
            }
            pod.post(events.join("\n"));
            pod.fresh("/count/by-warehouse");
        }
        pod = replica.pod();
        let follower = Replica::following([pod.port], "").pod();
        for (query, watcher) in queries.iter().zip(&mut watchers) {
            let names = watcher.visit(if rng.bool() { &pod } else { &follower });
            assert_eq!(names[0] == "resumed", round > 0, "{}", query.text());
            assert!(
                watcher.mirror.carts == query.watched(&carts, moment),
                "round {round}: {}",
                query.text()
            );
        }
    }
}

#[test]
fn a_new_pod_tells_of_expiries_moves_and_restarts_and_of_nothing_in_other_warehouses() {
    let replica = Replica::with_kafka(1, "cache.window = '1h'");
    let topic = replica.topic();
    let old = replica.pod();
    topic.publish(["same", "changed", "moved", "again", "deleted"].map(|id| message(id, 7, "w1")));
    topic.publish(["far", "far-deleted"].map(|id| message(id, 7, "w2")));
    old.fresh("/count/by-warehouse");
    old.post(cart_at("expired", 7, "w1", Time::system() - seconds(3600 - 6)));
    let mut watcher = Watcher::new("/watch/by-warehouse?warehouse_id=w1");
    watcher.visit(&old);
    assert_eq!(watcher.mirror.carts.len(), 6);

    topic.publish([
        message("changed", 8, "w1"),
        message("moved", 8, "w2"),
        message("far", 8, "w2"),
    ]);
    topic.publish([
        Message::null("again"),
        message("again", 1, "w1"),
        Message::null("far-deleted"),
    ]);
    old.post(deleted("deleted", 8));
    until_eq(|| old.carts_in("w1").len(), 3);
    let names = watcher.visit(&replica.pod());
    assert_eq!(
        names.join(" "),
        "resumed remove remove remove remove upsert upsert synced"
    );
    assert_eq!(
        Vec::from_iter(watcher.mirror.carts.keys()),
        ["again", "changed", "same"]
    );
}

#[test]
fn a_stream_opens_with_snapshots_for_another_query_another_history_or_an_erasure_that_the_pod_did_not_see() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    pod.post([cart("c1", 1, "w1"), cart("c2", 1, "w1"), cart("c3", 1, "w1")].join("\n"));
    let mut watcher = Watcher::new("/watch/by-warehouse?warehouse_id=w1");
    watcher.visit(&pod);
    assert_eq!(watcher.visit(&pod), ["resumed", "synced"]);
    for other in [
        "warehouse_id=w2",
        "warehouse_id=w1&fields=version",
        "warehouse_id=w1&version.gt=0",
    ] {
        let path = watcher.next_path().replace("warehouse_id=w1", other);
        assert_eq!(Stream::open(&pod, &path).next().unwrap().0, "snapshot");
    }

    replica.run(&["erase", "c1"]).success();
    assert_eq!(watcher.visit(&pod), ["resumed", "remove", "synced"]);
    replica.run(&["erase", "c2"]).success();
    assert_eq!(watcher.visit(&replica.pod()), ["snapshot", "synced"]);
    replica.sql().run("DELETE FROM epoch");
    until_eq(|| pod.metric("refreshes_total{kind=\"full\"}"), 2.0);
    assert_eq!(watcher.visit(&pod), ["snapshot", "synced"]);
    assert_eq!(Vec::from_iter(watcher.mirror.carts.keys()), ["c3"]);
}

#[test]
fn a_pod_that_is_behind_what_the_client_has_seen_does_not_resume() {
    let replica = Replica::without_kafka("");
    let [ahead, behind] = replica.pods();
    ahead.post(cart("c1", 1, "w1"));
    let mut watcher = Watcher::new("/watch/by-warehouse?warehouse_id=w1");
    watcher.visit(&ahead);
    ahead.post(cart("c1", 2, "w1"));
    assert_eq!(behind.carts_in("w1"), ["c1@2"]);
    let _hung = behind.hang("refresher");
    // The client sees this after its cursor.
    ahead.post(cart("c1", 3, "w1"));
    assert_eq!(ahead.carts_in("w1"), ["c1@3"]);
    assert_eq!(
        Stream::open(&behind, &watcher.next_path()).next().unwrap().0,
        "snapshot"
    );
}

/// A client that left between such a `remove` and its `upsert` would be sent neither by another pod.
#[test]
fn writes_that_a_restored_row_names_from_another_cluster_remove_no_cart_that_is_there() {
    let replica = Replica::without_kafka("");
    let old = replica.pod();
    old.post([cart("stays", 1, "w1"), cart("returns", 1, "w1"), cart("moves", 1, "w1")].join("\n"));
    assert_eq!(old.carts_in("w1").len(), 3);
    old.post(deleted("returns", 2));
    let mut watcher = Watcher::new("/watch/by-warehouse?");
    let mut removes_from = |pod| watcher.visit(pod).iter().filter(|name| *name == "remove").count();
    removes_from(&old.client);

    replica
        .sql()
        .run("UPDATE carts SET moved = '1000000000', restarted = '1000000000', restarted_in = 1");
    let new = replica.pod();
    assert_eq!(removes_from(&new.client), 1, "only the deleted cart");

    new.post(cart("returns", 3, "w1"));
    removes_from(&new.client);
    new.post(cart("moves", 2, "w2"));
    assert_eq!(removes_from(&new.client), 0);
}
