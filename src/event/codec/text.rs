//! Keys and values for which there is no schema.

use super::Document;
use super::framing::Side;
use crate::event::json::Raw;
use crate::event::refusal::{Refusal, refuse};

const WAY_FORWARD: &str = "for Avro or Protobuf, set `registry.url`, or if there is no registry, `events.schema`";

/// Without its byte-order mark.
pub(super) fn utf8(side: Side, bytes: &[u8]) -> Result<&str, Refusal> {
    refuse_utf16(side, bytes)?;
    match simdutf8::compat::from_utf8(bytes) {
        Ok(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
        Err(error) => refuse!("the {side} is not UTF-8 (from byte {})", error.valid_up_to() + 1),
    }
}

fn refuse_utf16(side: Side, bytes: &[u8]) -> Result<(), Refusal> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', 0, ..] = bytes {
        refuse!("the {side} is not UTF-8: it looks like UTF-16");
    }
    Ok(())
}

pub(super) fn plain(side: Side, bytes: &[u8]) -> Result<Document<'_>, Refusal> {
    /// Avro and Protobuf have a length or a tag at least this early.
    const TELLING_BYTES: usize = 32;
    refuse_utf16(side, bytes)?;
    let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    if !bytes.starts_with(b"{") && bytes.iter().take(TELLING_BYTES).any(is_control) {
        refuse!("the {side} is binary, and not JSON: {WAY_FORWARD}");
    }
    Ok(Document {
        text: utf8(side, bytes)?.into(),
        is_json: false,
        types: None,
    })
}

/// `body` is what comes with a schema id. JSON can be read without looking that up.
pub(super) fn framed<'a>(side: Side, bytes: &[u8], body: &'a [u8]) -> Result<Document<'a>, Refusal> {
    refuse_utf16(side, bytes)?;
    if !looks_like_json(body) {
        refuse!("the {side} is binary with a schema id, and looks like Avro or Protobuf: set `registry.url`");
    }
    utf8(side, body).map(Document::of_json)
}

/// A bare number does not count: binary data can spell one by chance.
fn looks_like_json(body: &[u8]) -> bool {
    let Ok(body) = simdutf8::basic::from_utf8(body) else {
        return false;
    };
    let is_telling = |value: Raw| value.is_string() || value.is_nested() || value.is_null();
    body.trim_ascii_start().starts_with("{\"") || Raw::parse(body).is_ok_and(is_telling)
}
