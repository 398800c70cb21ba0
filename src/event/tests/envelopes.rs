//! What Kafka Connect, Debezium and outboxes send with their usual settings.

use super::*;

const DEBEZIUM: &str = "format = 'debezium'\n";

fn change(op: &str, after: Value, before: Value) -> Value {
    json!({"before": before, "after": after, "source": {"table": "carts", "lsn": 5001, "ts_ms": MILLIS}, "op": op})
}

fn insert(row: Value) -> Value {
    change("c", row, Value::Null)
}

fn delete(row: Value) -> Value {
    change("d", Value::Null, row)
}

fn wrapped(payload: Value, columns: &[Value]) -> Value {
    json!({"schema": {"type": "struct", "fields": columns}, "payload": payload})
}

fn typed(change: Value, columns: &[Value]) -> Value {
    wrapped(
        change,
        &["before", "after"].map(|side| json!({"field": side, "fields": columns})),
    )
}

fn decimal(column: &str, scale: &str) -> Value {
    json!({"field": column, "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}})
}

fn filler() -> Value {
    cart(json!({"version": 0, "updated_at": "1970-01-01T00:00:00Z", "warehouse_id": ""}))
}

#[test]
fn connect_s_wrapper_is_opened_under_either_format() {
    for format in ["", DEBEZIUM] {
        let row = wrapped(cart(json!({"total": "BOI="})), &[decimal("total", "2")]);
        let topic = Topic::new(&format!("{format}sum = ['total']"))
            .send(row)
            .serves("c1@w1");
        let topic = topic
            .shows(r#""total":12.50"#)
            .send(wrapped(Value::Null, &[]))
            .serves("");
        let later = cart(json!({"version": 2}));
        topic.send(json!({"schema": null, "payload": later})).serves("c1@w1");
    }
    Topic::new("").send(json!({"payload": plain()})).serves("c1@w1");
    Topic::new(DEBEZIUM)
        .send(json!({"payload": insert(plain())}))
        .serves("c1@w1");
}

#[test]
fn a_payload_that_the_rules_or_the_producer_mean_stays_where_it_is() {
    let reaching = "id = 'payload.cart_id'\nversion = 'payload.version'\nupdated_at = 'payload.updated_at'";
    Topic::new(reaching).send(wrapped(plain(), &[])).serves("c1@none");
    Topic::new("")
        .send(cart(json!({"schema": {}, "payload": null})))
        .serves("c1@w1");
    Topic::new("transform = '.payload'")
        .send(json!({"payload": plain()}))
        .serves("c1@w1");
}

#[test]
fn states_in_a_string_or_an_array_are_taken_out() {
    let in_string = json!(plain().to_string());
    let two = json!([
        cart(json!({"warehouse_id": "w0"})),
        cart(json!({"cart_id": "c2"})),
        plain()
    ]);
    Topic::new("").send(in_string.clone()).serves("c1@w1");
    Topic::new("")
        .send(json!({"schema": {"type": "string"}, "payload": in_string}))
        .serves("c1@w1");
    Topic::new("")
        .send(two.clone())
        .serves("c1@w1 c2@w1")
        .send(Value::Null)
        .serves("");
    Topic::new("").send(json!(two.to_string())).serves("c1@w1 c2@w1");
    Topic::new("")
        .send(json!([plain(), 7]))
        .refuses("not a JSON object")
        .serves("");
    Topic::new("").send(json!([])).ignores();
    Topic::new("")
        .send(json!(vec![plain(); 10_001]))
        .refuses("10000 states");
    let nested = (0..9).fold(plain(), |inner, _| json!({"payload": inner}));
    Topic::new("").send(nested).refuses("envelopes");
}

#[test]
fn decimals_cannot_make_a_small_record_huge() {
    let items = json!({"fields": [{"field": "a", "items": decimal("", "20000")}]});
    let rows = vec![cart(json!({"a": vec!["AQ=="; 100]})); 300];
    Topic::new("")
        .send(json!({"schema": {"items": items}, "payload": rows}))
        .refuses("4 MiB");
    Topic::new("")
        .send(wrapped(plain(), &vec![json!({}); 400_000]))
        .refuses("1 MiB");
}

#[test]
fn a_flattened_delete_is_a_null_value_though_its_columns_are_filler() {
    let marks = [
        json!({"__deleted": "true"}),
        json!({"__deleted": true}),
        json!({"__op": "d"}),
    ];
    for (settings, mark) in ["deleted = '__deleted'", "", DEBEZIUM].into_iter().zip(marks) {
        for id in ["c1", ""] {
            let mut gone = filler();
            gone["cart_id"] = id.into();
            gone.as_object_mut().unwrap().extend(mark.as_object().unwrap().clone());
            let row = cart(json!({"version": 3, "__deleted": "false"}));
            let topic = Topic::new(settings)
                .key(r#"{"id":9}"#)
                .send(row.clone())
                .serves("c1@w1");
            topic.send(gone).serves("").send(row).serves("c1@w1");
        }
    }
}

#[test]
fn a_delete_removes_the_cart_that_its_row_names_or_else_those_under_its_key() {
    let two = || {
        let topic = Topic::new(DEBEZIUM).key(r#"{"id":9}"#).send(insert(plain()));
        topic.send(insert(cart(json!({"cart_id": "c2"}))))
    };
    two().send(delete(filler())).serves("c2@w1");
    let replaced = two()
        .key(r#"{"id":10}"#)
        .send(insert(cart(json!({"version": 0, "updated_at": LATER}))))
        .key(r#"{"id":9}"#);
    replaced.send(delete(plain())).serves("c1@w1+30000ms c2@w1");
    for id in [
        json!(""),
        json!(0),
        json!(null),
        json!("00000000-0000-0000-0000-000000000000"),
    ] {
        two().send(delete(json!({"id": 9, "cart_id": id}))).serves("");
    }
    let renamed = Topic::new(
        r#"format = 'debezium'
                                transform = '.cart_id = "eu-" + .cart_id'"#,
    );
    renamed
        .send(insert(plain()))
        .serves("eu-c1@w1")
        .send(delete(filler()))
        .serves("");
}

#[test]
fn a_row_that_is_inserted_again_is_served_whatever_its_version_and_time() {
    for (first, again) in [
        (cart(json!({"version": 7})), cart(json!({"version": 0}))),
        (plain(), plain()),
    ] {
        let topic = Topic::new(DEBEZIUM)
            .send(insert(first.clone()))
            .send(delete(first))
            .send(Value::Null);
        topic.serves("").send(insert(again.clone())).shows(&again.to_string());
    }
}

#[test]
fn an_unchanged_large_column_is_refused_in_a_flattened_row_too_unless_the_row_is_a_removal() {
    let large = |status| cart(json!({"version": 2, "status": status, "items": "__debezium_unavailable_value"}));
    let topic = Topic::new("filter.status = ['active']").send(cart(json!({"status": "active", "items": "[1]"})));
    let topic = topic.send(large("active")).refuses("REPLICA IDENTITY").shows("[1]");
    topic.send(large("paid")).serves("");
    Topic::new("keep = []").send(large("active")).serves("c1@w1");
    Topic::new("")
        .send(cart(json!({"note": "__debezium_unavailable_value, I said"})))
        .serves("c1@w1");
}

#[test]
fn a_time_with_no_zone_is_read_in_the_zone_that_is_set() {
    let units = [
        ("io.debezium.time.Timestamp", 1),
        ("io.debezium.time.MicroTimestamp", 1000),
        ("io.debezium.time.NanoTimestamp", 1_000_000),
        ("org.apache.kafka.connect.data.Timestamp", 1),
    ];
    for (zone, hours) in [("Etc/GMT+5", -5), ("Asia/Tokyo", 9)] {
        let settings = format!("{DEBEZIUM}timezone = '{zone}'");
        let wall_clock = MILLIS + hours * 3_600_000;
        for (name, unit) in units {
            let row = cart(json!({"updated_at": wall_clock * unit}));
            let columns = [json!({"field": "updated_at", "name": name})];
            Topic::new(&settings)
                .send(typed(insert(row.clone()), &columns))
                .serves("c1@w1");
            Topic::new(&settings)
                .send(wrapped(row.clone(), &columns))
                .serves("c1@w1");
            let mut flattened = row.clone();
            flattened["__deleted"] = "false".into();
            let topic = Topic::new(&settings)
                .send(insert(row.clone()))
                .refuses("schemas.enable=true");
            topic.send(flattened).refuses("schemas.enable=true");
            let transformed =
                |program| Topic::new(&format!("{settings}\ntransform = '{program}'")).send(insert(row.clone()));
            transformed(".".to_owned()).refuses("make it text");
            transformed(format!(
                r#".updated_at |= (. / {unit}000 | round | todate | rtrimstr("Z"))"#
            ))
            .serves("c1@w1");

            let deleted = typed(
                insert(cart(json!({"deleted": wall_clock * unit}))),
                &[json!({"field": "deleted", "name": name})],
            );
            Topic::new(&settings).send(deleted).serves("");
        }
        let from_jdbc = wrapped(
            cart(json!({"updated_at": MILLIS})),
            &[json!({"field": "updated_at", "name": units[3].0})],
        );
        Topic::new(&format!("timezone = '{zone}'"))
            .send(from_jdbc)
            .serves("c1@w1");
        let since_1970 = insert(cart(json!({"updated_at": MILLIS})));
        Topic::new(&settings)
            .send(typed(since_1970.clone(), &[]))
            .send(since_1970)
            .serves("c1@w1");
    }
}

#[test]
fn debezium_s_own_messages_are_ignored() {
    let heartbeat = json!({"ts_ms": MILLIS});
    let transaction = json!({"status": "END", "id": "571", "event_count": 2, "data_collections": []});
    let schema_change = json!({"source": {}, "databaseName": "shop", "ddl": "ALTER TABLE carts", "tableChanges": []});
    for message in [
        heartbeat.clone(),
        wrapped(heartbeat.clone(), &[]),
        transaction,
        schema_change,
    ] {
        Topic::new(DEBEZIUM).send(message).ignores();
    }
    Topic::new("").send(heartbeat).ignores();
    Topic::new(DEBEZIUM)
        .send(json!({"cartId": "c1"}))
        .refuses("`op` is missing");
}

#[test]
fn oracle_s_numbers_need_no_schema_and_other_decimals_say_that_they_do() {
    let number = |scale, value| json!({"scale": scale, "value": value});
    let row = cart(json!({"cart_id": number(0, "Kg=="), "version": number(0, "Aw=="), "total": number(2, "BOI=")}));
    let topic = Topic::new(&format!("{DEBEZIUM}sum = ['total']"))
        .without_key()
        .send(insert(row.clone()));
    topic
        .serves("42@w1")
        .shows(r#""version":3,"#)
        .shows("12.50")
        .send(delete(row))
        .serves("");
    Topic::new(DEBEZIUM)
        .send(insert(cart(json!({"version": "Aw=="}))))
        .refuses("decimal.handling.mode");
    Topic::new("sum = ['total']")
        .send(cart(json!({"total": "BOI="})))
        .refuses("decimal.handling.mode");
}

#[test]
fn a_mongodb_document_is_plain_json_and_is_deleted_by_its_key() {
    let id = json!({"$oid": "64a0c0de"});
    let members = json!({"cart_id": "-", "_id": id, "version": {"$numberLong": "3"}, "updated_at": {"$date": MILLIS}, "total": {"$numberDecimal": "12.50"}});
    let document = insert(cart(members).to_string().into());
    for sent in [
        document.clone(),
        wrapped(document, &[json!({"field": "after", "name": "io.debezium.data.Json"})]),
    ] {
        let topic = Topic::new(&format!("{DEBEZIUM}id = '_id'\nsum = ['total']"))
            .key(json!({"id": id.to_string()}).to_string());
        let topic = topic.send(sent).serves("64a0c0de@w1").shows(r#""total":12.50"#);
        let topic = topic
            .send(change("u", Value::Null, Value::Null))
            .refuses("change_streams_update_full");
        topic.send(delete(Value::Null)).serves("");
    }
}

#[test]
fn a_transform_gets_the_row_with_its_types_applied_and_its_source() {
    let settings = format!("{DEBEZIUM}keep = ['price']\ntransform = '. + {{version: $source.lsn, price: .cost}}'");
    let row = insert(cart(json!({"version": "-", "cost": "BOI="})));
    Topic::new(&settings)
        .send(typed(row, &[decimal("cost", "2")]))
        .shows(r#""version":5001,"price":12.50"#);

    let row = insert(cart(json!({"items": r#"[{"sku":"a","n":1}]"#})));
    let reaching = format!("{DEBEZIUM}keep = ['items.sku']\n");
    Topic::new(&reaching).send(row.clone()).refuses("`fromjson`");
    Topic::new(&format!("{reaching}transform = '.items |= fromjson'"))
        .send(row)
        .shows(r#"[{"sku":"a"}]"#);
}
