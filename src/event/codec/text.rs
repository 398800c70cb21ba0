//! Keys and values that are text.

use crate::event::json::Raw;
use crate::event::record::Source;
use crate::event::refusal::{Refusal, refuse};

/// The text of a key or a value, without a byte-order mark or the prefix of Confluent's serializers.
pub fn text<'a>(what: &str, bytes: &'a [u8], source: Source) -> Result<&'a str, Refusal> {
    let body = match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', 0, ..] => {
            refuse!("the {what} is not UTF-8: it looks like UTF-16")
        }
        [0, _, _, _, _, body @ ..] if !looks_like_json(body) => {
            refuse!(
                "the {what} is a schema id followed by binary: it looks like Avro or Protobuf, and only JSON is read"
            )
        }
        [0, _, _, _, _, ..] if source == Source::Post => {
            refuse!("the {what} starts with a schema id, which is understood only on Kafka")
        }
        [0, _, _, _, _, body @ ..] => body,
        _ => bytes,
    };
    match simdutf8::compat::from_utf8(body) {
        Ok(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
        Err(error) => refuse!("the {what} is not UTF-8 (from byte {})", error.valid_up_to() + 1),
    }
}

/// A bare number does not count: binary data can spell one by chance.
fn looks_like_json(body: &[u8]) -> bool {
    let Ok(body) = simdutf8::basic::from_utf8(body) else {
        return false;
    };
    body.trim_ascii_start().starts_with("{\"")
        || serde_json::from_str::<Raw>(body)
            .is_ok_and(|value| value.is_string() || value.is_nested() || value.is_null())
}
