//! The cache as a whole, with time as an argument.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use serde_json::Value;
use serde_json::value::RawValue;

use super::*;
use crate::event::{Change, Changes, Entry, Removal, Rules};
use crate::holes::Holes;
use crate::model::{self, Mirror, SETTINGS, WAREHOUSES, cart_at, decoder, seconds, stored, with};
use crate::time::Time;
use crate::wire::Names;

const WINDOW: Duration = seconds(604);
const ANSWER_BYTES: usize = 8 << 20;

/// A cache with its answers and a clock.
struct Bench {
    rules: Arc<Rules>,
    writer: Writer,
    answers: Answers,
    now: Time,
}

impl Bench {
    fn new(settings: &str) -> Self {
        let rules = Arc::new(decoder(settings).rules().clone());
        let names = Arc::new(Names::new(&rules, "carts"));
        Self {
            writer: Writer::new(rules.clone(), names.clone(), WINDOW),
            answers: Answers::new(names, ANSWER_BYTES),
            rules,
            now: Time::from_millis(Time::system().millis()),
        }
    }

    fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        let changes = Changes {
            newest_event: self.now,
            carts: changes.into_iter().collect(),
        };
        self.writer.apply(&changes, self.now);
    }

    fn upsert(&mut self, carts: impl IntoIterator<Item = String>) {
        self.apply(carts.into_iter().map(|json| Change::Upsert(stored(&json))));
    }

    fn cart(&self, id: impl ToString, version: i64, warehouse: &str) -> String {
        cart_at(&id.to_string(), version, warehouse, self.now)
    }

    /// About 1 MB of carts in `w1`.
    fn fill(&mut self) {
        let note = format!(r#""note":"{}""#, "x".repeat(400));
        let carts: Vec<_> = (0..2000).map(|id| with(self.cart(id, 1, "w1"), &note)).collect();
        self.upsert(carts);
    }

    fn cutoff(&self, question: &Question) -> Time {
        self.writer.cache().cutoff(self.now, question.within)
    }

    fn scope(&self, question: &Question) -> Scope {
        self.writer.cache().scope(&question.subject).content
    }

    fn find(&self, question: &Question) -> Option<Arc<Answer>> {
        self.answers
            .find(question, &self.scope(question), self.cutoff(question))
    }

    fn answer(&self, question: &Question) -> Arc<Answer> {
        let render = || {
            self.answers
                .render(question, &self.scope(question), self.cutoff(question))
        };
        self.find(question).unwrap_or_else(render)
    }

    fn ask(&self, question: &Question) -> String {
        text(&self.answer(question).plain)
    }
}

fn text(body: &Body) -> String {
    String::from_utf8(body.parts().concat()).unwrap()
}

fn subject(index: usize, key: Option<&str>) -> Subject {
    let key = key.map(str::to_owned);
    Subject { index, key }
}

fn question(form: Form, index: usize, key: Option<&str>, within: Option<Duration>) -> Question {
    let subject = subject(index, key);
    Question { form, subject, within }
}

fn list(key: &str) -> Question {
    question(Form::List, 0, Some(key), None)
}

fn drain(watch: &mut Watch, mirror: &mut Mirror) {
    let mut bytes: Vec<u8> = watch.opening.by_ref().flatten().collect();
    while let Some(Some(events)) = watch.changes.next().now_or_never() {
        bytes.extend(events);
    }
    for event in str::from_utf8(&bytes).unwrap().split_terminator("\n\n") {
        let (name, data) = event.split_once("\ndata: ").unwrap();
        mirror.apply(&name["event: ".len()..], serde_json::from_str(data).unwrap());
    }
}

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
        let mut watches = Vec::new();
        for done in (8..=history.len()).step_by(8) {
            for sent in &history[done - 8..done] {
                let event = decoder.decode(sent.source, &sent.record(), bench.now).unwrap().unwrap();
                let entry = entries.entry(event.id).or_default();
                entry.apply(&event.fact);
                bench.apply([entry.change(&sent.id)]);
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
            watches.push((
                key,
                bench.writer.watch(&subject(index, key), now).content,
                Mirror::default(),
            ));
            for (key, watch, mirror) in &mut watches {
                drain(watch, mirror);
                let carts = active(WINDOW).filter(|cart| key.is_none_or(|key| key == cart.warehouse));
                let wanted: Vec<Value> = carts.map(|cart| serde_json::from_str(&cart.json).unwrap()).collect();
                assert!(mirror.carts.values().eq(&wanted), "seed {seed}");
            }
        }

        let mut loader = Loader::new(bench.rules.clone());
        for cart in entries.values().rev().filter_map(|entry| entry.served().ok()) {
            loader.add(cart);
        }
        let mut loaded = Bench::new(SETTINGS);
        loaded.now = bench.now;
        loaded.writer.replace(loader.finish(), None, Holes::default());
        for (form, key) in [(Form::Count, None), (Form::List, Some("w0"))] {
            let question = question(form, index, key, None);
            assert!(loaded.ask(&question) == bench.ask(&question), "seed {seed}");
            assert_eq!(loaded.answer(&question).etag, bench.answer(&question).etag);
        }
    }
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
        .map(|question| (bench.scope(question), bench.ask(question)));

    bench.upsert((0..1000).map(|id| bench.cart(id, 2, "w2")).collect::<Vec<_>>());
    bench.apply([Change::Remove("1500".to_owned(), Removal::Deleted)]);
    for (question, (scope, answer)) in questions.iter().zip(before) {
        assert!(bench.ask(question) != answer);
        assert!(text(&bench.answers.render(question, &scope, bench.cutoff(question)).plain) == answer);
        assert!(
            bench.find(question).is_some(),
            "the older answer has displaced the newer"
        );
    }
}

/// The bytes of `body` that are in no buffer of `earlier`.
fn new_bytes(body: &Body, earlier: &Body) -> usize {
    let known: HashSet<_> = earlier.parts().iter().map(|part| part.as_ptr()).collect();
    let new = body.parts().iter().filter(|part| !known.contains(&part.as_ptr()));
    new.map(|part| part.len()).sum()
}

#[test]
fn a_change_to_a_large_answer_costs_a_chunk_in_plain_and_in_gzip() {
    let mut bench = Bench::new("");
    let rng = &mut Rng::with_seed(1);
    for id in 0..3000 {
        let noise: String = (0..600).map(|_| rng.alphanumeric()).collect();
        bench.upsert([with(bench.cart(id, 1, "w1"), &format!(r#""note":"{noise}""#))]);
        bench.upsert([bench.cart(format!("alone-{id}"), 1, &format!("{:.300}", noise))]);
    }
    for question in [list("w1"), question(Form::Count, 0, None, Some(seconds(60)))] {
        let earlier = bench.answer(&question);
        let earlier_gzip = earlier.encode(Encoding::Gzip);
        bench.upsert([bench.cart(format!("{:?}", question.form), 1, "w1")]);
        let answer = bench.answer(&question);
        assert_ne!(answer.etag, earlier.etag);
        for (body, earlier) in [
            (&answer.plain, &earlier.plain),
            (&answer.encode(Encoding::Gzip), &earlier_gzip),
        ] {
            assert!((1..body.length() / 5).contains(&new_bytes(body, earlier)));
        }
    }
}

#[test]
fn an_encoded_answer_is_one_gzip_member_or_one_zstd_frame() {
    let mut bench = Bench::new("");
    bench.fill();
    bench.upsert([bench.cart("small", 1, "w2")]);
    for key in ["w1", "w2", "w3"] {
        let answer = bench.answer(&list(key));
        let plain = answer.plain.parts().concat();

        let gzip = answer.encode(Encoding::Gzip).parts().concat();
        let mut first_member = flate2::bufread::GzDecoder::new(&gzip[..]);
        let mut unzipped = Vec::new();
        first_member.read_to_end(&mut unzipped).unwrap();
        assert!(unzipped == plain && first_member.into_inner().is_empty());

        let zstd = answer.encode(Encoding::Zstd).parts().concat();
        let first_frame = zstd::zstd_safe::get_frame_content_size(&zstd).unwrap();
        assert_eq!(first_frame, Some(plain.len() as u64));
        assert!(zstd::decode_all(&zstd[..]).unwrap() == plain);
    }
}

#[test]
fn an_answer_is_rendered_and_compressed_once_for_each_state_of_its_group() {
    let mut bench = Bench::new("");
    bench.upsert([bench.cart("c1", 1, "w1")]);
    bench.answer(&list("w1")).encode(Encoding::Zstd);
    bench.upsert([bench.cart("c2", 1, "w2")]);
    assert!(bench.find(&list("w1")).unwrap().encoded(Encoding::Zstd).is_some());
    bench.upsert([bench.cart("c1", 2, "w1")]);
    assert!(bench.find(&list("w1")).is_none());
}

#[test]
fn an_etag_depends_on_the_body_and_not_on_the_carts_that_it_leaves_out() {
    let mut bench = Bench::new("");
    bench.fill();
    let recent = question(Form::List, 0, Some("w1"), Some(seconds(60)));
    let earlier = bench.answer(&recent);
    let old = bench.now - seconds(100);
    bench.upsert((0..2000).map(|id| cart_at(&format!("{id}-old"), 1, "w1", old)));
    let answer = bench.answer(&recent);
    assert_ne!(answer.plain.parts().len(), earlier.plain.parts().len());
    assert!(text(&answer.plain) == text(&earlier.plain) && answer.etag == earlier.etag);
}

#[test]
fn rendered_answers_stay_within_their_bound_and_the_least_recent_go_first() {
    let mut bench = Bench::new("");
    bench.fill();
    let within = |span| question(Form::List, 0, Some("w1"), Some(seconds(span)));
    for span in 101..130 {
        bench.answer(&within(span));
        assert_eq!(bench.find(&within(100)).is_some(), span > 101);
        bench.answer(&within(100));
        assert!(bench.answers.bytes() <= ANSWER_BYTES);
    }
    assert!(bench.find(&within(129)).is_some() && bench.find(&within(101)).is_none());
}

#[test]
fn the_last_answer_past_the_bound_is_kept_beside_the_others_and_pushes_out_none() {
    let mut bench = Bench::new("");
    let note = format!(r#""note":"{}""#, "x".repeat(3 << 20));
    bench.upsert([0, 1, 2].map(|id| with(bench.cart(id, 1, "large"), &note)));
    bench.upsert([bench.cart("c1", 1, "small")]);
    let questions = [
        list("small"),
        list("large"),
        question(Form::List, 0, Some("large"), Some(WINDOW)),
    ];
    for question in &questions {
        bench.answer(question);
    }
    assert_eq!(
        questions.map(|question| bench.find(&question).is_some()),
        [true, false, true]
    );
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
    let mut loader = Loader::new(bench.rules.clone());
    loader.add(&stored(&restored));
    bench.writer.replace(loader.finish(), None, Holes::default());
    assert_eq!(bench.ask(&recent), body(&[&restored]));
}
