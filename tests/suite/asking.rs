//! Queries over HTTP. The cache's own tests hold far more of them to the same model.

use std::collections::BTreeMap;

use cart_replica::time::Time;
use fastrand::Rng;
use serde_json::json;

use crate::harness::sse::Stream;
use crate::harness::{as_of, assert_mentions, cart, cart_at, parse_time, seconds, with};
use crate::model::queries::{Cart, Moment, Query, SETTINGS};
use crate::support::pod::Replica;
use crate::support::until_eq;

#[test]
fn two_pods_give_the_model_s_bytes_and_one_etag_for_random_queries_and_their_pages() {
    let rng = &mut Rng::with_seed(1);
    let replica = Replica::without_kafka(SETTINGS);
    let pods: [_; 2] = replica.pods();
    // No cart comes near the end of a span, however long the test takes.
    let now = Time::from_millis(Time::system().millis());
    let random = |id| {
        let time = if id % 2 == 0 {
            now + seconds(500)
        } else {
            now - seconds(600)
        };
        let cart = Cart::random(rng, format!("c{id}"), 1, time, 8000);
        (cart.id.clone(), cart)
    };
    let carts: BTreeMap<String, Cart> = (0..300).map(random).collect();
    pods[0].post(Vec::from_iter(carts.values().map(|cart| cart.json().to_string())).join("\n"));
    let moment = Moment {
        now,
        as_of: now,
        window_seconds: 7200,
    };
    pods.iter().for_each(|pod| drop(pod.fresh("/count/by-warehouse")));

    for route in ["get", "count", "watch"].repeat(12) {
        let mut query = Query::random(rng, route, now);
        loop {
            let path = format!("/{route}/by-{}?{}", ["sku", "warehouse"][query.index], query.text());
            if route == "watch" {
                let opening = Stream::open(&pods[1], &path).take_while(|(name, _)| name != "synced");
                assert!(
                    opening.map(|(_, data)| data).eq(query.snapshots(&carts, moment)),
                    "{path}"
                );
                break;
            }
            let wanted = if route == "get" {
                query.get(&carts, moment)
            } else {
                query.count(&carts, moment)
            };
            let text = wanted.to_string();
            let replies = pods.each_ref().map(|pod| pod.get(&path).having(200).unwrap());
            assert!(replies.iter().all(|reply| reply.text() == text), "{path}");
            let again = pods[1]
                .request("GET", &path)
                .header("if-none-match", replies[0].header("etag"));
            assert_eq!(again.send().unwrap().status(), 304, "{path}");
            let Some(next) = wanted["next"].as_str() else { break };
            query.after = Some(next.to_owned());
        }
    }
}

#[test]
fn a_field_that_is_not_kept_or_that_no_cart_has_is_a_400_on_every_route() {
    let replica = Replica::without_kafka("events.keep = ['items', 'coupon']");
    let pod = replica.pod();
    let state = |id: usize| {
        with(
            cart(&id.to_string(), 1, "w1"),
            r#""items":[{"sku":"a","n":1}],"phone":"555""#,
        )
    };
    pod.post(Vec::from_iter((0..100).map(state)).join("\n"));
    assert_eq!(
        pod.fresh("/count/by-warehouse?warehouse_id=w1&items.sku.eq=a").json()["count"],
        100
    );
    for route in ["get", "count", "watch"] {
        for (parameter, cause) in [
            ("phone.eq", "events.keep"),
            ("items.skuu.ne", "no active cart"),
            ("n.above", "unknown"),
        ] {
            let reply = pod.get(&format!("/{route}/by-warehouse?warehouse_id=w1&{parameter}=1"));
            assert_mentions(&reply.having(400).unwrap().text(), &[parameter, cause]);
        }
    }
    assert_eq!(pod.get("/get/by-id?cart_id=7&fields=phone").status, 400);
    let some = pod.get("/get/by-id?cart_id=7&fields=items.n,coupon");
    assert_eq!(some.json(), json!({"cart_id": "7", "items": [{"n": 1}]}));
}

#[test]
fn a_watch_of_idle_carts_sends_each_once_it_is_abandoned_and_before_the_progress_that_covers_that() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let mut stream = Stream::open(&pod, "/watch/by-warehouse?idle=1m&fields=version");
    let time = as_of(&pod.fresh("/count/by-warehouse")) - seconds(57);
    pod.post([cart_at("left", 1, "w1", time), cart("busy", 1, "w1")].join("\n"));
    let abandoned = time + seconds(60);
    let mut has_come = false;
    for (name, data) in stream.by_ref() {
        if name == "upsert" {
            assert_eq!(data, json!({"cart_id": "left", "version": 1}));
            assert!(as_of(&pod.fresh("/count/by-warehouse")) >= abandoned);
            has_come = true;
        } else if name == "progress" && parse_time(data["as_of"].as_str().unwrap()) >= abandoned {
            break;
        }
    }
    assert!(has_come);
    assert_eq!(pod.fresh("/count/by-warehouse?idle=1m").json()["groups"][0]["count"], 1);
    pod.post(cart("left", 2, "w1"));
    assert_eq!(stream.change().1, json!({"cart_id": "left", "reason": "unmatched"}));
}

#[test]
fn a_stale_pod_calls_no_cart_abandoned() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let time = Time::system() - seconds(55);
    pod.post(cart_at("c1", 1, "w1", time));
    pod.fresh("/count/by-warehouse");
    let _hung = pod.hang("refresher");
    let count = |query: &str| pod.get(&format!("/count/by-warehouse?warehouse_id=w1&{query}"));
    let idle = as_of(&count("")).since(time) + seconds(2);
    until_eq(
        || count(&format!("within={}ms", idle.as_millis())).json()["count"].clone(),
        json!(0),
    );
    assert_eq!(count(&format!("idle={}ms", idle.as_millis())).json()["count"], 0);
    assert_eq!(count("idle=50s").json()["count"], 1);
}
