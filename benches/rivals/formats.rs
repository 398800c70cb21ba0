//! The same backlog in each form that a topic can have it.

use prost::encoding::encode_varint;
use serde_json::Value;

use crate::figures::Figures;
use crate::pods::start;
use crate::shop::Shop;
use crate::stage::Stage;
use crate::support::kafka::Message;
use crate::support::pod::{Client, Replica};
use crate::support::registry::{register, shared_registry};
use crate::workload::{Cart, SETTINGS};

const AVRO: &str = r#"{"type":"record","name":"Cart","fields":[
    {"name":"cart_id","type":"string"}, {"name":"version","type":"long"},
    {"name":"updated_at","type":{"type":"long","logicalType":"timestamp-millis"}},
    {"name":"warehouse_id","type":"string"}, {"name":"user_id","type":"string"}, {"name":"status","type":"string"},
    {"name":"item_count","type":"int"},
    {"name":"total","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
    {"name":"delivery","type":{"type":"record","name":"Delivery","fields":[
        {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
        {"name":"eta_minutes","type":"int"}]}},
    {"name":"items","type":{"type":"array","items":{"type":"record","name":"Item","fields":[
        {"name":"product_id","type":"string"}, {"name":"title","type":"string"}, {"name":"quantity","type":"int"},
        {"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}}]}}},
    {"name":"address","type":{"type":"record","name":"Address","fields":[
        {"name":"street","type":"string"}, {"name":"flat","type":"string"}]}},
    {"name":"app","type":{"type":"record","name":"App","fields":[
        {"name":"platform","type":"string"}, {"name":"build","type":"int"}]}}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3"; import "google/protobuf/timestamp.proto";
    message Cart {
        string cart_id = 1; int64 version = 2; google.protobuf.Timestamp updated_at = 3; string warehouse_id = 4;
        string user_id = 5; string status = 6; int32 item_count = 7; double total = 8; Delivery delivery = 9;
        repeated Item items = 10; Address address = 11; App app = 12;
    }
    message Delivery { double price = 1; int32 eta_minutes = 2; }
    message Item { string product_id = 1; string title = 2; int32 quantity = 3; double price = 4; }
    message Address { string street = 1; string flat = 2; }
    message App { string platform = 1; int32 build = 2; }"#;
const TRANSFORM: &str = "events.transform = '. + {cart_id: $key}'";

pub const PLAIN: &str = "Backlog in plain JSON";
pub const IN_AVRO: &str = "Backlog in Avro";
pub const IN_PROTOBUF: &str = "Backlog in Protobuf";
pub const TRANSFORMED: &str = "Backlog through a transform";

fn is_money(name: &str) -> bool {
    name == "total" || name == "price"
}

fn millis(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn avro_long(value: i64, out: &mut Vec<u8>) {
    encode_varint(((value << 1) ^ (value >> 63)).cast_unsigned(), out);
}

fn avro_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    avro_long(bytes.len() as i64, out);
    out.extend(bytes);
}

/// An event's members stand in the order of the schema's fields.
fn avro(name: &str, value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(name, value)| avro(name, value, out)),
        Value::Array(elements) => {
            avro_long(elements.len() as i64, out);
            elements.iter().for_each(|element| avro(name, element, out));
            avro_long(0, out);
        }
        Value::String(time) if name == "updated_at" => avro_long(millis(time), out),
        Value::String(text) => avro_bytes(text.as_bytes(), out),
        money if is_money(name) => avro_bytes(&((money.as_f64().unwrap() * 100.0).round() as i32).to_be_bytes(), out),
        integer => avro_long(integer.as_i64().unwrap(), out),
    }
}

fn protobuf_message(object: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, (name, value)) in (1..).zip(object.as_object().unwrap()) {
        protobuf_field(number, name, value, &mut out);
    }
    out
}

fn protobuf_field(number: u32, name: &str, value: &Value, out: &mut Vec<u8>) {
    use prost::encoding::{bytes, double, int64, string};
    match value {
        Value::Object(_) => bytes::encode(number, &protobuf_message(value), out),
        Value::Array(elements) => elements
            .iter()
            .for_each(|element| protobuf_field(number, name, element, out)),
        Value::String(time) if name == "updated_at" => {
            let parts = serde_json::json!({"seconds": millis(time) / 1000, "nanos": millis(time) % 1000 * 1_000_000});
            protobuf_field(number, name, &parts, out);
        }
        Value::String(text) => string::encode(number, text, out),
        money if is_money(name) => double::encode(number, &money.as_f64().unwrap(), out),
        integer => int64::encode(number, &integer.as_i64().unwrap(), out),
    }
}

/// Each format spells times and money in its own way.
fn normalize(name: &str, value: &mut Value) {
    match value {
        Value::Object(members) => members.iter_mut().for_each(|(name, value)| normalize(name, value)),
        Value::Array(elements) => elements.iter_mut().for_each(|element| normalize(name, element)),
        Value::String(time) if name == "updated_at" => *value = millis(time).into(),
        Value::Number(number) => *value = number.as_f64().into(),
        _ => {}
    }
}

fn check(shop: &Shop, pod: &Client) {
    for warehouse in 0..shop.workload.warehouses.len() {
        let name = &shop.workload.warehouses[warehouse].0;
        let mut answer = pod.get(&format!("/get/by-warehouse?warehouse_id={name}")).json();
        let mut expected: Value = serde_json::from_str(&shop.workload.answer(warehouse)).unwrap();
        normalize("", &mut answer);
        normalize("", &mut expected);
        assert!(answer == expected, "a wrong answer: {:.600}", answer.to_string());
    }
}

pub fn measure(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("One pod takes the backlog in each format");
    let event = |cart: &Cart| serde_json::from_str::<Value>(&cart.json().1).unwrap();
    let avro_prefix = register("bench-avro", "AVRO", AVRO);
    let in_avro = stage.topic_of(&shop.workload, |cart| {
        let mut value = avro_prefix.clone();
        avro("", &event(cart), &mut value);
        Message::new(&cart.id, value)
    });
    let protobuf_prefix = [register("bench-protobuf", "PROTOBUF", PROTOBUF), vec![0]].concat();
    let in_protobuf = stage.topic_of(&shop.workload, |cart| {
        Message::new(
            &cart.id,
            [&protobuf_prefix[..], &protobuf_message(&event(cart))].concat(),
        )
    });
    let by_user = stage.topic_of(&shop.workload, |cart| {
        Message::new(format!("u{:.8}", cart.id), cart.json().1)
    });

    let registry = format!("registry.url = '{}'", shared_registry());
    let forms = [
        (PLAIN, &shop.topic, ""),
        (IN_AVRO, &in_avro, &registry),
        (IN_PROTOBUF, &in_protobuf, &registry),
        (TRANSFORMED, &shop.topic, TRANSFORM),
        ("Backlog under keys that name no cart", &by_user, ""),
    ];
    for _ in 0..stage.plan.runs {
        for (name, topic, settings) in forms {
            stage.database.settle();
            let replica = Replica::on(
                &stage.database.url(),
                Some(topic.clone()),
                &format!("{SETTINGS}\n{settings}"),
            );
            let (pods, seconds) = start(&replica, 1);
            figures.add(name, "s", seconds);
            check(shop, &pods[0]);
        }
    }
}
