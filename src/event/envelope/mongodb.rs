//! JSON that comes inside a string, as from an outbox or from MongoDB, whose extended JSON becomes plain.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;

use crate::event::codec::uuid;
use crate::event::json::{List, Object, Raw};
use crate::event::refusal::Refusal;

/// The object or the array that a string holds. `None` for any other value.
pub(super) fn document_in(value: Raw) -> Option<Result<String, Refusal>> {
    let text = value.scalar().filter(|_| value.is_string())?;
    if !text.trim_ascii_start().starts_with(['{', '[']) {
        return None;
    }
    let plain = |document: Raw| {
        let mut out = String::with_capacity(text.len());
        write(document, &mut out);
        out
    };
    Some(Raw::parse(&text).map(plain))
}

fn write(value: Raw, out: &mut String) {
    if !value.0.contains("\"$") {
        value.write(out);
    } else if let Some(object) = value.object() {
        match plain_value(&object) {
            Some(plain) => out.push_str(&plain),
            None => write_members(&object, out),
        }
    } else if let Some(array) = value.array() {
        let mut elements = List::open(out, '[');
        array.for_each(|element| write(element, elements.element()));
        elements.close(']');
    } else {
        value.write(out);
    }
}

fn write_members(object: &Object, out: &mut String) {
    let mut members = List::open(out, '{');
    for member in &object.0 {
        write(member.value, members.member(member.label));
    }
    members.close('}');
}

/// What an object such as `{"$numberLong":"3"}` stands for.
fn plain_value(object: &Object) -> Option<String> {
    if let Some(binary) = object.get("$binary") {
        return match binary.object() {
            Some(parts) => plain_binary(parts.get("base64")?, parts.get("subType")?),
            None => plain_binary(binary, object.get("$type")?),
        };
    }
    let [member] = &object.0[..] else { return None };
    let value = member.value;
    match &*member.name {
        "$oid" | "$uuid" if value.is_string() => Some(value.0.to_owned()),
        "$date" if value.is_string() => Some(value.0.to_owned()),
        "$date" => {
            let millis = value.object().map_or(Some(value), |long| long.get("$numberLong"))?;
            let time = Timestamp::from_millisecond(millis.scalar()?.parse().ok()?).ok()?;
            Some(format!(r#""{time}""#))
        }
        "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal" => {
            let text = value.scalar()?;
            let is_number = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
            // What JSON has no number for, such as NaN, stays a string.
            let number = Raw::parse(&text).ok().filter(|_| is_number);
            Some(number.unwrap_or(value).0.to_owned())
        }
        _ => None,
    }
}

fn plain_binary(base64: Raw, subtype: Raw) -> Option<String> {
    const UUID_SUBTYPE: &str = r#""04""#;
    let bytes = BASE64_STANDARD.decode(&*base64.scalar()?).ok()?;
    match bytes.try_into() {
        Ok(bytes) if subtype.0 == UUID_SUBTYPE => Some(format!(r#""{}""#, uuid(bytes))),
        _ => Some(base64.0.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::quote;

    #[test]
    fn extended_json_becomes_plain_at_any_depth_and_other_dollars_stay() {
        let extended = r#"{"_id": {"$oid": "64a0"}, "n": [{"$numberLong": "9007199254740993"}, {"$numberInt": "1"}],
            "d": {"total": {"$numberDecimal": "12.50"}, "odd": {"$numberDouble": "-Infinity"}},
            "t": [{"$date": 1772359200000}, {"$date": {"$numberLong": "1772359200001"}}, {"$date": "2026-03-01T10:00:00Z"}],
            "u": {"$binary": "C548UneqTRCcPl8h2OSmtw==", "$type": "04"},
            "b": {"$binary": {"base64": "AQ==", "subType": "00"}}, "$ref": "$5", "o": {"$oid": 1}}"#;
        let plain = concat!(
            r#"{"_id":"64a0","n":[9007199254740993,1],"d":{"total":12.50,"odd":"-Infinity"},"#,
            r#""t":["2026-03-01T10:00:00Z","2026-03-01T10:00:00.001Z","2026-03-01T10:00:00Z"],"#,
            r#""u":"0b9e3c52-77aa-4d10-9c3e-5f21d8e4a6b7","b":"AQ==","$ref":"$5","o":{"$oid":1}}"#
        );
        assert_eq!(document_in(Raw(&quote(extended))).unwrap().unwrap(), plain);
        assert!(document_in(Raw(r#""words""#)).is_none());
    }
}
