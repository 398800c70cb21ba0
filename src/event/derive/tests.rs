//! Keys and sums through arrays, under the rules that a cart was stored with and under later ones.

use super::*;
use crate::event::{Record, Source};
use crate::model::{cart, decoder, stored, with};
use crate::time::Time;

/// Each group with its addends, then the whole cart's, and a `!` if a value could not be used.
fn derived(index: &str, sums: &str, members: &str) -> String {
    let cart = stored(&with(cart("c1", 1, "w1"), members));
    let decoder = decoder(&format!("events.sum = {sums}\nindexes.only = {index}"));
    let derived = Derived::new(&cart, decoder.rules());
    let listed = |addends: &[Decimal]| Vec::from_iter(addends.iter().map(Decimal::to_string)).join(",");
    let group = |Membership { key, addends }: &Membership| {
        let addends = if addends.is_empty() { &derived.addends } else { addends };
        format!("{}={} ", key.replace('\0', "/"), listed(addends))
    };
    let groups: String = derived.memberships[0].iter().map(group).collect();

    // Had the schema been made with these rules, it would have refused just such a cart.
    let record = Record::posted(0, cart.json.to_string());
    let is_refused = decoder.decode(Source::Post, &record, Time::system()).is_err();
    assert_eq!(is_refused, derived.has_unusable_value, "{members:.200}");
    format!(
        "{groups}all={}{}",
        listed(&derived.addends),
        if is_refused { "!" } else { "" }
    )
}

#[test]
fn a_sum_through_an_index_s_own_array_adds_only_the_lines_of_the_group() {
    let items = r#""total":9.50,"items":[{"sku":"b","n":1},{"sku":7.0,"n":"2.5"},{"n":4},{"sku":"b","n":-8},null]"#;
    let sums = "['items.n', 'total']";
    assert_eq!(
        derived("['warehouse_id', 'items.sku']", sums, items),
        "w1/7=2.5,9.50 w1/b=-7,9.50 all=-0.5,9.50"
    );
    assert_eq!(derived("'warehouse_id'", sums, items), "w1=-0.5,9.50 all=-0.5,9.50");
    assert_eq!(derived("'items.sku'", sums, r#""items":[]"#), "all=0,0");
}

#[test]
fn fields_in_one_array_pair_up_and_those_in_two_combine() {
    let members = r#""tags":["x","y","x",""],"fees":[0.01,0.02],
        "items":[{"sku":"a","size":"S","n":1,"in":["p","q"]},{"sku":"b","size":"M","n":2,"in":["q"]}]"#;
    for (index, groups) in [
        ("['items.size', 'items.sku']", "M/b=0.03,2 S/a=0.03,1"),
        ("['tags', 'items.sku']", "x/a=0.03,1 x/b=0.03,2 y/a=0.03,1 y/b=0.03,2"),
        ("'items.in'", "p=0.03,1 q=0.03,3"),
        ("'tags'", "x=0.03,3 y=0.03,3"),
    ] {
        assert_eq!(
            derived(index, "['fees', 'items.n']", members),
            format!("{groups} all=0.03,3")
        );
    }
}

#[test]
fn a_value_that_cannot_be_used_costs_only_its_own_group_or_addend() {
    for (members, expected) in [
        (r#""items":[{"sku":true,"n":1},{"sku":"a","n":2}]"#, "a=2 all=3!"),
        (r#""items":[{"sku":"a","n":"many"},{"sku":"a","n":2}]"#, "a=2 all=2!"),
        (r#""items":["a",{"sku":"b"}]"#, "b=0 all=0!"),
        (r#""items":[{"SKU":"a","n":1}]"#, "all=1!"),
        (r#""items":[{"sku":"a","sku":"b"}]"#, "all=0!"),
        (r#""items":[{"n":9e17},{"n":9e17}]"#, "all=900000000000000000!"),
    ] {
        assert_eq!(derived("'items.sku'", "['items.n']", members), expected);
    }
}

#[test]
fn a_cart_may_be_in_10_000_groups_of_an_index_however_often_it_names_them() {
    let list = |values: std::ops::Range<usize>| Vec::from_iter(values.map(|value| value.to_string())).join(",");
    let groups = |index, members: String| derived(index, "[]", &members).matches(' ').count();
    assert_eq!(groups("'a'", format!(r#""a":[{0},{0}]"#, list(0..10_000))), 10_000);
    assert_eq!(groups("'a'", format!(r#""a":[{}]"#, list(0..10_001))), 0);
    assert_eq!(
        groups("['a', 'b']", format!(r#""a":[{0}],"b":[{0}]"#, list(0..100))),
        10_000
    );
    assert_eq!(
        groups("['a', 'b']", format!(r#""a":[{0}],"b":[{0}]"#, list(0..10_000))),
        0
    );
}
