//! Bytes that are written out by Avro's specification. The suite has records from Confluent's serializers.

use super::*;

fn long(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::encode_varint(((value << 1) ^ (value >> 63)).cast_unsigned(), &mut bytes);
    bytes
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

fn read(schema: &str, bytes: &[u8]) -> Result<String, String> {
    Avro::new(schema, &[])?.read_bare(bytes)
}

#[test]
fn logical_types_are_exact_numbers_and_rfc_3339() {
    let forty_digits: num_bigint::BigInt = "-1234567890123456789012345678901234567890".parse().unwrap();
    let forms = [
        (
            "long",
            "timestamp-millis",
            long(1_772_359_200_120),
            r#""2026-03-01T10:00:00.12Z""#,
        ),
        (
            "long",
            "timestamp-nanos",
            long(-1),
            r#""1969-12-31T23:59:59.999999999Z""#,
        ),
        ("long", "timestamp-millis", long(i64::MAX), "9223372036854775807"),
        (
            "long",
            "local-timestamp-micros",
            long(1_772_359_200_000_001),
            r#""2026-03-01T10:00:00.000001""#,
        ),
        ("int", "date", long(20_513), r#""2026-03-01""#),
        ("int", "time-millis", long(36_000_500), r#""10:00:00.5""#),
        ("long", "unheard-of", long(7), "7"),
        ("bytes", "decimal", sized(&[0x04, 0xe2]), "12.50"),
        (
            "bytes",
            "decimal",
            sized(&forty_digits.to_signed_bytes_be()),
            "-12345678901234567890123456789012345678.90",
        ),
        (
            "bytes",
            "big-decimal",
            sized(&[sized(&[0x04, 0xe2]), long(3)].concat()),
            "1.250",
        ),
        ("string", "uuid", sized(b"not one"), r#""not one""#),
    ];
    for (plain, logical, bytes, json) in forms {
        let schema = format!(r#"{{"type":"{plain}","logicalType":"{logical}","precision":40,"scale":2}}"#);
        assert_eq!(read(&schema, &bytes).as_deref(), Ok(json), "{logical}");
    }
    let fixed = |size, logical| format!(r#"{{"type":"fixed","name":"F","size":{size},"logicalType":"{logical}"}}"#);
    assert_eq!(
        read(&fixed(16, "uuid"), &[0xab; 16]).unwrap(),
        r#""abababab-abab-abab-abab-abababababab""#
    );
    assert_eq!(read(&fixed(2, "decimal"), &[0xff, 0xfe]).unwrap(), "-2");
    let duration = read(&fixed(12, "duration"), &[1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0]);
    assert_eq!(duration.unwrap(), r#"{"months":1,"days":2,"milliseconds":3}"#);
}

#[test]
fn unions_are_unwrapped_and_each_branch_keeps_its_own_type() {
    let schema = r#"{"type":"array","items":["null","float","double","bytes",
        {"type":"long","logicalType":"timestamp-millis"},
        {"type":"enum","name":"a.E","symbols":["ON","OFF"]},
        {"type":"map","values":{"type":"a.E"}},
        {"type":"error","name":"R","fields":[{"name":"odd-name","type":{"type":{"type":"boolean"}},"default":7}]}]}"#;
    let elements = [
        long(0),
        [long(1), 0.1_f32.to_le_bytes().into()].concat(),
        [long(2), f64::NAN.to_le_bytes().into()].concat(),
        [long(3), sized(&[1])].concat(),
        [long(4), long(0)].concat(),
        [long(5), long(1)].concat(),
        [long(6), long(2), sized(b"z"), long(0), sized(b"\""), long(1), long(0)].concat(),
        [long(7), vec![1]].concat(),
    ];
    let bytes = [long(8), elements.concat(), long(0)].concat();
    let json = r#"[null,0.1,"NaN","AQ==","1970-01-01T00:00:00Z","OFF",{"z":"ON","\"":"OFF"},{"odd-name":true}]"#;
    assert_eq!(read(schema, &bytes).unwrap(), json);
    for length in 0..bytes.len() {
        assert!(read(schema, &bytes[..length]).is_err());
    }
    assert_eq!(
        read(schema, &[&bytes[..], &[0]].concat()).unwrap_err(),
        "1 bytes are left over"
    );
}

#[test]
fn a_single_object_is_read_only_with_its_own_fingerprint() {
    // The fingerprint of "int", from the specification's test vectors.
    let fingerprint = 8_247_732_601_305_521_295_u64.to_le_bytes();
    let bytes = [&SINGLE_OBJECT[..], &fingerprint, &long(7)].concat();
    assert_eq!(read(r#""int""#, &bytes).unwrap(), "7");
    assert!(read(r#""long""#, &bytes).unwrap_err().contains("another schema"));
}

#[test]
fn a_few_bytes_that_stand_for_very_much_or_very_deep_are_refused() {
    let nulls = r#"{"type":"array","items":"null"}"#;
    for count in [4_000_000, i64::MAX, i64::MIN] {
        assert!(read(nulls, &[long(count), long(0), long(0)].concat()).is_err());
    }
    assert!(read(r#""string""#, &long(1 << 50)).is_err());
    let list = r#"{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}"#;
    assert!(read(list, &[[2].repeat(60), vec![0]].concat()).is_ok());
    assert!(read(list, &[2].repeat(1 << 20)).is_err());
    assert!(
        Avro::new(
            r#"{"type":"record","name":"L","fields":[{"name":"next","type":"L"}]}"#,
            &[]
        )
        .is_err()
    );
}
