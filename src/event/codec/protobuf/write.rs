//! A message as JSON. Unlike in Protobuf's own JSON, fields keep their names, defaults are there, and 64-bit
//! integers are numbers.

use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};

use crate::event::codec::output::{Output, timestamp};
use crate::event::decimal::Decimal;
use crate::event::json::Raw;

const NANOS_IN_A_SECOND: i128 = 1_000_000_000;

pub(super) struct Writer<'a> {
    out: &'a mut Output,
    /// The record is from Debezium, whose JSON has null for a column that is not set.
    unset_is_null: bool,
}

impl<'a> Writer<'a> {
    pub fn new(outermost: &MessageDescriptor, out: &'a mut Output) -> Self {
        let has = |name| outermost.get_field_by_name(name).is_some();
        let unset_is_null = (has("op") && has("after")) || has("__deleted");
        Self { out, unset_is_null }
    }

    pub fn message(&mut self, message: &DynamicMessage) -> Result<(), String> {
        let descriptor = message.descriptor();
        if self.well_known(descriptor.full_name(), message)? {
            return Ok(());
        }
        self.out.raw("{");
        for field in descriptor.fields() {
            let is_unset = field.supports_presence() && !message.has_field(&field);
            if is_unset && !self.unset_is_null {
                continue;
            }
            self.out.name(field.name());
            match is_unset {
                true => self.out.raw("null"),
                false => self.value(&message.get_field(&field), &field.kind())?,
            }
        }
        self.out.raw("}");
        Ok(())
    }

    fn value(&mut self, value: &Value, kind: &Kind) -> Result<(), String> {
        self.out.check_size()?;
        match value {
            Value::Bool(flag) => self.out.value(flag),
            Value::I32(integer) => self.out.value(integer),
            Value::I64(integer) => self.out.value(integer),
            Value::U32(integer) => self.out.value(integer),
            Value::U64(integer) => self.out.value(integer),
            Value::F32(float) => self.out.float(*float),
            Value::F64(float) => self.out.float(*float),
            Value::String(text) => self.out.value(text),
            Value::Bytes(bytes) => self.out.bytes(bytes),
            Value::EnumNumber(number) => self.enum_value(*number, kind),
            Value::Message(message) => self.message(message)?,
            Value::List(elements) => {
                self.out.raw("[");
                for element in elements {
                    self.out.separate();
                    self.value(element, kind)?;
                }
                self.out.raw("]");
            }
            Value::Map(members) => self.map(Vec::from_iter(members), kind)?,
        }
        Ok(())
    }

    /// A number that the schema has no name for stays a number.
    fn enum_value(&mut self, number: i32, kind: &Kind) {
        match kind.as_enum().and_then(|values| values.get_value(number)) {
            Some(value) if value.full_name() == "google.protobuf.NULL_VALUE" => self.out.raw("null"),
            Some(value) => self.out.value(value.name()),
            None => self.out.value(number),
        }
    }

    /// In the order of its keys, so that every pod gives the same text.
    fn map(&mut self, mut members: Vec<(&MapKey, &Value)>, entry: &Kind) -> Result<(), String> {
        let entry = entry.as_message().ok_or("a map has no type")?;
        let kind = entry.map_entry_value_field().kind();
        members.sort_unstable_by_key(|&(key, _)| key);
        self.out.raw("{");
        for (key, value) in members {
            match key {
                MapKey::String(text) => self.out.name(text),
                MapKey::Bool(flag) => self.out.name(&flag.to_string()),
                MapKey::I32(integer) => self.out.name(&integer.to_string()),
                MapKey::I64(integer) => self.out.name(&integer.to_string()),
                MapKey::U32(integer) => self.out.name(&integer.to_string()),
                MapKey::U64(integer) => self.out.name(&integer.to_string()),
            }
            self.value(value, &kind)?;
        }
        self.out.raw("}");
        Ok(())
    }

    /// Writes a message that stands for a plain value. Returns false for any other, and for one out of its range.
    fn well_known(&mut self, name: &str, message: &DynamicMessage) -> Result<bool, String> {
        let field = |number| message.get_field_by_number(number);
        let nanos = || Some(i128::from(field(1)?.as_i64()?) * NANOS_IN_A_SECOND + i128::from(field(2)?.as_i32()?));
        let text = match name {
            "google.protobuf.Timestamp" => nanos().and_then(timestamp).map(|time| format!(r#""{time}""#)),
            "google.protobuf.Duration" => nanos().map(duration),
            "google.type.Decimal" => field(1).and_then(|value| json_number(value.as_str()?)),
            "confluent.type.Decimal" => {
                let parts = field(1).zip(field(3).and_then(|scale| scale.as_i32()));
                let Some((value, scale)) = parts else { return Ok(false) };
                self.out
                    .decimal(value.as_bytes().map_or(&[], |bytes| bytes), scale.into())?;
                return Ok(true);
            }
            _ if is_wrapper(name) => return self.only_field(message).map(|()| true),
            _ => None,
        };
        Ok(text.map(|text| self.out.raw(&text)).is_some())
    }

    fn only_field(&mut self, message: &DynamicMessage) -> Result<(), String> {
        let descriptor = message.descriptor();
        let has_value = descriptor
            .fields()
            .find(|field| !field.supports_presence() || message.has_field(field));
        match has_value {
            Some(field) => self.value(&message.get_field(&field), &field.kind())?,
            None => self.out.raw("null"),
        }
        Ok(())
    }
}

/// `Int64Value` and its kin, and `Struct`, `ListValue` and `Value`, which together are JSON.
fn is_wrapper(name: &str) -> bool {
    let own_name = name.strip_prefix("google.protobuf.");
    own_name.is_some_and(|name| name == "Struct" || (name.ends_with("Value") && name != "EnumValue"))
}

/// In seconds, such as `"-1.5s"`.
fn duration(nanos: i128) -> String {
    let sign = if nanos < 0 { "-" } else { "" };
    let seconds = format!(
        "{}.{:09}",
        nanos.abs() / NANOS_IN_A_SECOND,
        nanos.abs() % NANOS_IN_A_SECOND
    );
    format!(r#""{sign}{}s""#, seconds.trim_end_matches('0').trim_end_matches('.'))
}

/// Forms that JSON has no number for, such as `.5`, stay text.
fn json_number(text: &str) -> Option<String> {
    let text = if text.is_empty() { "0" } else { text };
    Decimal::parse(text.as_bytes())?;
    Some(Raw::parse(text).map_or_else(|_| format!(r#""{text}""#), |number| number.0.to_owned()))
}
