//! The mirror, through its public interface, and its example.

use std::collections::BTreeMap;
use std::pin::pin;

use cart_replica::mirror::{Change, Error, Mirror, Reason};
use futures_util::StreamExt;

use crate::harness::followers::catch_up;
use crate::harness::{assert_mentions, cart, deleted, seconds, with};
use crate::model::queries::SETTINGS;
use crate::support::kafka::Message;
use crate::support::pod::{Replica, example};
use crate::support::process::{Process, Signal};
use crate::support::{block_on, eventually, until, until_eq};

fn state(id: &str, version: i64, warehouse: &str, milk: u32) -> String {
    let members =
        format!(r#""total":{milk}.10,"items":[{{"sku":"milk","quantity":{milk}}},{{"sku":"tea","quantity":1}}]"#);
    with(cart(id, version, warehouse), &members)
}

#[test]
fn a_mirror_of_some_warehouses_answers_for_those_and_refuses_to_guess_at_others() {
    let replica = Replica::without_kafka(SETTINGS);
    let pod = replica.pod();
    let sent = [
        state("c1", 1, "w1", 2),
        state("c2", 1, "w1", 3),
        state("c3", 1, "a&b", 4),
        state("c4", 1, "w10", 5),
    ];
    pod.post(sent.join("\n"));
    let mirror = Mirror::following([pod.url("")])
        .only("warehouse", ["w1", "a&b"])
        .start()
        .unwrap();
    block_on(mirror.ready());
    catch_up(&mirror);

    let milk = mirror
        .count("sku", &[("warehouse_id", "w1"), ("items_sku", "milk")])
        .unwrap()
        .value;
    let sums = ["items.quantity", "total"].map(|path| milk.sum(path).unwrap().to_string());
    assert_eq!((milk.count, sums), (2, ["5", "5.20"].map(String::from)));
    let counts = mirror.counts("sku", &[("warehouse_id", "a&b")]).unwrap().value;
    let counts = counts
        .iter()
        .map(|(key, count)| format!("{}={}", key.join("/"), count.count));
    assert_eq!(Vec::from_iter(counts), ["a&b/milk=1", "a&b/tea=1"]);
    let dear = mirror
        .carts("warehouse", &[("warehouse_id", "w1"), ("total.gt", "3")])
        .unwrap()
        .value;
    assert_eq!(Vec::from_iter(dear.iter().map(|cart| cart.json)), [&sent[1]]);
    let both = [
        ("warehouse_id.in", "w1"),
        ("warehouse_id.in", "a&b"),
        ("fields", "total"),
    ];
    let totals = mirror.carts("warehouse", &both).unwrap().value;
    let totals = totals.iter().map(|cart| format!("{} {}", cart.id, cart.json));
    assert_eq!(
        Vec::from_iter(totals),
        [
            r#"c1 {"cart_id":"c1","total":2.10}"#,
            r#"c2 {"cart_id":"c2","total":3.10}"#,
            r#"c3 {"cart_id":"c3","total":4.10}"#
        ]
    );
    assert_eq!(
        ["c1", "c4"].map(|id| mirror.cart(id).unwrap().value.is_some()),
        [true, false]
    );

    for (index, parameters) in [
        ("warehouse", &[("warehouse_id", "w10")][..]),
        ("warehouse", &[]),
        ("zone", &[]),
        ("warehouse", &[("warehouse_id", "w1"), ("total.over", "1")]),
    ] {
        assert!(
            matches!(mirror.counts(index, parameters), Err(Error::Wrong(_))),
            "{index} {parameters:?}"
        );
    }
    // It would lack the carts that have no items.
    let of_skus = Mirror::following([pod.url("")]).only("sku", ["w1"]).start().unwrap();
    catch_up(&of_skus);
    assert!(matches!(
        of_skus.count("warehouse", &[("warehouse_id", "w1")]),
        Err(Error::Wrong(_))
    ));
    drop(of_skus);
    until_eq(|| pod.metric("followers"), 1.0);
    drop(mirror);
    until_eq(|| pod.metric("followers"), 0.0);
}

#[test]
fn a_mirror_s_changes_go_on_through_a_change_of_upstream_and_stop_for_a_hole_and_for_silence() {
    let replica = Replica::with_kafka(1, "");
    let pods: [_; 2] = replica.pods();
    pods[0].post([cart("c1", 1, "w1"), cart("c2", 1, "w1")].join("\n"));
    let builder = Mirror::following(pods.iter().map(|pod| pod.url("")));
    let mirror = builder.max_staleness(seconds(20)).start().unwrap();
    catch_up(&mirror);
    let mut changes = pin!(mirror.changes("warehouse", &[("warehouse_id", "w1")]));
    let mut next = || {
        block_on(async { tokio::time::timeout(seconds(90), changes.next()).await })
            .unwrap()
            .unwrap()
    };
    let opening = [next(), next(), next(), next()].map(Result::unwrap);
    assert!(matches!(
        opening,
        [Change::Reset, Change::Upsert(_), Change::Upsert(_), Change::Synced]
    ));

    let upstream = eventually(|| pods.iter().position(|pod| pod.metric("followers") == 1.0).ok_or("none"));
    pods[upstream].process.signal(Signal::SIGKILL);
    let other = &pods[1 - upstream];
    other.post([cart("c1", 2, "w2"), deleted("c2", 2)].join("\n"));
    let removal = |change| match change {
        Ok(Change::Remove(id, reason)) => (id, reason),
        other => panic!("{other:?}"),
    };
    let removed = BTreeMap::from([next(), next()].map(removal));
    assert_eq!((removed["c1"], removed["c2"]), (Reason::Moved, Reason::Deleted));

    replica.topic().publish((0..100).map(|_| Message::new("c1", "{}")));
    assert!(matches!(next(), Err(Error::Incomplete(_))));
    assert!(matches!(mirror.counts("warehouse", &[]), Err(Error::Incomplete(_))));
    assert_eq!(
        mirror
            .counts("warehouse", &[("incomplete", "allow")])
            .unwrap()
            .value
            .len(),
        1
    );
    replica.run(&["holes", "accept"]).success();
    assert_eq!(
        std::iter::repeat_with(&mut next).find_map(Result::ok),
        Some(Change::Reset)
    );

    let strict = Mirror::following([other.url("")])
        .max_staleness(seconds(2))
        .start()
        .unwrap();
    catch_up(&strict);
    other.process.signal(Signal::SIGSTOP);
    until("it says why", || {
        matches!(strict.cart("c1"), Err(Error::Stale { trouble: Some(_), .. }))
    });
}

#[test]
fn the_example_warns_when_carts_hold_more_than_the_stock() {
    let replica = Replica::without_kafka(SETTINGS);
    let pod = replica.pod();
    pod.post([state("c1", 1, "w1", 2), state("far", 1, "w2", 9)].join("\n"));
    let arguments = ["--replica", &pod.url(""), "--warehouse", "w1", "--stock", "milk=4"];
    let watch = Process::start(example("stock-watch").args(arguments));
    pod.post(state("c2", 1, "w1", 3));
    until("it warns", || watch.output().contains("short of"));
    pod.post(deleted("c1", 2));
    until("it takes that back", || watch.output().contains("enough of"));
    assert_mentions(
        &watch.output(),
        &[
            "short of milk: 2 carts hold 5 of 4",
            "enough of milk: 1 carts hold 3 of 4",
        ],
    );
}
