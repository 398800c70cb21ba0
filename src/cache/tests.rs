//! The cache as a whole, with time as an argument.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use serde_json::value::RawValue;

use super::bench::{Bench, Client, WINDOW, body, list, question, subject};
use super::*;
use crate::event::{Change, Entry, Removal};
use crate::model::{self, SETTINGS, WAREHOUSES, cart_at, decoder, seconds, stored, with};
use crate::time::Time;

/// What `/count` should say, worked out from the text of `/get`. The model's totals have up to three decimals.
fn count_of(warehouse: &str, listing: &str) -> (usize, String) {
    let answer: BTreeMap<&str, &RawValue> = serde_json::from_str(listing).unwrap();
    let carts: Vec<BTreeMap<&str, &RawValue>> = serde_json::from_str(answer["carts"].get()).unwrap();
    let totals = carts.iter().map(|cart| cart["total"].get());
    let decimals = totals.clone().map(|total| total.split_once('.').unwrap().1.len());
    let decimals = decimals.max().unwrap_or(0);
    let thousandths = totals.map(|total| (total.parse::<f64>().unwrap() * 1000.0).round() as i64);
    let sum = thousandths.sum::<i64>() as f64 / 1000.0;
    let count = carts.len();
    let text = format!(r#"{{"warehouse_id":"{warehouse}","count":{count},"sum":{{"total":{sum:.decimals$}}}}}"#);
    (count, text)
}

#[test]
fn get_equals_the_model_and_counts_sums_and_watches_equal_get_as_carts_change_and_expire() {
    let decoder = decoder(SETTINGS);
    let mut names = decoder.rules().indexes.keys();
    let index = names.position(|name| name == "warehouse").unwrap();
    for seed in 0..30 {
        let rng = &mut Rng::with_seed(seed);
        // With long notes, even these few carts take several leaves.
        let history = model::history_with_notes(rng, "c", 25, 160, if seed % 3 == 0 { 12_000 } else { 0 });
        let mut bench = Bench::new(SETTINGS);
        let mut entries = BTreeMap::<String, Entry>::new();
        let mut readings = Vec::new();
        let mut watches = Vec::new();
        for done in (8..=history.len()).step_by(8) {
            for sent in &history[done - 8..done] {
                readings.push(decoder.decode(sent.source, &sent.record(), bench.now).unwrap());
            }
            for (id, entry) in Entry::of_all(&readings) {
                let earlier = entries.insert(id.clone(), entry.clone()).unwrap_or_default();
                if entry.restarts(&earlier) {
                    bench.apply([Change::Remove(id.clone(), Removal::Deleted)]);
                }
                bench.apply((entry != earlier).then(|| entry.change(&id)));
            }
            bench.now = bench.now + Duration::from_millis(rng.u64(..800));

            let model = model::model(&history[..done]);
            let now = bench.now;
            let active = |span| model.values().filter(move |cart| cart.time >= now - span);
            for within in [None, Some(seconds(602))] {
                let ask = |form, key| bench.ask(&question(form, index, key, within));
                let mut groups = Vec::new();
                for warehouse in WAREHOUSES {
                    let got = ask(Form::List, Some(warehouse));
                    let carts = active(within.unwrap_or(WINDOW)).filter(|cart| cart.warehouse == warehouse);
                    assert!(got == model::listing("warehouse_id", warehouse, carts), "seed {seed}");
                    let (carts, count) = count_of(warehouse, &got);
                    assert_eq!(ask(Form::Count, Some(warehouse)), count, "seed {seed}");
                    groups.extend((carts > 0).then_some(count));
                }
                assert_eq!(
                    ask(Form::Count, None),
                    format!(r#"{{"groups":[{}]}}"#, groups.join(","))
                );
            }

            // Last, so that the reads above meet carts that have left the window and are still held.
            let key = rng.choice([None, Some("w0"), Some("w1")]).unwrap();
            let mut client = Client::new(&mut bench, &subject(index, key));
            client.mirror.allows_restarts = true;
            watches.push((key, client));
            bench.writer.tidy();
            for (key, client) in &mut watches {
                // Some fall behind, by any number of changes and in the middle of anything.
                if rng.bool() && done < history.len() {
                    client.read(rng.usize(..3));
                    continue;
                }
                client.catch_up();
                let carts = active(WINDOW).filter(|cart| key.is_none_or(|key| key == cart.warehouse));
                let wanted: Vec<Value> = carts.map(|cart| serde_json::from_str(&cart.json).unwrap()).collect();
                assert!(client.mirror.carts.values().eq(&wanted), "seed {seed}");
            }
        }

        // A load into an empty cache, and one beside a cache of other carts.
        for is_reload in [false, true] {
            let mut loaded = Bench::new(SETTINGS);
            loaded.now = bench.now;
            let served = || entries.values().rev().filter_map(|entry| entry.served().ok());
            if is_reload {
                loaded.upsert((0..60).map(|id| cart_at(&format!("c{id}"), 1, WAREHOUSES[id % 2], bench.now)));
                loaded.apply(served().step_by(2).cloned().map(Change::Upsert));
            }
            loaded.load(served());
            for (form, key) in [(Form::Count, None), (Form::List, Some("w0"))] {
                let question = question(form, index, key, None);
                assert!(loaded.ask(&question) == bench.ask(&question), "seed {seed}");
                assert_eq!(loaded.answer(&question).etag, bench.answer(&question).etag);
            }
        }
    }
}

#[test]
fn a_group_is_right_at_every_size_as_it_grows_and_shrinks() {
    let mut bench = Bench::new("events.sum = ['total']");
    let mut carts = BTreeMap::new();
    for step in 0..80 {
        let id = format!("c{}", step * 7 % 40);
        if step < 40 {
            let cart = with(bench.cart(&id, 1, "w1"), &format!(r#""total":{step}.5"#));
            bench.upsert([cart.clone()]);
            carts.insert(id, cart);
        } else {
            bench.apply([Change::Remove(id.clone(), Removal::Deleted)]);
            carts.remove(&id);
        }
        let listing = bench.ask(&list("w1"));
        assert!(listing.ends_with(&format!("[{}]}}", Vec::from_iter(carts.values().cloned()).join(","))));
        let count = bench.ask(&question(Form::Count, 0, Some("w1"), None));
        assert_eq!(count, count_of("w1", &listing).1);
    }
    assert_eq!(bench.writer.cache().summary().bytes, 0);
}

#[test]
fn a_cart_that_expires_during_a_reload_is_freed() {
    let mut bench = Bench::new("");
    let cart = bench.cart("c1", 1, "w1");
    bench.upsert([cart.clone()]);
    let held = bench.writer.cache().cart("c1", Time(0)).content.unwrap();
    let mut loader = bench.loader();
    let later = bench.now + 2 * WINDOW;
    bench.writer.expire(later);
    loader.add(&stored(&cart), Stamp(0));
    bench.replace(loader);
    bench.writer.expire(later);
    // The test has it, and the cache waits for the test.
    assert_eq!(held.owners(), 2);
}

#[test]
fn a_reload_shares_the_carts_that_have_not_changed() {
    let mut bench = Bench::new("");
    bench.upsert(["same", "changed"].map(|id| bench.cart(id, 1, "w1")));
    let cache = bench.writer.cache().clone();
    let held = || ["same", "changed"].map(|id| cache.cart(id, Time(0)).content.unwrap());
    let before = held();
    bench.load(&[bench.cart("same", 1, "w1"), bench.cart("changed", 2, "w1")].map(|cart| stored(&cart)));
    assert!(held()[0].address() == before[0].address() && held()[1].json() != before[1].json());
}

#[test]
fn sums_are_exact_at_both_ends_of_their_range() {
    let long = "1.00000000000000000000000000000000000000000000000000000000000000000000001";
    let cases: [(&[&str], &str); 9] = [
        (&["12.50", "18.9"], "31.40"),
        (&["0.1", "\"0.2\"", "null"], "0.3"),
        (&["-0.5", "0.25"], "-0.25"),
        (&["1.5", "-1.5"], "0.0"),
        (&["1e3", "25E-1"], "1002.5"),
        (&["0.1000000000000000055511"], "0.100000000000000005"),
        (&[long], "1.000000000000000000"),
        (&["999999999999999999.5"; 1000], "999999999999999999500.0"),
        (&["-999999999999999999.5"; 1000], "-999999999999999999500.0"),
    ];
    for (totals, sum) in cases {
        let mut bench = Bench::new("events.sum = ['total']");
        for (id, total) in totals.iter().enumerate() {
            bench.upsert([with(bench.cart(id, 1, "w"), &format!(r#""total":{total}"#))]);
        }
        let count = totals.len();
        let wanted = format!(r#"{{"warehouse_id":"w","count":{count},"sum":{{"total":{sum}}}}}"#);
        assert_eq!(bench.ask(&question(Form::Count, 0, Some("w"), None)), wanted);
    }
}

#[test]
fn a_cart_is_active_up_to_the_very_end_of_the_window_and_then_takes_no_memory() {
    let mut bench = Bench::new("");
    bench.upsert([bench.cart("c1", 1, "w1")]);
    let cache = bench.writer.cache().clone();
    let end = bench.now + WINDOW;
    let past_the_end = end + Duration::from_nanos(1);
    bench.writer.expire(end);
    assert!(cache.cart("c1", cache.cutoff(end, None)).content.is_some());
    assert!(cache.cart("c1", cache.cutoff(past_the_end, None)).content.is_none());
    bench.writer.expire(past_the_end);
    assert_eq!(cache.summary().bytes, 0);
}

#[test]
fn a_view_stays_as_it_was_while_the_writer_goes_on() {
    let mut bench = Bench::new("");
    bench.fill();
    let questions = [list("w1"), question(Form::Count, 0, None, None)];
    let before = questions
        .each_ref()
        .map(|question| (bench.renderer(question), bench.ask(question)));

    bench.upsert((0..1000).map(|id| bench.cart(id, 2, "w2")).collect::<Vec<_>>());
    bench.apply([Change::Remove("1500".to_owned(), Removal::Deleted)]);
    for (question, (renderer, answer)) in questions.iter().zip(before) {
        assert!(bench.ask(question) != answer);
        let older = bench.answers.render(&renderer);
        assert!(body(&older, renderer, None).concat() == answer.as_bytes());
        assert!(
            bench.find(question).is_some(),
            "the older answer has displaced the newer"
        );
    }
}

#[test]
fn a_list_is_right_after_a_reload_and_after_the_clock_steps_back() {
    let mut bench = Bench::new("");
    let recent = question(Form::List, 0, Some("w1"), Some(seconds(60)));
    let body = |carts: &[&str]| {
        let count = carts.len();
        format!(
            r#"{{"warehouse_id":"w1","count":{count},"carts":[{}]}}"#,
            carts.join(",")
        )
    };
    let [a, b, c] = [("a", 10), ("b", 100), ("c", 10)].map(|(id, age)| cart_at(id, 1, "w1", bench.now - seconds(age)));
    bench.upsert([a.clone(), b.clone(), c.clone()]);
    assert_eq!(bench.ask(&recent), body(&[&a, &c]));

    bench.now = bench.now - seconds(50);
    assert_eq!(bench.ask(&recent), body(&[&a, &b, &c]));

    let restored = bench.cart("d", 1, "w1");
    bench.load([&stored(&restored)]);
    assert_eq!(bench.ask(&recent), body(&[&restored]));
}
