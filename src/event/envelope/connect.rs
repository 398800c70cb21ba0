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
    /// In milliseconds. From Debezium it has no zone either, and from other connectors it is an instant.
    Timestamp,
}

const NANOS_IN_A_MILLISECOND: i128 = 1_000_000;

/// What says nothing of a value.
static PLAIN: Types = Types {
    field: None,
    name: None,
    fields: Vec::new(),
    items: None,
    parameters: Parameters { scale: None },
};

impl Types {
    pub(super) fn in_wrapper(wrapper: &Object) -> Result<Option<Self>, Refusal> {
        /// That of a table with a thousand columns is a quarter as long.
        const MAX_BYTES: usize = 1 << 20;
        let text = wrapper.get("schema").map_or("null", |schema| schema.0);
        if text.len() > MAX_BYTES {
            refuse!("`schema` is larger than the limit of {} MiB", MAX_BYTES >> 20);
        }
        match serde_json::from_str::<Option<Self>>(text) {
            Ok(types) => Ok(types.map(Self::pruned)),
            Err(_) => refuse!("`schema` is not a Kafka Connect schema"),
        }
    }

    /// Without the parts that say nothing, and with its fields in order. The other methods count on that.
    pub fn pruned(self) -> Self {
        let fields = self.fields.into_iter().map(Self::pruned);
        let mut fields: Vec<Self> = fields.filter(|field| !field.is_plain()).collect();
        fields.sort_by(|a, b| a.field.cmp(&b.field));
        let items = self.items.map(|items| items.pruned()).filter(|items| !items.is_plain());
        Self {
            fields,
            items: items.map(Box::new),
            ..self
        }
    }

    pub(super) fn field(&self, name: &str) -> &Self {
        let place = self
            .fields
            .binary_search_by(|types| types.field.as_deref().cmp(&Some(name)));
        place.map_or(&PLAIN, |place| &self.fields[place])
    }

    pub(super) fn items(&self) -> &Self {
        self.items.as_deref().unwrap_or(&PLAIN)
    }

    fn kind(&self) -> Option<Kind> {
        match self.name.as_deref()? {
            "org.apache.kafka.connect.data.Decimal" | "io.debezium.data.VariableScaleDecimal" => Some(Kind::Decimal),
            "io.debezium.data.Json" => Some(Kind::Json),
            "org.apache.kafka.connect.data.Timestamp" => Some(Kind::Timestamp),
            "io.debezium.time.Timestamp" => Some(Kind::WallClock(NANOS_IN_A_MILLISECOND)),
            "io.debezium.time.MicroTimestamp" => Some(Kind::WallClock(1_000)),
            "io.debezium.time.NanoTimestamp" => Some(Kind::WallClock(1)),
            _ => None,
        }
    }

    /// Whether every value of these types is right as it stands.
    pub(super) fn is_plain(&self) -> bool {
        self.kind().is_none() && self.fields.is_empty() && self.items.is_none()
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
    WallClockAsText {
        is_from_log: bool,
    },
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
    let mut members = List::open(out, '{');
    for member in &object.0 {
        let types = types.map(|types| types.field(&member.name));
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
        (Some(kind @ (Kind::WallClock(_) | Kind::Timestamp)), _) => match wall_clock(value, &kind, treatment) {
            Some(text) => out.push_str(&text),
            None => value.write(out),
        },
        (_, None) => match variable_scale_decimal(value) {
            Some(number) => out.push_str(&number),
            None => value.write(out),
        },
        (_, Some(types)) if types.is_plain() => value.write(out),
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
            write(column, element, Some(types.items()), treatment, elements.element())?;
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

/// `None` if it stays a number, as the one that stands for `infinity` does.
fn wall_clock(value: Raw, kind: &Kind, treatment: Treatment) -> Option<String> {
    let unit = match (kind, treatment) {
        (&Kind::WallClock(unit), Treatment::WallClockAsText { .. }) => unit,
        (Kind::Timestamp, Treatment::WallClockAsText { is_from_log: true }) => NANOS_IN_A_MILLISECOND,
        _ => return None,
    };
    let units: i64 = value.0.parse().ok()?;
    let as_if_utc = timestamp(i128::from(units) * unit)?;
    Some(format!(r#""{}""#, TimeZone::UTC.to_datetime(as_if_utc)))
}
