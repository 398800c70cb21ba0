//! What the page says while something is away, and that it recovers.

use std::sync::Arc;

use crate::harness::browser::Browser;
use crate::harness::stub::Stub;
use crate::harness::{cart, message};
use crate::support::kafka::{Broker, Topic};
use crate::support::pod::{Client, Replica};
use crate::support::proxy::Proxy;
use crate::support::{port, postgres, until_eq};

#[test]
fn the_page_recovers_from_silence_from_a_proxy_s_502_and_from_other_indexes_in_seven_windows() {
    let mut replica = Replica::without_kafka("");
    let (pod, browser) = (replica.pod(), Browser::start());
    pod.post(cart("c1", 1, "w1"));
    let proxy = Proxy::to(pod.port);
    let url = Client::at(proxy.port).url("/");
    browser.open(&url);
    browser.shows("#carts", &["c1"]);

    proxy.go_silent_after(0);
    browser.shows("#verdict", &["Unreachable"]);
    browser.shows("#carts-note", &["Unknown"]);
    pod.post(cart("c2", 1, "w1"));
    proxy.speak_again();
    browser.shows("#verdict", &["Fresh"]);
    browser.shows("#carts-note", &["2 active"]);

    let gateway = Stub::serve(None, |_| Some((502, r#"{"message":"no upstream"}"#.to_owned())));
    proxy.move_to(gateway.url.rsplit_once(':').unwrap().1.parse().unwrap());
    browser.shows("#alarm", &["502"]);
    drop(pod);
    let pod = replica
        .configure("indexes = { by_version = 'version', depot = 'warehouse_id' }")
        .pod();
    proxy.move_to(pod.port);
    browser.shows("#verdict", &["Fresh"]);
    until_eq(|| browser.texts("#index option"), ["by_version", "depot"]);
    browser.shows("#carts", &["c1", "c2"]);

    for _ in 0..6 {
        browser.open_window(&url);
        browser.shows("#carts", &["c1", "c2"]);
    }
}

#[test]
fn what_a_pod_does_not_know_reads_as_unknown_and_a_follower_names_its_upstream() {
    let mut replica = Replica::with_kafka(1, "");
    let (pod, browser) = (replica.pod(), Browser::start());
    pod.post(cart("c1", 1, "w1"));
    let follower = Replica::following([pod.port], "").pod();
    browser.open(&follower.url("/"));
    browser.shows("#upstream-tile", &[&pod.url("")]);
    browser.shows("#causes-card", &["Unknown to a follower"]);
    browser.shows("#carts", &["c1"]);

    let lost = replica
        .set("POSTGRES__URL", &format!("postgres://nobody@127.0.0.1:{}/none", port()))
        .launch();
    until_eq(|| lost.get("/healthz").status, 200);
    browser.open(&lost.url("/"));
    browser.shows("#verdict", &["Not ready"]);
    assert_eq!(browser.texts("#active, #staleness, #newest, #dead"), ["unknown"; 4]);
    assert_eq!(browser.texts("#pipeline li > .quiet")[..3], ["backlog unknown"; 3]);
    browser.shows("#busiest-note", &["Unknown"]);
    browser.shows("#causes-card", &["Unknown"]);
    browser.screenshot("not-ready");
}

#[test]
fn the_page_names_kafka_while_its_broker_is_down() {
    let mut broker = Broker::start(port(), &[]);
    let topic = Arc::new(Topic::new(&broker.address(), 1));
    topic.publish([message("c1", 1, "w1")]);
    let replica = Replica::on(&postgres::shared_url(), Some(topic), "cache.max_staleness = '4s'");
    let (pod, browser) = (replica.pod(), Browser::start());
    browser.emulate(1200, 1100, "light");
    browser.open(&pod.url("/"));
    browser.shows("#carts", &["c1"]);

    broker.kill();
    browser.shows("#alarm", &["stale", "Kafka"]);
    browser.shows(".behind", &["Kafka", "backlog unknown"]);
    browser.shows("#carts-note", &["Unknown", "503"]);
    browser.screenshot("kafka-down");
    broker.relaunch();
    browser.shows("#verdict", &["Fresh"]);
    browser.shows("#carts", &["c1"]);
}
