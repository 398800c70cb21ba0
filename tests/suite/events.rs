//! Events as producers really send them. Each goes through Kafka, `POST /events` and `check`.

use cart_replica::time::Time;
use serde_json::Value;

use crate::harness::{assert_mentions, cart, check, member, message, parse_time, seconds, with};
use crate::support::kafka::Message;
use crate::support::pod::Replica;

/// Fixed dates stay in the window.
const SETTINGS: &str = "cache.window = '90years'\nstore.retention = '90years'\n";
const TEN: &str = "2026-03-01T10:00:00Z";

/// The clean event with one member replaced or added, or with `None`, taken out. Its id is `ID`.
fn changed(name: &str, value: Option<&str>) -> String {
    let clean = [
        ("cart_id", r#""ID""#),
        ("version", "7"),
        ("updated_at", r#""2026-03-01T10:00:00Z""#),
        ("warehouse_id", r#""w1""#),
        ("total", "12.50"),
    ];
    let members = clean
        .into_iter()
        .filter(|member| member.0 != name)
        .chain(value.map(|value| (name, value)));
    format!(
        "{{{}}}",
        Vec::from_iter(members.map(|(name, value)| format!("\"{name}\":{value}"))).join(",")
    )
}

fn set(name: &str, value: &str) -> String {
    changed(name, Some(value))
}

struct Accepted {
    sent: String,
    served: String,
    warehouse: &'static str,
    time: &'static str,
}

impl From<String> for Accepted {
    fn from(sent: String) -> Self {
        Self {
            served: sent.clone(),
            sent,
            warehouse: "w1",
            time: TEN,
        }
    }
}

fn assert_accepted(settings: &str, rows: Vec<Accepted>) {
    let replica = Replica::with_kafka(1, &format!("{SETTINGS}{settings}"));
    let pod = replica.pod();
    for (
        row,
        Accepted {
            sent,
            served,
            warehouse,
            time,
        },
    ) in rows.into_iter().enumerate()
    {
        let (code, lines) = check(&replica, sent.as_bytes());
        assert_eq!((code, lines.len()), (0, 1), "{sent:.300}: {lines:?}");
        assert_eq!(
            [member(&lines[0], "kept"), member(&lines[0], "version")],
            [&served, "7"]
        );
        assert_eq!(
            parse_time(member(&lines[0], "updated_at").trim_matches('"')),
            parse_time(time),
            "{sent}"
        );

        let (published, posted) = (format!("k{row}"), format!("p{row}"));
        replica
            .topic()
            .publish([Message::new("any", sent.replace("ID", &published))]);
        pod.post(sent.replace("ID", &posted));
        let query = String::from_iter(form_urlencoded::byte_serialize(warehouse.as_bytes()));
        let group = pod.fresh(&format!("/get/by-warehouse?warehouse_id={query}")).text();
        assert_eq!(
            serde_json::from_str::<Value>(&member(&group, "warehouse_id")).unwrap(),
            warehouse
        );
        assert_mentions(
            &group,
            &[&served.replace("ID", &published), &served.replace("ID", &posted)],
        );
    }
    assert!(replica.dead_letters().is_empty());
}

#[test]
fn everyday_variations_are_read_like_the_clean_event() {
    let time = |value, time| Accepted {
        time,
        ..set("updated_at", value).into()
    };
    let warehouse = |value, warehouse| Accepted {
        warehouse,
        ..set("warehouse_id", value).into()
    };
    let clean = set("items", r#"[{"a":"b c"},2]"#);
    let dressed = |sent: String| Accepted {
        sent,
        ..clean.clone().into()
    };
    let pretty = clean
        .replace(r#"":"#, r#"" : "#)
        .replace(',', ",\n\t")
        .replace('{', "{\n")
        .replace('[', "[\n");
    let mut rows = vec![
        warehouse("42", "42"),
        warehouse("42.0", "42"),
        warehouse(r#""Склад №1 / a&b""#, "Склад №1 / a&b"),
        warehouse(r#""\u0421\u043a\u043b\u0430\u0434 \u21161 \/ a&b""#, "Склад №1 / a&b"),
        time(r#""2026-03-01 10:00:00+00""#, TEN),
        time(r#""2026-03-01T13:00:00+0300""#, TEN),
        time(r#""2026-03-01 05:00:00 -0500""#, TEN),
        time(r#""2026-03-01 10:00:00 UTC""#, TEN),
        time(r#""2026-03-01t10:00:00.123456789z""#, "2026-03-01T10:00:00.123456789Z"),
        time(r#""2026-03-01T13:00:00+03:00[Europe/Moscow]""#, TEN),
        time(r#""2026-03-01T13:00+03:00[Europe/Moscow]""#, TEN),
        time(r#""2026-03-01T10:00:00Z[UTC]""#, TEN),
        time("1772359200", TEN),
        time("1772359200.25", "2026-03-01T10:00:00.25Z"),
        time("1.7723592E9", TEN),
        time("1772359200000", TEN),
        time(r#""1772359200000000""#, TEN),
        time("1772359200000000001", "2026-03-01T10:00:00.000000001Z"),
        dressed(format!("\u{feff}{clean}\n")),
        dressed(pretty.replace('\n', "\r\n")),
        dressed(pretty),
    ];
    rows.extend([r#""7""#, "7.0", "0.7e1"].map(|version| set("version", version).into()));
    rows.extend(["false", r#""false""#, "null", "0", r#""0""#].map(|deleted| set("deleted", deleted).into()));
    assert_accepted("", rows);
}

#[test]
fn kept_values_are_served_exactly_as_sent() {
    let lines = format!("[{}]", vec![r#"{"sku":"85123A","price":2.550}"#; 1114].join(","));
    let deepest = format!("{}{}", "[".repeat(63), "]".repeat(63));
    let values = [
        "0.1000000000000000055511",
        "123456789012345678901234567890",
        "1e999",
        "-0",
        r#""a\u0000b""#,
        r#""\ud83d""#,
        r#"{"\ud83d":"\\"}"#,
        r#""🥧""#,
        r#""</script><b>""#,
        &lines,
        &deepest,
    ];
    assert_accepted("", values.map(|value| set("note", value).into()).into());
    assert_accepted(
        "events.keep = ['note', 'total']",
        values.map(|value| set("note", value).into()).into(),
    );
}

#[test]
fn keep_reaches_through_arrays_and_a_time_zone_supplies_the_offset() {
    let sent = r#"{"cart_id":"ID","phone":"1","version":7,"updated_at":"2026-03-01T13:00:00","warehouse_id":"w1","address":"secret","items":[{"sku":"a","price":1},{"price":2},null,[{"sku":{"x":1}}]]}"#;
    let served = r#"{"cart_id":"ID","version":7,"updated_at":"2026-03-01T13:00:00","warehouse_id":"w1","items":[{"sku":"a"},{},null,[{"sku":{"x":1}}]]}"#;
    let settings = "events = { keep = ['items.sku', 'address.city', 'absent'], timezone = 'Europe/Moscow' }";
    assert_accepted(
        settings,
        vec![Accepted {
            sent: sent.to_owned(),
            ..served.to_owned().into()
        }],
    );
}

fn assert_refused(settings: &str, rows: &[(Vec<u8>, &[&str])]) {
    let replica = Replica::with_kafka(1, &format!("holes.max_refused = '100%'\n{SETTINGS}{settings}"));
    replica
        .topic()
        .publish(rows.iter().map(|(event, _)| Message::new("any", event)));
    let pod = replica.pod();
    let mut letters = replica.dead_letters();
    letters.sort_by_key(|letter| letter["offset"].as_i64());
    assert_eq!(letters.len(), rows.len());
    for ((event, words), letter) in rows.iter().zip(letters) {
        let (code, lines) = check(&replica, event);
        assert_eq!(code, 1, "{lines:?}");
        let posted = pod.try_post(event.clone()).having(422).unwrap().json();
        for refusal in [&letter, &serde_json::from_str(&lines[0]).unwrap(), &posted["errors"][0]] {
            assert_mentions(refusal["cause"].as_str().unwrap(), words);
        }
    }
    assert_eq!(pod.fresh("/count/by-warehouse").text(), r#"{"groups":[]}"#);
}

#[test]
fn what_cannot_be_read_is_refused_with_the_field_and_the_reason() {
    let clean = set("total", "1");
    let ahead = Time::system() + seconds(3 * 3600 + 1800);
    let utf16 = Vec::from_iter(clean.encode_utf16().flat_map(u16::to_le_bytes));
    let mut rows: Vec<(Vec<u8>, &[&str])> = vec![
        (changed("cart_id", None).into(), &["`cart_id` is missing"]),
        (changed("version", None).into(), &["`version` is missing"]),
        (changed("updated_at", None).into(), &["`updated_at` is missing"]),
        (
            clean.replace("warehouse_id", "warehouseId").into(),
            &["warehouse_id", "warehouseId"],
        ),
        (
            clean.replace("warehouse_id", "Warehouse_ID").into(),
            &["warehouse_id", "Warehouse_ID"],
        ),
        (clean.replace("cart_id", "cartId").into(), &["cart_id", "cartId"]),
        (set("Deleted", "true").into(), &["`deleted`", "Deleted"]),
        (
            set("updated_at", r#""2026-03-01T10:00:00""#).into(),
            &["updated_at", "no offset", "events.timezone"],
        ),
        (
            set("updated_at", &format!("\"{ahead}\"")).into(),
            &["updated_at", "3h", "10 minutes"],
        ),
        (
            set("updated_at", &ahead.millis().to_string()).into(),
            &["updated_at", "3h", "10 minutes"],
        ),
        (set("cart_id", r#""""#).into(), &["cart_id", "empty", "1 to 512 bytes"]),
        (
            set("cart_id", &format!("\"{}\"", "x".repeat(600))).into(),
            &["cart_id", "600", "1 to 512 bytes"],
        ),
        (set("cart_id", r#""a\u0000""#).into(), &["cart_id", "NUL"]),
        (set("cart_id", r#""\ud83d""#).into(), &["cart_id", "surrogate"]),
        (
            set("deleted", r#""yes""#).into(),
            &["deleted", "true, false, 1, 0 or null"],
        ),
        (with(clean.clone(), r#""vers\u0069on":8"#).into(), &["version", "twice"]),
        (clean[..40].into(), &["cut-off", "column 40"]),
        (
            clean.replace(",\"total", ",,\"total").into(),
            &["not valid JSON", "column"],
        ),
        (r#""a string""#.into(), &["not a JSON object", "column 1"]),
        (
            clean
                .bytes()
                .map(|byte| if byte == b'I' { 0xe9 } else { byte })
                .collect(),
            &["not UTF-8", "byte 13"],
        ),
        ([&[0xff, 0xfe], &utf16[..]].concat(), &["not UTF-8", "UTF-16"]),
        (utf16, &["not UTF-8", "UTF-16"]),
        (b"\0\0\0\0\x2a\x04c1\x0e".into(), &["Avro or Protobuf"]),
        (set("total", r#""free""#).into(), &["total", "not a number"]),
        (set("total", "-1e18").into(), &["total", "10^18"]),
        (
            set("note", &format!("{}{}", "[".repeat(64), "]".repeat(64))).into(),
            &["64 levels"],
        ),
        (set("note", &"[".repeat(1 << 20)).into(), &["64 levels"]),
        (set("note", &format!("\"{}\"", "x".repeat(4 << 20))).into(), &["4 MiB"]),
    ];
    let mut add =
        |name, values: &[&str], words| rows.extend(values.iter().map(|value| (set(name, value).into(), words)));
    add(
        "version",
        &[
            "7.5",
            "-1",
            r#""seven""#,
            "18446744073709551616",
            "9223372036854775808",
            "null",
            "1e999",
        ],
        &["version", "whole number"],
    );
    add(
        "updated_at",
        &[
            r#""01/03/2026 10:00""#,
            "0",
            r#""infinity""#,
            "20260301",
            r#""2026-03-01""#,
            "null",
        ],
        &["updated_at", "not a time"],
    );
    add(
        "cart_id",
        &["{}", "4.5", "true", "null"],
        &["cart_id", "a string or an integer"],
    );
    assert_refused("events.sum = ['total']", &rows);
}

#[test]
fn what_the_settings_make_ambiguous_is_refused() {
    let active = |event: String| Vec::from(with(event, r#""status":"active""#));
    let rows: [(Vec<u8>, &[&str]); 4] = [
        (set("total", "1").into(), &["`status` is missing"]),
        (
            active(set("updated_at", r#""2025-10-26T02:30:00""#)),
            &["updated_at", "repeats or skips"],
        ),
        (active(set("userId", "1")), &["user_id", "userId"]),
        (active(set("zone", r#""north""#)), &["zone.id", "not an object"]),
    ];
    assert_refused(
        "events = { keep = ['user_id'], timezone = 'Europe/Berlin', filter.status = ['active'] }\nindexes = { zone = 'zone.id', warehouse = 'warehouse_id' }",
        &rows,
    );
}

#[test]
fn the_limits_themselves_are_accepted() {
    let replica = Replica::with_kafka(1, "");
    let (id, frame) = (
        "é".repeat(256),
        with(cart(&"é".repeat(256), i64::MAX, "w1"), r#""note":"""#),
    );
    let largest = frame.replace(
        r#""note":""#,
        &format!(r#""note":"{}"#, "x".repeat((4 << 20) - frame.len())),
    );
    replica.topic().publish([Message::new("any", &largest)]);
    let pod = replica.pod();
    pod.post(format!(
        "{largest}\r\n{}",
        crate::harness::cart_at("ahead", 0, "w1", Time::system() + seconds(590))
    ));
    assert_eq!(pod.carts_in("w1"), ["ahead@0".to_owned(), format!("{id}@{}", i64::MAX)]);
}

#[test]
fn kafka_s_own_framing_and_null_values_are_understood() {
    let replica = Replica::with_kafka(1, "");
    let framed = |body: &[u8]| [&[0, 0, 0, 0, 7], body].concat();
    let keys: [(&str, Vec<u8>); 8] = [
        ("plain", "plain".into()),
        ("quoted", r#""quoted""#.into()),
        ("object", r#"{"cart_id":"object"}"#.into()),
        ("42", "42".into()),
        ("43", r#"{"cart_id":43}"#.into()),
        ("wrapped", r#"{"schema":{"type":"string"},"payload":"wrapped"}"#.into()),
        (
            "struct",
            r#"{"schema":{"type":"struct"},"payload":{"cart_id":"struct"}}"#.into(),
        ),
        ("framed", framed(br#""framed""#)),
    ];
    let numeric = Message::new("44", cart("44", 1, "w1").replace(r#""44""#, "44"));
    replica.topic().publish(
        keys.iter()
            .map(|(id, _)| message(id, 1, "w1"))
            .chain([numeric, message("text", 1, "w1")]),
    );
    replica.topic().publish(
        keys.iter()
            .map(|(_, key)| Message::null(key))
            .chain([Message::null("44"), Message::new("text", "null")]),
    );
    replica.topic().publish([
        Message::new("c1", framed(cart("c1", 1, "w1").as_bytes())),
        Message::new("c1", framed(b"\x04c1\x0e\x80\x80")),
        Message::new("c1", ""),
        Message::default(),
        Message::null(r#"{"id":"c1"}"#),
    ]);
    assert_eq!(replica.pod().carts_in("w1"), ["c1@1"]);
    let causes: Vec<_> = replica
        .dead_letters()
        .iter()
        .map(|letter| letter["cause"].to_string())
        .collect();
    assert_eq!(causes.len(), 3);
    assert_mentions(&causes.join("\n"), &["Avro or Protobuf", "is empty", "has no key"]);
}

#[test]
fn couriers_by_zone_are_replicated_by_settings_alone() {
    let replica = Replica::with_kafka(
        2,
        r#"http.list_name = "couriers"
           indexes = { zone = "position.zone.id", vehicle = "vehicle" }
           [events]
           id = "courier.id"
           version = "seen.at"
           updated_at = "seen.at"
           deleted = "left"
           keep = ["courier.name"]
           sum = ["load.kg"]
           filter = { shift.on = [true] }"#,
    );
    let second = Time::system().millis() / 1000;
    let courier = |id: u8, nanos: u8, zone: &str, on: bool| {
        let kept = format!(
            r#""seen":{{"at":{second}.00000000{nanos}}},"position":{{"zone":{{"id":"{zone}"}}}},"vehicle":"bike","load":{{"kg":1.5}}"#
        );
        let sent = format!(r#"{{"courier":{{"id":{id},"name":"N","phone":"1"}},{kept},"shift":{{"on":{on}}}}}"#);
        (
            Message::new(id.to_string(), sent),
            format!(r#"{{"courier":{{"id":{id},"name":"N"}},{kept}}}"#),
        )
    };
    let events = [
        courier(1, 2, "north", true),
        courier(1, 1, "south", true),
        courier(2, 1, "north", true),
        courier(2, 2, "north", false),
    ];
    replica
        .topic()
        .publish(events.iter().map(|(message, _)| message.clone()));
    let pod = replica.pod();
    assert_eq!(
        pod.fresh("/get/by-zone?position_zone_id=north").text(),
        format!(
            r#"{{"position_zone_id":"north","count":1,"couriers":[{}]}}"#,
            events[0].1
        )
    );
    assert_eq!(pod.get("/get/by-id?courier_id=1").text(), events[0].1);
    assert_eq!(
        pod.get("/count/by-vehicle").text(),
        r#"{"groups":[{"vehicle":"bike","count":1,"sum":{"load.kg":1.5}}]}"#
    );
    assert_eq!(pod.get("/get/by-warehouse?warehouse_id=w1").status, 404);
}
