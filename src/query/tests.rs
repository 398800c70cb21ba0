//! What parameters mean, and which are refused.

use std::sync::Arc;

use super::*;
use crate::model::{decoder, seconds};

fn parse(verb: Verb, query: &str) -> Result<Query, WrongParameter> {
    let grammar = Grammar {
        verb,
        index: 0,
        keys: vec!["w".to_owned(), "items_sku".to_owned()],
        window: seconds(600),
        rules: Arc::new(
            decoder("events = { sum = ['total'], timezone = 'Europe/Moscow' }")
                .rules()
                .clone(),
        ),
    };
    grammar.parse(parameters(query))
}

fn repeated(count: usize, parameter: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(parameter)).join("&")
}

#[test]
fn keys_name_one_group_several_or_all_that_start_alike() {
    let list = |keys: &[&str]| Vec::from_iter(keys.iter().map(|key| key.replace('/', "\0")));
    for (query, keys) in [
        ("items_sku=a,b&w=1", Keys::One("1\0a,b".to_owned())),
        ("w=1&items_sku.in=a%2Cb", Keys::Each(list(&["1/a,b"]))),
        ("w.in=10&w.in=1&w.in=10&items_sku=a", Keys::Each(list(&["1/a", "10/a"]))),
        ("w.in=2&w.in=1", Keys::Under(list(&["1/", "2/"]))),
        ("w=1&items.sku.in=a", Keys::Under(list(&["1/"]))),
        ("", Keys::Under(list(&[""]))),
    ] {
        assert_eq!(parse(Verb::Count, query).unwrap().subject.keys, keys, "{query}");
    }
}

#[test]
fn a_bad_parameter_is_named() {
    let many_values = repeated(1001, |nth| format!("a.in={nth}"));
    let many_conditions = repeated(33, |nth| format!("f{nth}.eq=1"));
    let many_groups = repeated(32, |nth| format!("w.in={nth}&items_sku.in={nth}"));
    let many_fields = format!("fields={}", repeated(101, |nth| format!("f{nth}")).replace('&', ","));
    let deep = format!("fields={}a", "a.".repeat(64));
    for (verb, query, name, fault) in [
        (Verb::Get, "w=1", "items_sku", "is missing"),
        (Verb::Count, "items_sku=a", "w", "only the last keys"),
        (Verb::Count, "w=1&w.in=2", "w", "twice"),
        (Verb::Count, "w=1%002", "w", "NUL"),
        (Verb::Count, "w.in=1,2", "w.in", "repeat it"),
        (Verb::Count, "status.ne=c&status.ne=a,b", "status.ne", "repeat it"),
        (Verb::Count, "total=1", "total", "is unknown"),
        (Verb::Count, "total.gte=1", "total.gte", "is unknown"),
        (Verb::Count, "total.gt=", "total.gt", "is empty"),
        (Verb::Count, "total.gt=1&total.gt=2", "total.gt", "twice"),
        (Verb::Count, "total.gt=1,5", "total.gt", "must be a number"),
        (Verb::Count, "phone.eq=+7900", "phone.eq", "%2B"),
        (Verb::Count, "a..b.eq=1", "a..b.eq", "not a field"),
        (
            Verb::Count,
            "updated_at.gt=2026-03-01T10:00:00+03:00",
            "updated_at.gt",
            "%2B",
        ),
        (Verb::Count, "idle=10m", "idle", "less than 10m"),
        (Verb::Count, "idle=5m&within=1m", "idle", "less than 1m"),
        (Verb::Count, "within=11m", "within", "wider"),
        (Verb::Count, "fields=total", "fields", "is unknown"),
        (Verb::Watch, "limit=1", "limit", "is unknown"),
        (Verb::Get, "limit=0", "limit", "from 1 up"),
        (Verb::Get, "fields=a,,b", "fields", "not a field"),
        (Verb::GetById, "total.gt=1", "total.gt", "is unknown"),
        (Verb::Count, &many_values, "a.in", "1000 values"),
        (Verb::Count, &many_conditions, "f32.eq", "32 conditions"),
        (Verb::Count, &many_groups, "items_sku.in", "1000 groups"),
        (Verb::Get, &many_fields, "fields", "100 fields"),
        (Verb::Get, &deep, "fields", "not a field"),
    ] {
        let wrong = parse(verb, query).unwrap_err();
        assert!(
            wrong.name == name && wrong.fault.contains(fault),
            "{query:.100}: {wrong}"
        );
    }
}

#[test]
fn numbers_compare_by_value_times_as_times_and_the_rest_as_text() {
    let json = r#"{"total":"100.50","id":18446744073709551617,"name":"\u00e9","gift":true,"coupon":null,"none":[],
        "zone":{"id":9},"items":[{"sku":"a","n":2},{"sku":"b","n":10},{"n":null}],"updated_at":1772359200}"#;
    let passing = "total.gt=99 total.eq=1.005e2 total.le=100.5 id.gt=18446744073709551616 name.eq=é name.gt=z \
        gift.eq=true coupon.ne=x absent.ne=x none.ne=x zone.ne=9 zone.id.lt=10 zone.id.in=x&zone.id.in=9.0&zone.id.in=10 \
        items.sku.eq=b items.sku.ne=a items.sku.eq=a&items.n.gt=9 updated_at.eq=2026-03-01T13:00:00 \
        updated_at.lt=1772359200001 updated_at.ge=2026-03-01T12:00:00%2B02:00";
    let failing = "total.gt=100.5 total.ne=100.5 total.ne=1&total.ne=100.5 id.eq=18446744073709551616 name.lt=z gift.eq=1 \
        coupon.eq=null coupon.lt=x absent.le=x none.in=x zone.eq=9 zone.id.gt=10 items.sku.eq=c items.n.gt=10 \
        total.gt=99&name.eq=e updated_at.gt=2026-03-01T10:00:00Z";
    for (queries, expected) in [(passing, true), (failing, false)] {
        for query in queries.split_whitespace() {
            let conditions = parse(Verb::Count, query).unwrap().filter.conditions;
            let passes = |condition: &Condition| condition.passes(json, Time::from_millis(1_772_359_200_000));
            assert_eq!(conditions.iter().all(passes), expected, "{query}");
        }
    }
}
