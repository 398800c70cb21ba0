//! The JSON that Avro and Protobuf become. A small record can stand for any amount of it.

use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde::Serialize;

use crate::event::limits::MAX_EVENT_BYTES;
use crate::event::scaled::scaled;

const USUAL_BYTES: usize = 1024;

pub(super) struct Output(Vec<u8>);

impl Output {
    pub fn new() -> Self {
        Self(Vec::with_capacity(USUAL_BYTES))
    }

    /// Call it for each member and each element.
    pub fn check_size(&self) -> Result<(), String> {
        if self.0.len() > MAX_EVENT_BYTES {
            return Err(format!(
                "as JSON it is larger than the limit of {} MiB",
                MAX_EVENT_BYTES >> 20
            ));
        }
        Ok(())
    }

    pub fn finish(self) -> Result<String, String> {
        self.check_size()?;
        String::from_utf8(self.0).map_err(|error| error.to_string())
    }

    pub fn raw(&mut self, json: &str) {
        self.0.extend_from_slice(json.as_bytes());
    }

    /// Starts an element, or a member's name.
    pub fn separate(&mut self) {
        if !matches!(self.0.last(), Some(b'{' | b'[')) {
            self.0.push(b',');
        }
    }

    /// Starts a member.
    pub fn name(&mut self, name: &str) {
        self.separate();
        self.value(name);
        self.0.push(b':');
    }

    /// A string, an integer or a boolean.
    pub fn value(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut self.0, &value).expect("writing to memory cannot fail");
    }

    /// Text that needs no escapes.
    pub fn quoted(&mut self, text: impl Display) {
        self.raw(&format!(r#""{text}""#));
    }

    /// JSON has no number for NaN and the infinities, so they are strings.
    pub fn float(&mut self, float: impl Serialize + Into<f64> + Copy) {
        match float.into() {
            f64::INFINITY => self.quoted("Infinity"),
            f64::NEG_INFINITY => self.quoted("-Infinity"),
            other if other.is_nan() => self.quoted("NaN"),
            _ => self.value(float),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.quoted(BASE64_STANDARD.encode(bytes));
    }

    pub fn decimal(&mut self, bytes: &[u8], scale: i64) -> Result<(), String> {
        let bytes = if bytes.is_empty() { &[0] } else { bytes };
        self.raw(&scaled(bytes, scale).ok_or("a decimal has too many digits")?);
        Ok(())
    }
}

/// `None` outside the years -9999 to 9999.
pub fn timestamp(nanos: i128) -> Option<Timestamp> {
    let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    range.contains(&nanos).then(|| Timestamp::from_nanosecond(nanos).ok())?
}

/// In its usual spelling, with dashes.
pub fn uuid(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
