//! What a transform's outputs mean, and the recipes, as the manual has them.

use super::*;

const MANUAL: &str = include_str!("../../../docs/events.md");

fn recipe(title: &str) -> Topic {
    let section = MANUAL.split_once(&format!("\n#### {title}\n")).unwrap().1;
    Topic::new(section.split("```").nth(1).unwrap().strip_prefix("toml").unwrap())
}

fn transform(program: &str) -> Topic {
    Topic::new(&format!("transform = '''{program}'''"))
}

#[test]
fn each_recipe_has_a_test_here() {
    let titles = MANUAL.lines().filter_map(|line| line.strip_prefix("#### "));
    let untested: Vec<&str> = titles
        .filter(|title| !include_str!("recipes.rs").contains(&format!("recipe({title:?})").replace("\\'", "'")))
        .collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn outputs_are_states_in_their_order_and_one_refusal_refuses_them_all() {
    transform(r#"., .warehouse_id = "w2", [.cart_id = "c2"]"#)
        .send(plain())
        .serves("c1@w2 c2@w1");
    transform(". , null").send(plain()).serves("");
    transform("null, .").send(plain()).serves("c1@w1");
    transform("empty").send(plain()).ignores();
    transform(".[]").send(json!([plain()])).serves("c1@w1");
    let failures = [
        (". , del(.version)", "`version` is missing"),
        (r#". , error("no")"#, r#"the transform failed ("no")"#),
        (". , .version", "what the transform gave is not a JSON object"),
        (".total = nan", "what the transform gave is not valid JSON"),
        (
            r#".note = "x" * 5000000"#,
            "the transform gave more than the limit of 4 MiB",
        ),
    ];
    for (program, cause) in failures {
        transform(program).send(plain()).refuses(cause).serves("");
    }
}

#[test]
fn a_post_skips_the_transform() {
    let record = Record::posted(0, plain().to_string());
    let reading = decoder("events.transform = 'error'").decode(Source::Post, &record, Time::from_millis(MILLIS));
    assert_eq!(reading.unwrap().events[0].id, "c1");
}

#[test]
fn what_the_value_lacks_is_taken_from_the_record() {
    let topic = recipe("The id in the key")
        .send(cart(json!({"cart_id": "-"})))
        .serves("c1@w1");
    let topic = topic.send(Value::Null).serves("");
    topic
        .key([0x9e; 16])
        .send(cart(json!({"cart_id": "-"})))
        .refuses("`cart_id` must be a string");

    recipe("A field in a header")
        .header("warehouse", "w2")
        .send(cart(json!({"warehouse_id": "-"})))
        .serves("c1@w2");

    let state = |warehouse| cart(json!({"version": "-", "updated_at": "-", "warehouse_id": warehouse}));
    recipe("No version").send(state("w1")).send(state("w2")).serves("c1@w2");
}

#[test]
fn only_the_events_of_the_right_type_count() {
    let event = |kind: &str, data: Value| json!({"specversion": "1.0", "type": kind, "time": LATER, "data": data});
    let topic = recipe("Several event types").send(event("cart.updated", plain()));
    let topic = topic
        .send(event("cart.viewed", json!({"cart_id": "c1", "version": 2})))
        .ignores()
        .serves("c1@w1");
    topic.send(event("cart.deleted", json!({}))).serves("");

    let timeless = cart(json!({"updated_at": "-"}));
    let topic = recipe("CloudEvents, structured").send(event("shop.cart.updated", timeless.clone()));
    topic
        .send(event("shop.order.paid", json!(7)))
        .ignores()
        .serves("c1@w1+30000ms");

    let topic = recipe("CloudEvents, binary")
        .header("ce_type", "shop.cart.updated")
        .header("ce_time", LATER);
    let topic = topic.send(timeless).header("ce_type", "shop.order.paid");
    topic.send(json!({})).ignores().serves("c1@w1+30000ms");
}

#[test]
fn the_json_forms_of_protobuf_and_avro_are_made_plain() {
    let topic = recipe("Protobuf's JSON").send(json!({"cartId": "c1", "updatedAt": TEN, "warehouseId": "w1"}));
    topic
        .serves("c1@w1")
        .send(json!({"cartId": "c1", "version": "1", "status": "PAID"}))
        .serves("");

    let members = json!({"warehouse_id": {"string": "w1"}, "version": {"long": 1}, "tags": {"array": [{"int": 2}]}, "to": {"shop.Address": {"city": {"string": "Oslo"}}}});
    recipe("Avro's JSON")
        .send(cart(members))
        .serves("c1@w1")
        .shows(r#""tags":[2],"to":{"city":"Oslo"}"#);
}

#[test]
fn maxwell_s_and_canal_s_rows_are_served_and_deleted() {
    let row = |id| cart(json!({"cart_id": id, "updated_at": "2026-03-01 10:00:00"}));
    let event =
        |table: &str, kind: &str, data: Value| json!({"database": "shop", "table": table, "type": kind, "data": data});
    let topic = recipe("Maxwell")
        .send(event("carts", "bootstrap-start", json!({})))
        .ignores();
    let topic = topic.send(event("orders", "insert", row("c2"))).ignores();
    topic
        .send(event("carts", "insert", row("c1")))
        .serves("c1@w1")
        .send(event("carts", "delete", row("c1")))
        .serves("");

    let topic = recipe("Canal")
        .without_key()
        .send(event("carts", "ALTER", Value::Null))
        .ignores();
    let topic = topic
        .send(event("carts", "INSERT", json!([row("c1"), row("c2")])))
        .serves("c1@w1 c2@w1");
    let topic = topic.send(event("carts", "DELETE", json!([row("c1")]))).serves("c2@w1");
    let deleted_softly = cart(json!({"cart_id": "c2", "version": "2", "deleted": "1"}));
    topic.send(event("carts", "UPDATE", json!([deleted_softly]))).serves("");
}

#[test]
fn cockroachdb_s_and_dynamodb_s_rows_are_served_and_deleted() {
    let topic = recipe("CockroachDB").key(r#"["c1"]"#).send(json!({"after": plain()}));
    topic
        .send(json!({"resolved": "1.0"}))
        .ignores()
        .serves("c1@w1")
        .send(json!({"after": null}))
        .serves("");

    let line = json!({"M": {"price": {"N": "12.50"}, "sizes": {"M": {"S": {"BOOL": true}}}, "note": {"NULL": true}}});
    let image = json!({"cart_id": {"S": "c1"}, "version": {"N": "1"}, "updated_at": {"S": TEN}, "warehouse_id": {"S": "w1"}, "items": {"L": [line]}});
    let topic = recipe("DynamoDB")
        .send(json!({"eventName": "INSERT", "dynamodb": {"NewImage": image}}))
        .serves("c1@w1");
    let topic = topic.shows(r#""items":[{"price":12.50,"sizes":{"S":true},"note":null}]"#);
    topic
        .send(json!({"eventName": "REMOVE", "dynamodb": {"OldImage": image}}))
        .serves("");
}
