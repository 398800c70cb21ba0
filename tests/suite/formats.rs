//! Avro and Protobuf, as Confluent's serializers write them through a real registry, or with a schema file.

use cart_replica::time::Time;
use serde_json::{Value, json};

use crate::harness::serializers::serialize;
use crate::harness::{assert_mentions, message};
use crate::support::kafka::Message;
use crate::support::pod::{Client, Replica};
use crate::support::registry::{register, shared_registry};
use crate::support::unique_name;

/// Fixed dates stay in the window.
const FOREVER: &str = "cache.window = '90years'\nstore.retention = '90years'\n";
const MILLIS: i64 = 1_772_359_200_000;

const LINE: &str = r#"{"type":"record","name":"Line","namespace":"shop","fields":[{"name":"sku","type":"string"},
    {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}"#;
const PROTO: &str = r#"syntax = "proto3"; package shop;
    import "google/protobuf/timestamp.proto"; import "shop/line.proto";
    message Other { string nothing = 1; }
    message Events {
        message Viewed { string cart_id = 1; }
        message Cart {
            enum Status { ACTIVE = 0; PAID = 1; }
            string cart_id = 1; int64 version = 2; google.protobuf.Timestamp updated_at = 3; string warehouse_id = 4;
            Status status = 5; repeated Line items = 6; optional string note = 7;
        }
    }"#;
const PROTO_LINE: &str = r#"syntax = "proto3"; package shop; import "google/type/decimal.proto";
    message Line { string sku = 1; google.type.Decimal price = 2; }"#;

fn avro_cart(more_fields: Value) -> String {
    let mut fields = json!([
        {"name": "cart_id", "type": "string"},
        {"name": "version", "type": "long"},
        {"name": "updated_at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "warehouse_id", "type": ["null", "string"]},
    ]);
    fields
        .as_array_mut()
        .unwrap()
        .extend(more_fields.as_array().unwrap().clone());
    json!({"type": "record", "name": "Cart", "namespace": "shop", "fields": fields}).to_string()
}

fn with_registry(settings: &str) -> Replica {
    Replica::with_kafka(
        1,
        &format!("{FOREVER}registry.url = '{}'\n{settings}", shared_registry()),
    )
}

fn served(pod: &Client, id: &str) -> String {
    pod.fresh(&format!("/get/by-id?cart_id={id}")).text()
}

#[test]
fn avro_is_read_with_the_version_that_wrote_it_and_its_key_names_the_cart_to_remove() {
    let first = avro_cart(json!([]));
    let second = avro_cart(json!([
        {"name": "status", "type": {"type": "enum", "name": "Status", "symbols": ["ACTIVE", "PAID"]}, "default": "ACTIVE"},
        {"name": "items", "type": {"type": "array", "items": "shop.Line"}, "default": []},
        {"name": "photo", "type": ["null", "bytes"], "default": null},
    ]));
    let old = |id| json!({"format": "avro", "schema": first, "data": {"cart_id": id, "version": 1, "updated_at": MILLIS, "warehouse_id": "w1"}});
    let new = json!({"cart_id": "new", "version": 9_007_199_254_740_993_i64, "updated_at": MILLIS + 1, "warehouse_id": "w1", "status": "PAID",
        "items": [{"sku": "Молоко", "price": {"$decimal": "12.50"}}], "photo": {"$bytes": "/wA="}});
    let key = |doc: &str| {
        let schema = json!({"type": "record", "name": doc, "fields": [{"name": "cart_id", "type": "string"}]});
        json!({"format": "avro", "side": "key", "schema": schema.to_string(), "data": {"cart_id": "gone"}})
    };
    let plain = json!({"cart_id": "json", "version": 1, "updated_at": MILLIS, "warehouse_id": "w1"});
    let [old, gone, new, key, later_key, as_json] = serialize(
        shared_registry(),
        [
            old("old"),
            old("gone"),
            json!({"format": "avro", "schema": second, "references": {"shop.Line": LINE}, "data": new}),
            key("Key"),
            key("LaterKey"),
            json!({"format": "json", "schema": r#"{"$schema":"http://json-schema.org/draft-07/schema#","title":"Cart","type":"object"}"#, "data": plain}),
        ],
    );
    let replica = with_registry("events.transform = '. + {key: $key}'");
    replica.topic().publish([
        old.under("old"),
        key.with(Some(&gone)),
        new.under("new"),
        as_json.under("json"),
        message("bare", 1, "w1"),
    ]);
    let pod = replica.pod();
    assert_eq!(
        served(&pod, "old"),
        r#"{"cart_id":"old","version":1,"updated_at":"2026-03-01T10:00:00Z","warehouse_id":"w1","key":"old"}"#
    );
    assert_eq!(
        served(&pod, "new"),
        r#"{"cart_id":"new","version":9007199254740993,"updated_at":"2026-03-01T10:00:00.001Z","warehouse_id":"w1","status":"PAID","items":[{"sku":"Молоко","price":12.50}],"photo":"/wA=","key":"new"}"#
    );
    assert_mentions(&served(&pod, "gone"), &[r#""key":{"cart_id":"gone"}"#]);

    assert_ne!(key.bytes, later_key.bytes);
    replica.topic().publish([later_key.with(None)]);
    assert_eq!(
        pod.carts_in("w1"),
        ["bare@1", "json@1", "new@9007199254740993", "old@1"]
    );
    assert_eq!(replica.dead_letters(), [(); 0].map(|()| Value::Null));
}

fn protobuf_job(data: Value) -> Value {
    json!({"format": "protobuf", "schema": PROTO, "references": {"shop/line.proto": PROTO_LINE}, "message": "shop.Events.Cart", "data": data})
}

const PROTOBUF_SERVED: &str = r#"{"cart_id":"c1","version":0,"updated_at":"2026-03-01T10:00:00.5Z","warehouse_id":"w1","status":"ACTIVE","items":[{"sku":"a","price":12.50}]}"#;

fn protobuf_cart() -> Value {
    json!({"cart_id": "c1", "updated_at": "2026-03-01T10:00:00.500Z", "warehouse_id": "w1", "items": [{"sku": "a", "price": {"value": "12.50"}}]})
}

#[test]
fn a_nested_protobuf_message_with_references_is_read_with_its_defaults() {
    let paid = json!({"cart_id": "c1", "version": "1", "status": "PAID"});
    let [cart, paid] = serialize(shared_registry(), [protobuf_job(protobuf_cart()), protobuf_job(paid)]);
    let replica = with_registry("events.filter.status = ['ACTIVE']");
    replica.topic().publish([cart.under("c1")]);
    let pod = replica.pod();
    assert_eq!(served(&pod, "c1"), PROTOBUF_SERVED);
    replica.topic().publish([paid.under("c1")]);
    assert!(pod.carts_in("w1").is_empty() && replica.dead_letters().is_empty());

    // Confluent's own registry gives every schema as text.
    let text = r#"syntax = "proto3"; message Cart { string cart_id = 1; int64 version = 2; int64 updated_at = 3; string warehouse_id = 4; string status = 5; }"#;
    let prefix = register(&unique_name(), "PROTOBUF", text);
    let fields = b"\0\x0a\x02c2\x18\xa0\x9c\x90\xcd\x06\x22\x02w1\x2a\x06ACTIVE";
    replica
        .topic()
        .publish([Message::new("c2", [&prefix, &fields[..]].concat())]);
    assert_eq!(pod.carts_in("w1"), ["c2@0"]);
}

#[test]
fn a_topic_with_no_registry_is_read_with_a_schema_file() {
    let schema = avro_cart(json!([]));
    let data = json!({"cart_id": "c1", "version": 1, "updated_at": MILLIS, "warehouse_id": "w1"});
    let [avro, protobuf] = serialize(
        shared_registry(),
        [
            json!({"format": "avro", "schema": schema, "data": data}),
            protobuf_job(protobuf_cart()),
        ],
    );
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::create_dir(path("shop")).unwrap();
    for (name, text) in [
        ("cart.avsc", &*format!("\u{feff}{schema}")),
        ("shop/cart.proto", PROTO),
        ("shop/line.proto", PROTO_LINE),
    ] {
        std::fs::write(path(name), text).unwrap();
    }
    let mut protoc = std::process::Command::new(format!("{}/target/venv/bin/python", crate::support::ROOT));
    let script = "import grpc_tools, os, sys; from grpc_tools import protoc; here = grpc_tools.__path__[0]; \
        sys.exit(protoc.main(['protoc', '-I.', f'-I{here}/_proto', f'-I{os.path.dirname(here)}', '-oset.pb', 'shop/cart.proto', 'shop/line.proto']))";
    crate::support::pod::Finished::of(protoc.args(["-c", script]).current_dir(&folder), b"").success();

    let avro_served = r#"{"cart_id":"c1","version":1,"updated_at":"2026-03-01T10:00:00Z","warehouse_id":"w1"}"#;
    let message = "events.message = 'shop.Events.Cart'";
    // The id takes five bytes, and this message's indexes take three.
    for (file, message, framed, prefix, expected) in [
        ("cart.avsc", "", &avro, 5, avro_served),
        ("shop/cart.proto", message, &protobuf, 8, PROTOBUF_SERVED),
        ("set.pb", message, &protobuf, 8, PROTOBUF_SERVED),
    ] {
        let replica = Replica::with_kafka(1, &format!("{FOREVER}events.schema = '{}'\n{message}", path(file)));
        replica
            .topic()
            .publish([Message::new("c1", &framed.bytes[prefix..]), framed.under("c1")]);
        let pod = replica.pod();
        assert_eq!(served(&pod, "c1"), expected);
        assert_mentions(
            &replica.dead_letters()[0]["cause"].to_string(),
            &["events.schema", "registry.url"],
        );
        pod.post(crate::harness::cart_at("posted", 1, "w1", Time::system()));
    }

    let unnamed = Replica::without_kafka(&format!("events.schema = '{}'", path("shop/cart.proto"))).run(&["check"]);
    assert_eq!(unnamed.code, 2);
    assert_mentions(&unnamed.stderr, &["events.message", "shop.Other, shop.Events"]);
}

/// A column's name, its type in Connect's JSON schema, and its type in Avro.
fn columns() -> Vec<(&'static str, Value, Value)> {
    let named = |kind: &str, name: &str| json!({"type": kind, "connect.version": 1, "connect.name": name});
    let connect = "org.apache.kafka.connect.data";
    let variable = json!([{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]);
    vec![
        ("cart_id", json!({}), json!({"type": "string", "connect.default": ""})),
        ("version", json!({}), json!("long")),
        (
            "updated_at",
            json!({"name": "io.debezium.time.MicroTimestamp"}),
            named("long", "io.debezium.time.MicroTimestamp"),
        ),
        (
            "created_at",
            json!({"name": format!("{connect}.Timestamp")}),
            json!({"type": "long", "logicalType": "timestamp-millis", "connect.name": format!("{connect}.Timestamp")}),
        ),
        ("warehouse_id", json!({}), json!(["null", "string"])),
        (
            "total",
            json!({"name": format!("{connect}.Decimal"), "parameters": {"scale": "2"}}),
            json!(["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2, "connect.name": format!("{connect}.Decimal")}]),
        ),
        (
            "weight",
            json!({"name": "io.debezium.data.VariableScaleDecimal"}),
            json!(["null", {"type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data", "fields": variable}]),
        ),
        (
            "items",
            json!({"name": "io.debezium.data.Json"}),
            json!(["null", named("string", "io.debezium.data.Json")]),
        ),
        ("note", json!({}), json!(["null", "string"])),
    ]
}

#[test]
fn debezium_in_avro_or_protobuf_gives_what_debezium_in_json_gives() {
    let row = |id: &str, total: Value, weight: Value| {
        json!({"cart_id": id, "version": 3, "updated_at": (MILLIS + 3 * 3_600_000) * 1000, "created_at": MILLIS, "warehouse_id": "w1",
            "total": total, "weight": {"scale": 3, "value": weight}, "items": r#"[{"sku": "a", "price": 1.50}]"#, "note": null})
    };
    let change = |op: &str, before: Value, after: Value| json!({"before": before, "after": after, "source": {"table": "carts"}, "op": op});

    let connect_fields = columns().into_iter().map(|(name, mut kind, _)| {
        kind["field"] = name.into();
        kind
    });
    let connect_schema = json!({"fields": [{"field": "after", "fields": Vec::from_iter(connect_fields)}]});
    let in_json = json!({"schema": connect_schema, "payload": change("c", Value::Null, row("json", "BOI=".into(), "fQ==".into()))});

    let avro_fields = columns()
        .into_iter()
        .map(|(name, _, kind)| json!({"name": name, "type": kind}));
    let schema = json!({"type": "record", "name": "Envelope", "namespace": "shop.public.carts", "fields": [
        {"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": Vec::from_iter(avro_fields)}]},
        {"name": "after", "type": ["null", "Value"]},
        {"name": "source", "type": {"type": "record", "name": "Source", "namespace": "io.debezium.connector.postgresql", "fields": [{"name": "table", "type": "string"}]}},
        {"name": "op", "type": "string"},
    ]});
    let avro_row = row("avro", json!({"$decimal": "12.50"}), json!({"$bytes": "fQ=="}));
    let avro_job = |data| json!({"format": "avro", "schema": schema.to_string(), "data": data});

    let proto = r#"syntax = "proto3"; import "google/protobuf/wrappers.proto";
        message Envelope {
            Value before = 1; Value after = 2; Source source = 3; string op = 4;
            message Source { string table = 1; }
            message Variable { int32 scale = 1; bytes value = 2; }
            message Value { string cart_id = 1; int64 version = 2; string updated_at = 3; string warehouse_id = 4;
                            Variable weight = 5; google.protobuf.StringValue note = 6; }
        }"#;
    let proto_row = json!({"cart_id": "protobuf", "version": 3, "updated_at": "2026-03-01T10:00:00Z", "warehouse_id": "w1", "weight": {"scale": 3, "value": "fQ=="}});
    let proto_job = |data| json!({"format": "protobuf", "schema": proto, "message": "Envelope", "data": data});

    let [avro, avro_delete, protobuf, protobuf_delete] = serialize(
        shared_registry(),
        [
            avro_job(change("c", Value::Null, avro_row.clone())),
            avro_job(change("d", avro_row, Value::Null)),
            proto_job(change("c", Value::Null, proto_row.clone())),
            proto_job(change("d", proto_row, Value::Null)),
        ],
    );
    let replica =
        with_registry("events = { format = 'debezium', timezone = 'Europe/Moscow', sum = ['total', 'weight'] }");
    replica.topic().publish([
        Message::new("json", in_json.to_string()),
        avro.under("avro"),
        protobuf.under("protobuf"),
    ]);
    let pod = replica.pod();
    let expected = r#"{"cart_id":"json","version":3,"updated_at":"2026-03-01T13:00:00","created_at":1772359200000,"warehouse_id":"w1","total":12.50,"weight":0.125,"items":[{"sku":"a","price":1.50}],"note":null}"#;
    assert_eq!(served(&pod, "json"), expected);
    assert_eq!(served(&pod, "avro"), expected.replacen("json", "avro", 1));
    assert_mentions(&served(&pod, "protobuf"), &[r#""weight":0.125,"note":null}"#]);
    replica
        .topic()
        .publish([avro_delete.under("avro"), protobuf_delete.under("protobuf")]);
    assert_eq!(pod.carts_in("w1"), ["json@3"]);
    assert_eq!(replica.dead_letters(), [(); 0].map(|()| Value::Null));
}

#[test]
fn a_transform_s_error_is_a_dead_letter_and_what_it_quotes_stays_out_of_the_log() {
    let replica = Replica::with_kafka(1, "events.transform = '. + 1'");
    replica.topic().publish([Message::new("c1", r#"{"phone":"555-0100"}"#)]);
    let pod = replica.pod();
    assert_mentions(
        &replica.dead_letters()[0]["cause"].to_string(),
        &["transform", "555-0100"],
    );
    crate::support::until("it is logged", || pod.process.output().contains("the transform failed"));
    assert!(!(pod.process.output() + &pod.get("/status.json").text()).contains("555-0100"));
}

#[test]
fn small_records_that_give_large_carts_are_decoded_a_few_at_a_time() {
    let replica = Replica::with_kafka(1, r#"events.transform = '.note = "x" * 1000000'"#);
    replica
        .topic()
        .publish((0..40).map(|id| message(&format!("c{id}"), 1, "w1")));
    let pod = replica.pod();
    assert_eq!(pod.fresh("/count/by-warehouse?warehouse_id=w1").json()["count"], 40);
    assert!(pod.metric(r#"tasks_total{result="split"}"#) >= 1.0);
}
