//! Finding a group and a cart, and reading it.

use serde_json::json;

use crate::harness::browser::{Browser, ENTER, ESCAPE, TAB};
use crate::harness::{cart, deleted, with};
use crate::support::pod::{Pod, Replica};
use crate::support::until_eq;

fn post_carts(pod: &Pod, warehouse: &str, numbers: std::ops::Range<usize>) {
    let carts = numbers.map(|number| cart(&format!("{warehouse}-{number:03}"), 1, warehouse));
    pod.post(Vec::from_iter(carts).join("\n"));
}

fn with_items(id: &str, version: i64, milk: u32) -> String {
    let items = format!(
        r#""total":12.50,"items":[{{"sku":"milk","quantity":{milk}}},{{"sku":"figs","price":{{"net":0.10}}}}]"#
    );
    with(cart(id, version, "w1"), &items)
}

fn is_in_view(browser: &Browser, selector: &str) -> bool {
    let bounds = format!("document.querySelector('{selector}').getBoundingClientRect()");
    browser.evaluate(&format!(
        "(r => r.top >= 0 && r.bottom <= innerHeight && r.right <= innerWidth)({bounds})"
    )) == true
}

#[test]
fn a_click_enter_or_a_tap_opens_a_cart_which_stays_open_and_says_when_it_changes_or_leaves() {
    let replica = Replica::without_kafka("");
    let (pod, browser) = (replica.pod(), Browser::start());
    pod.post([with_items("c1", 1, 2), with_items("c2", 1, 1)].join("\n"));
    browser.emulate(1200, 1100, "light");
    browser.open(&pod.url("/"));
    browser.shows("#carts", &["c1", "c2"]);

    browser.click("#carts button");
    browser.shows("#panel", &["c1", "12.50", "has not changed"]);
    assert_eq!(browser.texts("#panel th"), ["sku", "quantity", "price.net"]);
    assert_eq!(browser.texts("#panel td"), ["milk", "2", "", "figs", "", "0.10"]);
    let place = || browser.evaluate("JSON.stringify(document.querySelector('#panel table').getBoundingClientRect())");
    let before = place();
    pod.post([with_items("c0", 1, 1), with_items("c1", 2, 7)].join("\n"));
    browser.shows("#panel", &["It changed at", "milk\t7"]);
    browser.screenshot("cart");
    pod.post(deleted("c1", 3));
    browser.shows("#panel", &["It left at", "milk\t7"]);
    assert_eq!(place(), before);
    browser.press(ESCAPE);

    until_eq(|| browser.texts("#carts b"), ["c0", "c2"]);
    browser.click("#cart-id");
    [TAB; 3].into_iter().for_each(|key| browser.press(key));
    pod.post([with_items("c1", 4, 1), with_items("c2", 2, 1)].join("\n"));
    until_eq(|| browser.texts("#carts b"), ["c0", "c1", "c2"]);
    browser.press(ENTER);
    browser.shows("#panel-title", &["c2"]);
    browser.press(ESCAPE);
    assert_eq!(browser.texts("#carts :focus b"), ["c2"]);

    browser.emulate(375, 667, "light");
    browser.tap("#carts button");
    browser.shows("#panel", &["c0", "12.50"]);
    assert!(is_in_view(&browser, "#panel"));
    browser.screenshot("phone-cart");
}

#[test]
fn a_long_list_says_how_much_it_shows_and_any_cart_opens_by_its_id() {
    let replica = Replica::without_kafka("");
    let (pod, browser) = (replica.pod(), Browser::start());
    post_carts(&pod, "w1", 0..120);
    browser.open(&pod.url("/"));
    browser.shows("#carts-note", &["50 of 120"]);
    pod.post(Vec::from_iter((0..50).map(|number| deleted(&format!("w1-{number:03}"), 2))).join("\n"));
    browser.shows("#carts-note", &["50 of 70"]);
    assert_eq!(browser.texts("#carts b")[..1], ["w1-050"]);
    browser.click("#more");
    until_eq(|| browser.texts("#carts b").len(), 70);

    browser.submit("#cart-id", " w1-119 ");
    browser.shows("#panel-body", &["w1-119"]);
    browser.press(ESCAPE);
    browser.submit("#cart-id", "w1-000");
    browser.shows("#panel-note", &["Nothing active has this id"]);
}

#[test]
fn a_group_is_found_by_part_of_its_name_and_stays_chosen_through_new_ranks_and_a_reload() {
    let replica = Replica::without_kafka("indexes = { version = 'version', warehouse = 'warehouse_id' }");
    let (pod, browser) = (replica.pod(), Browser::start());
    for number in 0..9 {
        post_carts(&pod, &format!("moscow-darkstore-north-{number}"), 0..20 - number);
    }
    post_carts(&pod, "WH-250", 0..1);
    post_carts(&pod, "WH-2500", 0..2);
    browser.emulate(375, 667, "light");
    browser.open(&pod.url("/"));
    browser.shows("#busiest-title", &["by version"]);
    browser.click("#index option:last-child");
    browser.shows("#busiest", &["moscow-darkstore-north-7"]);
    let is_cut_off = "[...document.querySelectorAll('#busiest span')].some(e => e.scrollWidth > e.clientWidth)";
    assert_eq!(
        browser.evaluate(&format!("[{is_cut_off}, document.documentElement.scrollWidth]")),
        json!([false, 375])
    );

    browser.tap("#busiest button:nth-child(3)");
    browser.shows("#carts", &["moscow-darkstore-north-2-000"]);
    assert!(is_in_view(&browser, "#carts-title"));
    browser.evaluate("document.querySelector('#busiest button:nth-child(3)').focus()");
    post_carts(&pod, "moscow-darkstore-north-2", 20..40);
    for row in [":first-child", ":focus", "[aria-pressed=true]"] {
        until_eq(
            || browser.texts(&format!("#busiest button{row} span")),
            ["moscow-darkstore-north-2"],
        );
    }
    browser.screenshot("phone-groups");

    browser.fill("#key", "wh-25");
    until_eq(|| browser.texts("#busiest span"), ["WH-2500", "WH-250"]);
    browser.submit("#key", "wh-250");
    until_eq(|| browser.texts("#carts b"), ["WH-250-000"]);
    browser.submit("#key", "nowhere");
    browser.shows("#busiest-note", &["No active warehouse", "nowhere"]);

    browser.reload();
    browser.shows("#busiest-title", &["by warehouse"]);
    until_eq(|| browser.texts("#carts b"), ["WH-250-000"]);
}
