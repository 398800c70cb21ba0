//! Bytes that are written out by Protobuf's specification. The suite has records from Confluent's serializers.

use super::*;
use crate::event::SchemaId;

fn varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(value, &mut bytes);
    bytes
}

fn number(field: u64, value: i64) -> Vec<u8> {
    [varint(field << 3), varint(value.cast_unsigned())].concat()
}

fn sized(field: u64, bytes: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(bytes.len() as u64), bytes].concat()
}

fn schema(text: &str) -> Protobuf {
    Protobuf::of_file(ProtoFile::Text(format!(r#"syntax = "proto3"; {text}"#)), |_| None).unwrap()
}

#[test]
fn a_field_without_presence_has_its_default_and_one_with_presence_is_there_only_if_set() {
    let cart = schema(
        "enum Status { ACTIVE = 0; PAID = 1; }
         message Cart {
             string cartId = 1; uint64 version = 2; Status status = 3; repeated Status past = 4;
             optional int32 tip = 5; Cart parent = 6; oneof how { bool walk = 7; bytes van = 8; }
             map<sint32, Status> by_slot = 9;
         }",
    );
    let defaults = r#"{"cartId":"","version":0,"status":"ACTIVE","past":[],"by_slot":{}}"#;
    assert_eq!(cart.read_bare(&[]).unwrap(), defaults);
    let fields = [
        number(2, -1),
        sized(4, &[1, 9]),
        number(5, 0),
        sized(8, &[1]),
        sized(9, &[number(1, 20), number(2, 1)].concat()),
        sized(9, &number(1, 3)),
        number(99, 1),
    ];
    let json = concat!(
        r#"{"cartId":"","version":18446744073709551615,"status":"ACTIVE","past":["PAID",9],"#,
        r#""tip":0,"van":"AQ==","by_slot":{"-2":"ACTIVE","10":"PAID"}}"#
    );
    assert_eq!(cart.read_bare(&fields.concat()).unwrap(), json);
}

#[test]
fn well_known_messages_are_plain_values() {
    let text = |text: &str| sized(1, text.as_bytes());
    let member = |name, value: &[u8]| sized(1, &[text(name), sized(2, value)].concat());
    let forms = [
        (
            "google/protobuf/timestamp",
            "google.protobuf.Timestamp",
            [number(1, 1_772_359_200), number(2, 5)].concat(),
            r#""2026-03-01T10:00:00.000000005Z""#,
        ),
        (
            "google/protobuf/timestamp",
            "google.protobuf.Timestamp",
            number(1, i64::MAX),
            r#"{"seconds":9223372036854775807,"nanos":0}"#,
        ),
        (
            "google/protobuf/duration",
            "google.protobuf.Duration",
            [number(1, -10), number(2, -500_000_000)].concat(),
            r#""-10.5s""#,
        ),
        (
            "google/protobuf/duration",
            "google.protobuf.Duration",
            number(1, 10),
            r#""10s""#,
        ),
        (
            "google/protobuf/wrappers",
            "google.protobuf.Int64Value",
            Vec::new(),
            "0",
        ),
        (
            "google/protobuf/struct",
            "google.protobuf.Struct",
            [
                member("b", &number(1, 0)),
                member("a", &sized(6, &sized(1, &number(4, 1)))),
            ]
            .concat(),
            r#"{"a":[true],"b":null}"#,
        ),
        (
            "confluent/types/decimal",
            "confluent.type.Decimal",
            [sized(1, &[0x04, 0xe2]), number(3, 2)].concat(),
            "12.50",
        ),
        ("google/type/decimal", "google.type.Decimal", text("12.50"), "12.50"),
    ];
    for (file, name, bytes, json) in &forms {
        let holder = schema(&format!(r#"import "{file}.proto"; message M {{ {name} m = 1; }}"#));
        assert_eq!(
            holder.read_bare(&sized(1, bytes)).unwrap(),
            format!(r#"{{"m":{json}}}"#)
        );
    }
}

#[test]
fn every_file_that_a_serializer_leaves_out_compiles() {
    let google = "date datetime dayofweek decimal interval latlng money month phone_number postal_address timeofday";
    let google = google.split(' ').map(|name| format!("google/type/{name}"));
    let all = google.chain(["confluent/meta", "confluent/type/variant"].map(String::from));
    let imports: String = all.map(|file| format!(r#"import "{file}.proto";"#)).collect();
    let message =
        r#"message M { google.type.Month m = 1 [(confluent.field_meta) = { params: [{ key: "a" value: "b" }] }]; }"#;
    assert_eq!(
        schema(&(imports + message)).read_bare(&number(1, 12)).unwrap(),
        r#"{"m":"DECEMBER"}"#
    );
}

#[test]
fn indexes_name_a_nested_message_whether_or_not_maps_are_counted() {
    let file = schema("message A { bool a = 1; } message B { map<string, bool> m = 1; message C { bool c = 1; } }");
    let read = |rest_of_header, body| {
        let id = SchemaId::Number(1);
        file.read_framed(&Framed {
            id,
            rest_of_header,
            body,
        })
    };
    assert_eq!(read(None, &[0, 8, 1]).unwrap(), r#"{"a":true}"#);
    assert_eq!(read(None, &[4, 2, 0, 8, 1]).unwrap(), r#"{"c":true}"#);
    assert_eq!(read(Some(&[4, 2, 2]), &[8, 1]).unwrap(), r#"{"c":true}"#);
    for indexes in [&[][..], &[2, 4], &[1], &[4, 2], &[0xfe, 0xff, 0xff, 0xff, 0x0f, 0]] {
        assert!(read(None, indexes).unwrap_err().contains("no message"), "{indexes:?}");
    }
}

#[test]
fn a_record_of_very_many_or_very_deep_values_is_refused_and_a_long_string_is_not() {
    let tree = schema("message T { repeated T children = 1; repeated bool flags = 2; string note = 3; }");
    let many = [sized(1, &[]).repeat(2 << 20), sized(1, &sized(2, &vec![1; 4 << 20]))];
    for bytes in many {
        assert!(tree.read_bare(&bytes).unwrap_err().contains("500000 values"));
    }
    assert!(
        tree.read_bare(&sized(1, &[]).repeat(200_000))
            .unwrap_err()
            .contains("4 MiB")
    );
    let deep = (0..5000).fold(Vec::new(), |inner, _| sized(1, &inner));
    assert!(tree.read_bare(&deep).unwrap_err().contains("recursion"));
    assert!(tree.read_bare(&varint(9 << 3 | 3).repeat(400_000)).is_err());
    assert!(tree.read_bare(&sized(3, &vec![b'x'; 3 << 20])).is_ok());
}
