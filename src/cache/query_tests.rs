//! Conditions, pages, several groups and indexes through arrays.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;

use super::bench::{Bench, Client, WINDOW};
use super::*;
use crate::event::{Change, Removal};
use crate::model::queries::{self, Cart, Moment, SETTINGS};
use crate::model::{cart_at, seconds, stored, with};
use crate::query::Verb;

fn question(bench: &Bench, verb: Verb, index: usize, text: &str) -> Question {
    let form = if verb == Verb::Get { Form::List } else { Form::Count };
    let query = bench.parse(verb, index, text);
    Question { form, query }
}

fn snapshots(stream: &str) -> Vec<Value> {
    let data = stream
        .split("\n\n")
        .filter_map(|event| event.strip_prefix("event: snapshot\ndata: "));
    data.map(|data| data.replace("\ndata: ", "").parse().unwrap()).collect()
}

/// Some carts change, move or go, and some time passes.
pub(super) fn stir(
    rng: &mut Rng,
    bench: &mut Bench,
    carts: &mut BTreeMap<String, Cart>,
    version: i64,
    note_bytes: usize,
) {
    for _ in 0..if carts.is_empty() { 150 } else { rng.u8(..12) } {
        let id = format!("c{}", rng.u8(..120));
        if rng.u8(..6) == 0 {
            carts.remove(&id);
            bench.apply([Change::Remove(id, Removal::Deleted)]);
            continue;
        }
        // Whole seconds, so that carts often lie just on the end of a span.
        let time = bench.now - seconds(rng.u64(..650));
        let cart = Cart::random(rng, id.clone(), version, time, note_bytes);
        bench.upsert([cart.json().to_string()]);
        carts.insert(id, cart);
    }
    bench.now = bench.now + seconds(rng.choice([0, 1, 3, 20]).unwrap());
    bench.advance(bench.as_of.max(bench.now - seconds(rng.u64(..20))));
}

#[test]
fn random_queries_and_watches_of_them_equal_a_naive_model_while_carts_change_move_and_expire() {
    for seed in 0..18 {
        let rng = &mut Rng::with_seed(seed);
        // With long notes, even these few carts take several leaves.
        let note_bytes = [0, 600, 6000][seed as usize % 3];
        let mut bench = Bench::new(SETTINGS);
        let mut carts = BTreeMap::new();
        let routes = [("get", Verb::Get), ("count", Verb::Count)].repeat(8);
        let random = |(route, verb)| (verb, queries::Query::random(rng, route, bench.now));
        let reads: Vec<_> = routes.into_iter().map(random).collect();
        let mut watches = Vec::new();
        let mut bodies_by_etag = HashMap::new();
        for step in 0..24 {
            stir(rng, &mut bench, &mut carts, step, note_bytes);
            let moment = Moment {
                now: bench.now,
                as_of: bench.as_of,
                window_seconds: WINDOW.as_secs(),
            };
            // The same ones each time, so that they meet their earlier answers.
            for (verb, query) in &reads {
                let asked = question(&bench, *verb, query.index, &query.text());
                let wanted = if *verb == Verb::Get {
                    query.get(&carts, moment)
                } else {
                    query.count(&carts, moment)
                };
                let wanted = wanted.to_string();
                let body = bench.ask(&asked);
                assert!(body == wanted, "seed {seed}, step {step}: {verb:?} {}", query.text());
                let known = bodies_by_etag
                    .entry(bench.answer(&asked).etag.clone())
                    .or_insert(body.clone());
                assert!(*known == body, "seed {seed}, step {step}");
            }

            let query = queries::Query::random(rng, "watch", bench.now);
            let parsed = bench.parse(Verb::Watch, query.index, &query.text());
            let mut client = Client::new(&mut bench, &parsed);
            client.mirror.allows_several_groups = true;
            watches.push((query.snapshots(&carts, moment), query, client));
            bench.writer.tidy();
            for (_, query, client) in &mut watches {
                if rng.bool() {
                    client.read(rng.usize(..3));
                } else {
                    client.catch_up();
                    let is_right = client.mirror.carts == query.watched(&carts, moment);
                    assert!(is_right, "seed {seed}, step {step}: {}", query.text());
                }
            }
        }
        for (wanted, query, mut client) in watches {
            client.catch_up();
            assert!(snapshots(&client.text) == wanted, "seed {seed}: {}", query.text());
        }

        let mut loaded = Bench::new(SETTINGS);
        (loaded.now, loaded.as_of) = (bench.now, bench.as_of);
        loaded.load(&Vec::from_iter(
            carts.values().map(|cart| stored(&cart.json().to_string())),
        ));
        for (verb, query) in &reads {
            let asked = question(&bench, *verb, query.index, &query.text());
            assert!(loaded.ask(&asked) == bench.ask(&asked), "seed {seed}: {}", query.text());
            assert_eq!(loaded.answer(&asked).etag, bench.answer(&asked).etag);
        }
    }
}

#[test]
fn a_part_of_an_index_of_many_leaves_is_counted_and_a_long_list_of_several_groups_is_sent_in_pieces() {
    let mut bench = Bench::new(SETTINGS);
    let items = Vec::from_iter((0..1500).map(|sku| format!(r#"{{"sku":{sku},"quantity":{sku}}}"#))).join(",");
    let cart = |id: usize| {
        with(
            bench.cart(id, 1, &format!("w{}", id % 3)),
            &format!(r#""items":[{items}]"#),
        )
    };
    let carts: Vec<String> = (0..12).map(cart).collect();
    bench.upsert(carts);
    let ask = |verb, index, text| {
        bench
            .ask(&question(&bench, verb, index, text))
            .parse::<Value>()
            .unwrap()
    };

    let counts = ask(Verb::Count, 0, "warehouse_id.in=w0&warehouse_id.in=w2");
    let groups = counts["groups"].as_array().unwrap();
    assert_eq!(groups.len(), 3000);
    for (nth, group) in groups.iter().enumerate() {
        let sku: u64 = group["items_sku"].as_str().unwrap().parse().unwrap();
        assert_eq!(group["warehouse_id"], ["w0", "w2"][nth / 1500]);
        assert_eq!(group["sum"]["items.quantity"], 4 * sku);
    }
    let several = "warehouse_id.in=w0&warehouse_id.in=w1&warehouse_id.in=w2&warehouse_id.in=w3&after=1";
    assert!(bench.body(&question(&bench, Verb::Get, 1, several), None).len() > 1);
    let lists = ask(Verb::Get, 1, several);
    let lengths = lists["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| group["carts"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(lengths), [3, 3, 4, 0]);
}

#[test]
fn a_long_count_of_one_warehouse_can_be_rendered_again_after_another_s_leaves_have_shifted_it() {
    let mut bench = Bench::new(SETTINGS);
    let add = |bench: &mut Bench, id: &str, warehouse: &str| {
        let items = Vec::from_iter((0..4000).map(|sku| format!(r#"{{"sku":"{id}{sku}"}}"#))).join(",");
        bench.upsert([with(bench.cart(id, 1, warehouse), &format!(r#""items":[{items}]"#))]);
    };
    add(&mut bench, "z", "w1");
    add(&mut bench, "s", "w2");
    let asked = question(&bench, Verb::Count, 0, "warehouse_id=w2");
    let wanted = bench.ask(&asked);
    add(&mut bench, "a", "w1");
    let pieces = bench.answer(&asked).pieces(None, bench.renderer(&asked));
    // The answer's own texts go with it.
    drop(bench);
    assert!(Vec::from_iter(pieces).concat() == wanted.as_bytes());
}

#[test]
fn two_carts_that_swap_their_groups_change_the_etag() {
    let mut bench = Bench::new("");
    let asked = question(
        &bench,
        Verb::Get,
        0,
        "warehouse_id.in=a&warehouse_id.in=b&fields=cart_id",
    );
    let etags = [["a", "b"], ["b", "a"]].map(|[first, second]| {
        bench.upsert([bench.cart(1, 1, first), bench.cart(2, 1, second)]);
        bench.answer(&asked).etag.clone()
    });
    assert_ne!(etags[0], etags[1]);
}

#[test]
fn a_watch_of_idle_carts_goes_by_the_as_of_time_and_says_why_each_leaves() {
    let mut bench = Bench::new("");
    let start = bench.now;
    bench.upsert(["touched", "aging", "moving"].map(|id| cart_at(id, 1, "w1", start)));
    bench.advance(start);
    let query = bench.parse(Verb::Watch, 0, "warehouse_id=w1&idle=1m&within=5m");
    let mut client = Client::new(&mut bench, &query);
    let mut held_after = |bench: &mut Bench| {
        bench.writer.expire(bench.now);
        client.catch_up();
        client.mirror.carts.len()
    };
    bench.now = start + seconds(200);
    bench.advance(start + seconds(60) - Duration::from_nanos(1));
    assert_eq!(held_after(&mut bench), 0, "the pod is stale");
    bench.advance(start + seconds(60));
    assert_eq!(held_after(&mut bench), 3);
    bench.upsert([bench.cart("touched", 2, "w1"), cart_at("moving", 2, "w2", start)]);
    bench.now = start + seconds(301);
    assert_eq!(held_after(&mut bench), 0);
    for (id, reason) in [("touched", "unmatched"), ("moving", "moved"), ("aging", "unmatched")] {
        assert!(
            client
                .text
                .contains(&format!(r#"{{"cart_id":"{id}","reason":"{reason}"}}"#))
        );
    }
}

#[test]
fn watches_with_one_filter_count_once_towards_the_limit_and_plain_ones_not_at_all() {
    let mut bench = Bench::new("");
    let mut open = |text: &str| bench.writer.watch(bench.parse(Verb::Watch, 0, text), None, bench.now);
    let watches: Vec<_> = (0..600)
        .map(|nth| open(&format!("total.gt={}", nth % 256)).unwrap())
        .collect();
    assert!(open("total.gt=256").is_err());
    assert!(open("").is_ok() && open("warehouse_id=w1&total.gt=256").is_ok());
    drop(watches);
    bench.writer.tidy();
    assert!(
        bench
            .writer
            .watch(bench.parse(Verb::Watch, 0, "total.gt=256"), None, bench.now)
            .is_ok()
    );
}

#[test]
fn a_field_must_be_kept_and_among_100_active_carts_one_must_have_it() {
    let mut bench = Bench::new("events.keep = ['items.sku', 'coupon']");
    bench.load([]);
    let fault = |bench: &Bench, text: &str| {
        let (cache, query) = (bench.writer.cache(), bench.parse(Verb::Watch, 0, text));
        let present = cache.check_present(&query, bench.now);
        assert_eq!(cache.knows_present(&query, bench.now), present.is_ok());
        cache.check_kept(&query).and(present).err().map(|wrong| wrong.name)
    };
    assert_eq!(fault(&bench, "fields=items,coupon.code&items.sku.eq=a"), None);
    assert_eq!(fault(&bench, "fields=items.title").unwrap(), "fields");
    assert_eq!(fault(&bench, "items.ne=a").unwrap(), "items.ne");

    bench.upsert(Vec::from_iter(
        (0..99).map(|id| with(bench.cart(id, 1, "w1"), r#""items":[],"a":{"coupon":1}"#)),
    ));
    assert_eq!(fault(&bench, "coupon.eq=a"), None);
    for (members, expected) in [
        (r#""sku":1"#, true),
        (r#""coup\u006fn":null"#, false),
        (r#""sku":1"#, true),
    ] {
        bench.upsert([with(bench.cart("last", 1, "w2"), members)]);
        assert_eq!(fault(&bench, "warehouse_id=w1&coupon.eq=a").is_some(), expected);
    }
    assert_eq!(fault(&bench, "items.sku.eq=a").unwrap(), "items.sku.eq");
}
