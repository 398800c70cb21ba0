//! The status page, in a real browser.

mod carts;
mod outages;

use serde_json::json;

use crate::harness::browser::Browser;
use crate::harness::{cart, deleted, message, with};
use crate::support::kafka::Message;
use crate::support::pod::Replica;
use crate::support::process::Signal;
use crate::support::until_eq;

const MARKUP: &str = "</script><img src=x onerror=alert(1)><b>bold";

/// As WCAG has it.
fn contrast_of_verdict(browser: &Browser) -> f64 {
    let luminance = |property: &str| {
        let colour = browser.evaluate(&format!("getComputedStyle(verdict).{property}"));
        let channels = colour
            .as_str()
            .unwrap()
            .strip_prefix("rgb(")
            .unwrap()
            .trim_end_matches(')')
            .split(", ");
        let linear = channels.map(|channel| ((channel.parse::<f64>().unwrap() / 255.0 + 0.055) / 1.055).powf(2.4));
        linear
            .zip([0.2126, 0.7152, 0.0722])
            .map(|(light, weight)| light * weight)
            .sum::<f64>()
            + 0.05
    };
    let ratio = luminance("color") / luminance("backgroundColor");
    ratio.max(1.0 / ratio)
}

#[test]
fn the_page_asks_for_a_token_shows_markup_as_text_and_names_the_stage_that_is_behind() {
    let replica = Replica::with_kafka(1, "auth.read = ['sesame']\ncache.max_staleness = '3s'");
    let note = format!(r#""note":"{MARKUP}","total":12.50"#);
    let refused = Message::new(
        "bad",
        cart("bad", 1, "w1").replace(r#""version":1"#, r#""version":"PAYLOAD""#),
    );
    replica.topic().publish([
        Message::new("any", with(cart(MARKUP, 1, MARKUP), &note)),
        message("c1", 1, "w1"),
        refused,
    ]);
    let (pod, browser) = (replica.pod(), Browser::start());
    browser.open(&pod.url("/"));
    browser.shows("#login", &["read token"]);
    browser.submit("#token", "wrong");
    browser.shows("#login", &["not a read token"]);
    browser.submit("#token", "wrong-again");
    browser.shows("#login", &["not a read token", "try 2"]);
    browser.submit("#token", "ыуыфьу");
    browser.shows("#login", &["keyboard"]);
    browser.submit("#token", "sesame");

    browser.shows("#verdict", &["Fresh"]);
    browser.shows("#busiest", &[MARKUP, "w1"]);
    browser.shows("#carts", &[MARKUP, "12.50"]);
    browser.shows("#causes", &["`version` must be a whole number"]);
    browser.click("#carts button");
    browser.shows("#panel-body", &[MARKUP, "12.50"]);
    browser.click("#close");
    assert_eq!(
        browser.evaluate("[document.images.length, document.body.innerText.includes('PAYLOAD')]"),
        json!([0, false])
    );
    assert_eq!(
        browser.evaluate("performance.getEntriesByType('resource').filter(e => !e.name.startsWith(location.origin))"),
        json!([])
    );

    browser.submit("#key", "w1");
    browser.shows("#carts", &["c1"]);
    replica
        .topic()
        .publish([message("c2", 5, "w1"), Message::new("c1", deleted("c1", 2))]);
    until_eq(|| browser.texts("#carts b"), ["c2"]);

    browser.emulate(375, 1500, "dark");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 375);
    browser.screenshot("phone-dark");
    assert!(contrast_of_verdict(&browser) >= 4.5);
    browser.emulate(1200, 1000, "light");
    assert!(contrast_of_verdict(&browser) >= 4.5);
    for (actor, stage) in [("writer", "Workers"), ("prober", "Kafka"), ("refresher", "Cache")] {
        let hang = pod.sabotage(actor, "hang");
        until_eq(
            || {
                replica.topic().publish([message("c2", 5, "w1")]);
                browser.evaluate("[verdict.textContent, document.querySelector('.behind span')?.textContent]")
            },
            json!(["Stale", stage]),
        );
        browser.shows("#alarm", &["stale", stage]);
        browser.screenshot("stale");
        std::fs::remove_file(hang).unwrap();
        browser.shows("#verdict", &["Fresh"]);
    }
    pod.process.signal(Signal::SIGKILL);
    browser.shows("#alarm", &["does not answer"]);
}

#[test]
fn the_page_shows_a_hole_with_its_cause_and_what_to_do() {
    let replica = Replica::with_kafka(1, "");
    replica.topic().publish([message("c1", 1, "w1")]);
    let (pod, browser) = (replica.pod(), Browser::start());
    browser.open(&pod.url("/"));
    browser.shows("#verdict", &["Fresh"]);
    replica.topic().publish((0..100).map(|_| Message::new("c1", "{")));
    browser.shows("#verdict", &["Incomplete"]);
    browser.shows("#holes", &["refused", "The last 100", "holes accept"]);
    browser.screenshot("hole");
    replica.run(&["holes", "accept"]).success();
    browser.shows("#verdict", &["Fresh"]);
    assert_eq!(
        browser.evaluate("document.getElementById('holes-card').offsetHeight"),
        0
    );
}

#[test]
fn the_page_counts_the_causes_that_it_leaves_out_and_the_posts_that_were_refused() {
    let replica = Replica::without_kafka("");
    let (pod, browser) = (replica.pod(), Browser::start());
    let letters = "INSERT INTO dead_letters (arrived_at, cause) SELECT now(), ('cause ' || n)::bytea FROM generate_series(1, 13) n";
    replica.sql().run(letters);
    assert_eq!([(); 2].map(|()| pod.try_post("{}").status), [422; 2]);
    browser.open(&pod.url("/"));
    browser.shows(
        "#causes-card",
        &["cause 1", "and 3 more", "422, which leave no letter: 2"],
    );
}

#[test]
fn a_browser_s_own_event_source_reads_a_stream() {
    let replica = Replica::without_kafka("");
    let (pod, browser) = (replica.pod(), Browser::start());
    browser.open(&pod.url("/"));
    browser.evaluate(
        "(source => ['snapshot', 'synced', 'upsert', 'remove'].forEach(name =>
            source.addEventListener(name, event => seen.push([name, JSON.parse(event.data).cart_id]))))
         ((window.seen = [], new EventSource('watch/by-warehouse')))",
    );
    until_eq(|| browser.evaluate("seen.length"), 1);
    pod.post(cart(r"line\nbreak", 1, "w1"));
    until_eq(|| browser.evaluate("seen.length"), 2);
    pod.post(deleted(r"line\nbreak", 2));
    until_eq(
        || browser.evaluate("seen"),
        json!([["synced", null], ["upsert", "line\nbreak"], ["remove", "line\nbreak"]]),
    );
}
