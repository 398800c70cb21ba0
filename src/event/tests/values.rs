//! Keys of null values, and the values that the rules read.

use super::*;

#[test]
fn a_null_value_removes_what_came_under_its_key_whatever_the_bytes() {
    let keys: [&[u8]; 7] = [
        b"Struct{cart_id=42}",
        b"[42]",
        &42_i64.to_be_bytes(),
        &[0x9e; 16],
        b"",
        br#"{"id":9}"#,
        b"\0\0\0\0\x07\x04c1",
    ];
    for key in keys {
        let topic = Topic::new("").key("other").send(cart(json!({"cart_id": 7}))).key(key);
        let topic = topic
            .send(cart(json!({"cart_id": 42})))
            .send(plain())
            .serves("42@w1 7@w1 c1@w1");
        topic.send(Value::Null).serves("7@w1");
    }
}

#[test]
fn a_key_that_names_the_cart_removes_it_in_any_spelling() {
    let wrapped = r#"{"schema":{"type":"struct"},"payload":{"cart_id":"c1"}}"#;
    let spellings = [
        "c1",
        r#""c1""#,
        r#"{ "cart_id": "c1" }"#,
        wrapped,
        r#"{"payload":"c1"}"#,
        "\0\0\0\0\x07\"c1\"",
    ];
    for null_key in spellings {
        for state_key in spellings {
            Topic::new("")
                .key(state_key)
                .send(plain())
                .key(null_key)
                .send(Value::Null)
                .serves("");
        }
        Topic::new("")
            .without_key()
            .send(plain())
            .key(null_key)
            .send(Value::Null)
            .serves("");
    }
    Topic::new("").without_key().send(Value::Null).refuses("send a key");
    let odd = "c\u{1}";
    Topic::new("")
        .key(odd)
        .send(cart(json!({"cart_id": odd})))
        .send(Value::Null)
        .serves("");
}

#[test]
fn a_filter_takes_a_boolean_or_a_null_as_it_is_sent_and_refuses_what_is_nearly_right() {
    Topic::new("filter.on = ['true']")
        .send(cart(json!({"on": 1})))
        .serves("c1@w1");
    let open = Topic::new("filter.paid_at = ['null']")
        .send(cart(json!({"paid_at": null})))
        .serves("c1@w1");
    open.send(cart(json!({"version": 2, "paid_at": LATER}))).serves("");
    let active = Topic::new("filter.status = ['active']");
    let active = active.send(cart(json!({"status": "ACTIVE"}))).refuses("ACTIVE");
    active
        .send(cart(json!({"status": {"string": "active"}})))
        .refuses("`status`")
        .serves("");
}

#[test]
fn a_time_in_the_deleted_field_removes_the_cart() {
    let unset = [
        json!(null),
        json!(""),
        json!("0001-01-01T00:00:00Z"),
        json!(0),
        json!("False"),
    ];
    let set = [
        json!(LATER),
        json!("2026-03-01 10:00:30"),
        json!(MILLIS),
        json!(1.0),
        json!("TRUE"),
    ];
    for (unset, set) in unset.into_iter().zip(set) {
        let topic = Topic::new("deleted = 'gone'")
            .send(cart(json!({"gone": unset})))
            .serves("c1@w1");
        topic.send(cart(json!({"version": 2, "gone": set}))).serves("");
    }
}

#[test]
fn an_empty_index_key_takes_the_cart_out_of_its_group() {
    Topic::new("")
        .send(plain())
        .send(cart(json!({"version": 2, "warehouse_id": ""})))
        .serves("c1@none");
}

#[test]
fn times_in_parts_are_read_and_served_as_they_came() {
    let times = [
        json!([2026, 3, 1, 10, 0, 0, 120_000_000]),
        json!({"seconds": MILLIS / 1000, "nanos": 120_000_000}),
        json!("2026-03-01 10:00:00.120456789 +0000 UTC"),
    ];
    for time in times {
        let topic = Topic::new("timezone = 'UTC'\nkeep = []").send(cart(json!({"updated_at": time})));
        topic.serves("c1@w1+120ms").shows(&time.to_string());
    }
}

#[test]
fn all_of_an_event_s_faults_can_be_had_at_once() {
    let decoder = decoder("events = { sum = ['total'], filter.status = ['active'] }");
    let broken = json!({"version": -1, "updated_at": "soon", "warehouse_id": {}, "total": "free"});
    let record = Record::posted(0, broken.to_string());
    let faults = decoder.road(&Schemas::None, Source::Post, &record, Time(0)).faults();
    let fields: Vec<&str> = faults.iter().map(|fault| fault.0.split('`').nth(1).unwrap()).collect();
    assert_eq!(
        fields,
        ["cart_id", "version", "status", "updated_at", "warehouse_id", "total"]
    );
}
