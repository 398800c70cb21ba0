//! Kafka Connect's wrapper, and the columns that only its schema tells how to read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::debezium::is_placeholder;
use crate::event::codec::timestamp;
use crate::event::json::{List, Object, Raw};
use crate::event::limits::MAX_EVENT_BYTES;
use crate::event::refusal::{Refusal, refuse};
use crate::event::scaled::scaled;

/// A Kafka Connect schema, as far as it says more than the JSON does.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Types {
    /// Its name in the struct around it.
    pub field: Option<String>,
    /// Its logical type.
    pub name: Option<String>,
    pub fields: Vec<Types>,
    pub items: Option<Box<Types>>,
    pub parameters: Parameters,
}

#[derive(Debug, Default, Deserialize)]
pub struct Parameters {
    scale: Option<String>,
}

enum Kind {
    Decimal,
    Json,
    /// A time with no zone, counted as if it were UTC, in units of this many nanoseconds.
    WallClock(i128),
}

impl Types {
    pub(super) fn in_wrapper(wrapper: &Object) -> Result<Option<Self>, Refusal> {
        let text = wrapper.get("schema").map_or("null", |schema| schema.0);
        serde_json::from_str(text).map_err(|_| Refusal("`schema` is not a Kafka Connect schema".to_owned()))
    }

    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|types| types.field.as_deref() == Some(name))
    }

    pub(super) fn items(&self) -> Option<&Self> {
        self.items.as_deref()
    }

    fn kind(&self) -> Option<Kind> {
        match self.name.as_deref()? {
            "org.apache.kafka.connect.data.Decimal" | "io.debezium.data.VariableScaleDecimal" => Some(Kind::Decimal),
            "io.debezium.data.Json" => Some(Kind::Json),
            "io.debezium.time.Timestamp" | "org.apache.kafka.connect.data.Timestamp" => {
                Some(Kind::WallClock(1_000_000))
            }
            "io.debezium.time.MicroTimestamp" => Some(Kind::WallClock(1_000)),
            "io.debezium.time.NanoTimestamp" => Some(Kind::WallClock(1)),
            _ => None,
        }
    }

    /// Whether every value of these types is right as it stands.
    pub fn is_plain(&self) -> bool {
        self.kind().is_none() && self.fields.iter().chain(self.items()).all(Self::is_plain)
    }
}

/// The inside of `{"schema":…,"payload":…}`, or of `{"payload":…}`.
pub(super) fn payload<'a>(object: &Object<'a>) -> Option<Raw<'a>> {
    let payload = object.get("payload")?;
    let is_wrapper = match object.get("schema") {
        Some(schema) => schema.is_null() || schema.0.starts_with('{'),
        None => object.0.len() == 1,
    };
    is_wrapper.then_some(payload)
}

/// The inside of a key that Kafka Connect has wrapped, as plain JSON.
pub fn key_in_wrapper(key: &Object) -> Option<String> {
    let mut plain = String::new();
    let types = Types::in_wrapper(key).ok()?;
    write("payload", payload(key)?, types.as_ref(), Treatment::Typed, &mut plain).ok()?;
    Some(plain)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    /// It stays as it came, so that nothing in it refuses the row.
    Untouched,
    Typed,
    /// Typed, and a time with no zone becomes text with no offset, to which `events.timezone` applies.
    WallClockAsText,
}

/// The row with its decimals as numbers, and its JSON columns as JSON.
pub(super) fn plain_row(
    row: &Object,
    types: Option<&Types>,
    treatment: &dyn Fn(&str) -> Treatment,
) -> Result<String, Refusal> {
    let mut out = String::new();
    write_members(row, types, treatment, &mut out)?;
    Ok(out)
}

fn write_members(
    object: &Object,
    types: Option<&Types>,
    treatment: &dyn Fn(&str) -> Treatment,
    out: &mut String,
) -> Result<(), Refusal> {
    /// A table has far fewer columns, and looking up each of very many would take quadratic time.
    const MAX_COLUMNS: usize = 4096;
    if types.is_some_and(|types| types.fields.len() > MAX_COLUMNS) {
        refuse!("`schema` has a struct of more than {MAX_COLUMNS} fields");
    }
    let mut members = List::open(out, '{');
    for member in &object.0 {
        let types = types.and_then(|types| types.field(&member.name));
        let out = members.member(member.label);
        write(&member.name, member.value, types, treatment(&member.name), out)?;
    }
    members.close('}');
    Ok(())
}

fn write(
    column: &str,
    value: Raw,
    types: Option<&Types>,
    treatment: Treatment,
    out: &mut String,
) -> Result<(), Refusal> {
    let unreadable = |kind: &str| {
        Refusal(format!(
            "`{column:.60}` is not the {kind} that its schema names (it is {value})"
        ))
    };
    match (types.and_then(Types::kind), types) {
        _ if treatment == Treatment::Untouched || value.is_null() || is_placeholder(value) => value.write(out),
        (Some(Kind::Decimal), Some(types)) if value.is_string() || value.is_nested() => {
            let fixed = || decimal(value, types.parameters.scale.as_deref()?);
            let number = variable_scale_decimal(value).or_else(fixed);
            out.push_str(&number.ok_or_else(|| unreadable("decimal"))?);
        }
        (Some(Kind::Json), _) => {
            let text = value.scalar().ok_or_else(|| unreadable("JSON"))?;
            serde_json::from_str::<Raw>(&text)
                .map_err(|_| unreadable("JSON"))?
                .write(out);
        }
        (Some(Kind::WallClock(unit)), _) if treatment == Treatment::WallClockAsText => match wall_clock(value, unit) {
            Some(text) => out.push_str(&text),
            // Such as the number that stands for `infinity`.
            None => value.write(out),
        },
        (_, None) => match variable_scale_decimal(value) {
            Some(number) => out.push_str(&number),
            None => value.write(out),
        },
        (_, Some(types)) => write_nested(column, value, types, treatment, out)?,
    }
    if out.len() > 2 * MAX_EVENT_BYTES {
        refuse!(
            "`{column:.60}` makes the row larger than the limit of {} MiB",
            MAX_EVENT_BYTES >> 20
        );
    }
    Ok(())
}

fn write_nested(
    column: &str,
    value: Raw,
    types: &Types,
    treatment: Treatment,
    out: &mut String,
) -> Result<(), Refusal> {
    if let Some(array) = value.array() {
        let mut elements = List::open(out, '[');
        for element in array {
            write(column, element, types.items(), treatment, elements.element())?;
        }
        elements.close(']');
    } else if let Some(object) = value.object() {
        write_members(&object, Some(types), &|_| treatment, out)?;
    } else {
        value.write(out);
    }
    Ok(())
}

/// `{"scale":0,"value":"Aw=="}`, which Oracle's `NUMBER` becomes. It needs no schema.
fn variable_scale_decimal(value: Raw) -> Option<String> {
    /// Longer than any that `scaled` takes.
    const MAX_BYTES: usize = 32 << 10;
    if value.0.len() > MAX_BYTES {
        return None;
    }
    let parts = value.object().filter(|parts| parts.0.len() == 2)?;
    decimal(parts.get("value")?, parts.get("scale")?.0)
}

fn decimal(base64: Raw, scale: &str) -> Option<String> {
    let text = base64.scalar().filter(|_| base64.is_string())?;
    scaled(&BASE64_STANDARD.decode(&*text).ok()?, scale.parse().ok()?)
}

fn wall_clock(value: Raw, unit: i128) -> Option<String> {
    let units: i64 = value.0.parse().ok()?;
    let as_if_utc = timestamp(i128::from(units) * unit)?;
    Some(format!(r#""{}""#, TimeZone::UTC.to_datetime(as_if_utc)))
}
