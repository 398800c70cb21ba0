//! The cache by itself, with time as an argument.

use std::collections::BTreeMap;
use std::time::Duration;

use cart_replica::cache::{Cache, Carts, Encoding, Question, Shape, Subject, Watch};
use cart_replica::event::{Cart, Change, Entry};
use cart_replica::time::Time;
use fastrand::Rng;
use futures_util::FutureExt;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::harness::model::{SETTINGS, WAREHOUSES, history, listing, model};
use crate::harness::sse::Mirror;
use crate::harness::{cart, cart_at, decoder, seconds, with};

const WINDOW: Duration = seconds(604);

fn question(shape: Shape, index: usize, key: Option<&str>, within: Option<Duration>) -> Question {
    Question {
        shape,
        index,
        key: key.map(str::to_owned),
        within,
    }
}

fn ask(cache: &Cache, now: Time, question: &Question) -> String {
    String::from_utf8(cache.view(now).answer(question).0.body.to_vec()).unwrap()
}

fn upsert(settings: &str, json: &str) -> Change {
    let record = cart_replica::event::Record::posted(0, json.to_owned());
    let event = decoder(settings)
        .decode(cart_replica::event::Source::Post, &record, Time::system())
        .unwrap()
        .unwrap();
    Change::Upsert(event.state().unwrap().cart().unwrap().clone())
}

fn drain(watch: &mut Watch, mirror: &mut Mirror) {
    while let Some(frames) = watch.next_opening().or_else(|| watch.next_change().now_or_never()?) {
        for event in str::from_utf8(&frames).unwrap().split_terminator("\n\n") {
            let (name, data) = event.split_once("\ndata: ").unwrap();
            mirror.apply(&name["event: ".len()..], serde_json::from_str(data).unwrap());
        }
    }
}

/// What `/count` should say, worked out from the text of `/get`. The model's totals have up to three decimals.
fn count_of(warehouse: &str, listing: &str) -> (usize, String) {
    let answer: BTreeMap<&str, &RawValue> = serde_json::from_str(listing).unwrap();
    let carts: Vec<BTreeMap<&str, &RawValue>> = serde_json::from_str(answer["carts"].get()).unwrap();
    let totals: Vec<_> = carts.iter().map(|cart| cart["total"].get()).collect();
    let decimals = totals
        .iter()
        .map(|total| total.split_once('.').unwrap().1.len())
        .max()
        .unwrap_or(0);
    let thousandths: i64 = totals
        .iter()
        .map(|total| (total.parse::<f64>().unwrap() * 1000.0).round() as i64)
        .sum();
    let sum = thousandths as f64 / 1000.0;
    (
        carts.len(),
        format!(
            r#"{{"warehouse_id":"{warehouse}","count":{},"sum":{{"total":{sum:.decimals$}}}}}"#,
            carts.len()
        ),
    )
}

#[test]
fn get_equals_the_model_and_counts_sums_and_watches_equal_get_as_carts_change_and_expire() {
    let decoder = decoder(SETTINGS);
    let index = decoder
        .rules()
        .indexes
        .keys()
        .position(|name| name == "warehouse")
        .unwrap();
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let (history, cache) = (history(rng, "c", 25, 160), Cache::new(decoder.rules(), "carts", WINDOW));
        let (mut now, mut entries, mut watches) = (Time::system(), BTreeMap::<String, Entry>::new(), Vec::new());
        for done in (8..=history.len()).step_by(8) {
            let change = |sent: &crate::harness::model::Sent| {
                let entry = entries.entry(sent.id.clone()).or_default();
                entry.apply(
                    &decoder
                        .decode(sent.source, &sent.record(), now)
                        .unwrap()
                        .unwrap()
                        .statement,
                );
                entry.change(&sent.id)
            };
            cache.apply(&Vec::from_iter(history[done - 8..done].iter().map(change)), now);
            now = now + Duration::from_millis(rng.u64(..800));
            let key = rng.choice([None, Some("w0"), Some("w1")]).unwrap();
            watches.push((
                key,
                cache.view(now).watch(Subject {
                    index,
                    key: key.map(str::to_owned),
                }),
                Mirror::default(),
            ));

            let model = model(&history[..done]);
            let active = |span| model.values().filter(move |cart| cart.time >= now - span);
            for within in [None, Some(seconds(602))] {
                let mut groups = Vec::new();
                for warehouse in WAREHOUSES {
                    let got = ask(&cache, now, &question(Shape::List, index, Some(warehouse), within));
                    let carts = active(within.unwrap_or(WINDOW)).filter(|cart| cart.warehouse == warehouse);
                    assert_eq!(got, listing("warehouse_id", warehouse, carts), "seed {seed}");
                    let (carts, count) = count_of(warehouse, &got);
                    assert_eq!(
                        ask(&cache, now, &question(Shape::Count, index, Some(warehouse), within)),
                        count,
                        "seed {seed}"
                    );
                    groups.extend((carts > 0).then_some(count));
                }
                assert_eq!(
                    ask(&cache, now, &question(Shape::Count, index, None, within)),
                    format!(r#"{{"groups":[{}]}}"#, groups.join(","))
                );
            }
            for (key, watch, mirror) in &mut watches {
                drain(watch, mirror);
                let carts = active(WINDOW).filter(|cart| key.is_none_or(|key| key == cart.warehouse));
                let wanted: Vec<Value> = carts.map(|cart| serde_json::from_str(&cart.json).unwrap()).collect();
                assert_eq!(Vec::from_iter(mirror.carts.values().cloned()), wanted, "seed {seed}");
            }
        }

        let loaded = Cache::new(decoder.rules(), "carts", WINDOW);
        let carts = entries
            .values()
            .filter_map(|entry| Some(loaded.pack(entry.served().ok()?)));
        loaded.replace(Carts::new(decoder.rules(), carts.collect()), None);
        for question in [
            question(Shape::Count, index, None, None),
            question(Shape::List, index, Some("w0"), None),
        ] {
            assert_eq!(ask(&loaded, now, &question), ask(&cache, now, &question), "seed {seed}");
        }
    }
}

#[test]
fn sums_are_exact_at_both_ends_of_their_range() {
    const SUM: &str = "events.sum = ['total']";
    let cases: [(&[&str], &str); 8] = [
        (&["12.50", "18.9"], "31.40"),
        (&["0.1", "\"0.2\"", "null"], "0.3"),
        (&["-0.5", "0.25"], "-0.25"),
        (&["1.5", "-1.5"], "0.0"),
        (&["1e3", "25E-1"], "1002.5"),
        (&["0.1000000000000000055511"], "0.100000000000000005"),
        (
            &["1.00000000000000000000000000000000000000000000000000000000000000000000001"],
            "1.000000000000000000",
        ),
        (&["999999999999999999.5"; 1000], "999999999999999999500.0"),
    ];
    for (totals, sum) in cases {
        let cache = Cache::new(decoder(SUM).rules(), "carts", WINDOW);
        let carts = totals.iter().enumerate().map(|(id, total)| {
            upsert(
                SUM,
                &with(cart(&id.to_string(), 1, "w"), &format!(r#""total":{total}"#)),
            )
        });
        cache.apply(&Vec::from_iter(carts), Time::system());
        let wanted = format!(
            r#"{{"warehouse_id":"w","count":{},"sum":{{"total":{sum}}}}}"#,
            totals.len()
        );
        assert_eq!(
            ask(&cache, Time::system(), &question(Shape::Count, 0, Some("w"), None)),
            wanted
        );
    }
}

#[test]
fn a_cart_is_active_up_to_the_very_end_of_the_window() {
    let (cache, written) = (
        Cache::new(decoder("").rules(), "carts", WINDOW),
        Time::from_millis(Time::system().millis()),
    );
    cache.apply(&[upsert("", &cart_at("c1", 1, "w1", written))], written);
    assert!(cache.view(written + WINDOW).cart("c1", None).is_some());
    assert!(
        cache
            .view(written + WINDOW + Duration::from_nanos(1))
            .cart("c1", None)
            .is_none()
    );
    assert_eq!(cache.view(written).bytes(), 0);
}

#[test]
fn an_answer_is_rendered_and_compressed_once_for_each_state_of_its_group() {
    let (cache, now) = (Cache::new(decoder("").rules(), "carts", WINDOW), Time::system());
    let question = question(Shape::List, 0, Some("w1"), None);
    let bodies = || {
        let answer = cache.view(now).answer(&question).0;
        [
            answer.body.clone(),
            cache.answers.compress(&question, &answer, Encoding::Gzip),
            cache.answers.compress(&question, &answer, Encoding::Zstd),
        ]
    };
    cache.apply(&[upsert("", &cart("c1", 1, "w1"))], now);
    let first = bodies();
    cache.apply(&[upsert("", &cart("c2", 1, "w2"))], now);
    assert_eq!(
        bodies().map(|body| body.as_ptr()),
        first.clone().map(|body| body.as_ptr())
    );
    cache.apply(&[upsert("", &cart("c1", 2, "w1"))], now);
    assert!(bodies().iter().zip(&first).all(|(new, old)| new != old));
}

#[test]
fn rendered_answers_stay_within_their_bound_and_the_least_recent_go_first() {
    let (cache, now) = (Cache::new(decoder("").rules(), "carts", WINDOW), Time::system());
    let large = with(cart("c1", 1, "w1"), &format!(r#""note":"{}""#, "x".repeat(3 << 20)));
    cache.apply(&[upsert("", &large)], now);
    let was_rendered = |within| {
        cache
            .view(now)
            .answer(&question(Shape::List, 0, Some("w1"), Some(seconds(within))))
            .1
    };
    for within in 101..130 {
        assert!(!was_rendered(within));
        assert_eq!(was_rendered(100), within > 101);
        assert!(cache.answers.bytes() <= 64 << 20);
    }
    assert!(was_rendered(129) && !was_rendered(101));
}

#[test]
fn a_packed_cart_gives_back_every_byte_whatever_its_text() {
    let cache = Cache::new(decoder("").rules(), "carts", WINDOW);
    let long = ["x".repeat(254), "y".repeat(255), "z".repeat(70_000)];
    let pieces = [
        "\"",
        "\":",
        ":",
        ",",
        "{",
        "}",
        "[",
        "]",
        "\\",
        "\"name\":",
        "c-100",
        "7",
        "é",
        &long[0],
        &long[1],
        &long[2],
    ];
    let mut held = Vec::new();
    for seed in 0..2000 {
        let rng = &mut Rng::with_seed(seed);
        let json: String = match rng.bool() {
            true => (0..rng.usize(..24)).map(|_| rng.choice(pieces).unwrap()).collect(),
            // One shape, so that values meet the samples of earlier carts.
            false => {
                format!(
                    r#"{{"a":{}{},"b":{}}}"#,
                    "1".repeat(rng.usize(1..20)),
                    "2".repeat(rng.usize(..20)),
                    rng.u8(..)
                )
            }
        };
        let [keys, sums] = [(); 2].map(|()| {
            let count = rng.choice([0, 1, 2, 255]).unwrap();
            Vec::from_iter((0..count).map(|_| rng.choice([None, Some("7"), Some("c-100"), Some(&long[1])]).unwrap()))
        });
        let cart = Cart::new("c-100", Time(rng.i64(0..1000)), &keys, &sums, &json);
        let packed = cache.pack(&cart);
        assert!(
            packed.json() == json.as_bytes() && packed.json_len() == json.len(),
            "seed {seed}"
        );
        assert!(packed.unpack() == cart, "seed {seed}");
        assert!(
            (0..keys.len()).all(|index| packed.key(index) == keys[index].map(str::as_bytes)),
            "seed {seed}"
        );
        assert!(
            (0..sums.len()).all(|field| packed.sum(field) == sums[field].map(str::as_bytes)),
            "seed {seed}"
        );
        held.push(packed);
    }
}

#[test]
fn carts_share_the_names_of_their_members_and_names_of_their_own_go_with_them() {
    let (cache, now) = (Cache::new(decoder("").rules(), "carts", WINDOW), Time::system());
    let bytes_with = |name: &dyn Fn(usize) -> String| {
        let json = |id: usize| {
            with(
                cart_at(&id.to_string(), 1, "w1", now),
                &format!(r#""{:x>1000}":{id}"#, name(id)),
            )
        };
        cache.apply(&Vec::from_iter((0..100).map(|id| upsert("", &json(id)))), now);
        cache.view(now).bytes()
    };
    let shared = bytes_with(&|_| String::new());
    assert!(shared < 20_000, "{shared}");
    assert!(bytes_with(&|id| id.to_string()) > 100_000);
    assert_eq!(bytes_with(&|_| String::new()), shared);
}

#[test]
fn ids_that_start_alike_are_found_and_listed_in_the_order_of_their_bytes() {
    let (cache, now) = (Cache::new(decoder("").rules(), "carts", WINDOW), Time::system());
    let ids = [
        "cart",
        "cart-000",
        "cart-0000",
        "cart-00001",
        "cart-0001",
        "cart-001",
        "carz",
        "cé",
        "d",
    ];
    cache.apply(
        &Vec::from_iter(ids.iter().rev().map(|id| upsert("", &cart(id, 1, "w1")))),
        now,
    );
    let view = cache.view(now);
    assert!(
        ids.iter()
            .all(|id| view.cart(id, None).is_some_and(|cart| cart.id() == id.as_bytes()))
    );
    assert!(
        view.carts()
            .between(b"", None)
            .map(|cart| cart.id())
            .eq(ids.map(str::as_bytes))
    );
}

#[test]
fn a_list_is_right_after_a_reload_and_after_the_clock_steps_back() {
    let (decoder, now) = (decoder(""), Time::system());
    let (cache, recent) = (
        Cache::new(decoder.rules(), "carts", WINDOW),
        question(Shape::List, 0, Some("w1"), Some(seconds(60))),
    );
    let sent = [("a", 10), ("b", 100), ("c", 10)].map(|(id, age)| cart_at(id, 1, "w1", now - seconds(age)));
    let list = |carts: &[&str]| {
        format!(
            r#"{{"warehouse_id":"w1","count":{},"carts":[{}]}}"#,
            carts.len(),
            carts.join(",")
        )
    };
    cache.apply(&sent.each_ref().map(|json| upsert("", json)), now);
    assert_eq!(ask(&cache, now, &recent), list(&[&sent[0], &sent[2]]));

    let later = cart_at("d", 1, "w1", now);
    cache.apply(&[upsert("", &later)], now);
    assert_eq!(
        ask(&cache, now - seconds(50), &recent),
        list(&[&sent[0], &sent[1], &sent[2], &later])
    );

    let restored = cart_at("e", 1, "w1", now);
    let Change::Upsert(cart) = upsert("", &restored) else {
        unreachable!()
    };
    cache.replace(Carts::new(decoder.rules(), vec![cache.pack(&cart)]), None);
    assert_eq!(ask(&cache, now, &recent), list(&[&restored]));
}
