//! Debezium's change events, as Kafka Connect's JSON converter writes them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use num_bigint::BigInt;
use serde::Deserialize;

use super::json::{List, Member, Object, Raw};
use super::keep::Keep;
use super::limits::MAX_EVENT_BYTES;
use super::refusal::{Refusal, refuse};
use super::rules::{Field, Rules};

/// What stands for an unchanged large value: in text and `jsonb`, `bytea`, arrays of numbers and arrays of UUIDs.
const UNAVAILABLE: [&str; 4] = [
    "__debezium_unavailable_value",
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];
/// The most digits that a decimal may have on either side of its point.
const MAX_DIGITS: usize = 20_000;

/// What a change event holds.
pub enum Envelope {
    /// A row as plain JSON. `typed`: a schema said how to read its columns.
    Row {
        row: String,
        typed: bool,
    },
    /// Of `before`, only the key columns can be trusted.
    Delete {
        before: Option<String>,
    },
    Message,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    field: Option<String>,
    name: Option<String>,
    fields: Vec<Schema>,
    items: Option<Box<Schema>>,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Schema {
    fn of(wrapper: &Object) -> Result<Option<Self>, Refusal> {
        let text = wrapper.get("schema").map_or("null", |schema| schema.0);
        serde_json::from_str(text).map_err(|_| Refusal("`schema` is not a Kafka Connect schema".to_owned()))
    }

    fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|schema| schema.field.as_deref() == Some(name))
    }
}

/// The inside of `{"schema":…,"payload":…}`.
pub fn payload<'a>(object: &Object<'a>) -> Option<Raw<'a>> {
    object.get("schema").and(object.get("payload"))
}

/// The inside of a wrapped key, as plain JSON.
pub fn typed_payload(wrapper: &Object) -> Result<String, Refusal> {
    let mut out = String::new();
    write_typed(
        "payload",
        payload(wrapper).unwrap_or(Raw("null")),
        Schema::of(wrapper)?.as_ref(),
        &mut out,
    )?;
    Ok(out)
}

pub fn is_envelope(object: &Object) -> bool {
    let has = |name| object.get(name).is_some();
    payload(object).is_some() || (has("op") && (has("after") || has("before")))
}

pub fn open(object: Object, rules: &Rules, keep: &Keep) -> Result<Envelope, Refusal> {
    let (schema, envelope) = match payload(&object) {
        Some(payload) if payload.is_null() => return Ok(Envelope::Delete { before: None }),
        Some(payload) => (Schema::of(&object)?, Object::parse(payload.0)?),
        None => (None, object),
    };
    let Some(op) = envelope.get("op") else {
        refuse!("`op` is missing, so the event is not the Debezium envelope that `events.format` expects");
    };
    let row = |side: &str, wanted: &dyn Fn(&Member) -> Result<bool, Refusal>| {
        let columns = envelope.get(side).and_then(Raw::object);
        let schema = schema.as_ref().and_then(|schema| schema.field(side));
        columns.map(|columns| write_row(&columns, schema, wanted)).transpose()
    };
    match op.scalar().as_deref() {
        Some("c" | "u" | "r") => match row("after", &|column| is_used(column, schema.is_some(), rules, keep))? {
            Some(row) => Ok(Envelope::Row {
                row,
                typed: schema.is_some(),
            }),
            None => refuse!("`after` is missing (`op` is {op})"),
        },
        Some("d") => Ok(Envelope::Delete {
            before: row("before", &|column| Ok(leads(column, &rules.id)))?,
        }),
        Some("m") => Ok(Envelope::Message),
        Some("t") => Err(Refusal::truncation()),
        _ => refuse!("`op` must be one of c, u, r, d, m and t (it is {op})"),
    }
}

/// Whether the field is the column, or lies within it.
fn leads(column: &Member, field: &Field) -> bool {
    field.path().split('.').next() == Some(&column.name)
}

/// Whether the rules keep or read a column. Refuses one that they need and cannot have.
fn is_used(column: &Member, typed: bool, rules: &Rules, keep: &Keep) -> Result<bool, Refusal> {
    let name = &column.name;
    let keep = keep.member(name);
    let mut removing_fields = rules.filter.keys().chain([&rules.deleted]);
    if keep.is_none() && !removing_fields.any(|field| leads(column, field)) {
        return Ok(false);
    }
    let inner = column.value.0.trim_start_matches(['[', '{', '"', '\\']);
    if UNAVAILABLE
        .iter()
        .any(|placeholder| inner.starts_with(placeholder.trim_start_matches('[')))
    {
        refuse!(
            "`{name:.60}` is {}, which Debezium sends for an unchanged large column: give the table \
             REPLICA IDENTITY FULL, or leave the column out of `events.keep`",
            UNAVAILABLE[0]
        );
    }
    if !typed && column.value.is_string() && matches!(keep, Some(Keep::Only(_))) {
        refuse!(
            "`{name}` is a string, and the settings reach into it: reading JSON columns takes `schemas.enable=true`"
        );
    }
    Ok(true)
}

/// Columns that are not `wanted` stay as they came, so that nothing in them refuses the row.
fn write_row(
    row: &Object,
    schema: Option<&Schema>,
    wanted: &dyn Fn(&Member) -> Result<bool, Refusal>,
) -> Result<String, Refusal> {
    let mut out = String::new();
    let mut columns = List::open(&mut out, '{');
    for column in &row.0 {
        let schema = if wanted(column)? {
            schema.and_then(|schema| schema.field(&column.name))
        } else {
            None
        };
        write_typed(&column.name, column.value, schema, columns.member(column.label))?;
    }
    columns.close('}');
    Ok(out)
}

fn write_typed(column: &str, value: Raw, schema: Option<&Schema>, out: &mut String) -> Result<(), Refusal> {
    let Some(schema) = schema.filter(|_| !value.is_null()) else {
        value.write(out);
        return Ok(());
    };
    let unreadable = |kind: &str| {
        Refusal(format!(
            "`{column:.60}` is not the {kind} that its schema names (it is {value})"
        ))
    };
    match schema.name.as_deref() {
        Some("org.apache.kafka.connect.data.Decimal") if value.is_string() => {
            let number = schema
                .parameters
                .scale
                .as_deref()
                .and_then(|scale| decimal(value, scale));
            out.push_str(&number.ok_or_else(|| unreadable("decimal"))?);
        }
        Some("io.debezium.data.VariableScaleDecimal") => {
            let number = value
                .object()
                .and_then(|parts| decimal(parts.get("value")?, parts.get("scale")?.0));
            out.push_str(&number.ok_or_else(|| unreadable("decimal"))?);
        }
        Some("io.debezium.data.Json") => {
            let text = value.scalar().ok_or_else(|| unreadable("JSON"))?;
            serde_json::from_str::<Raw>(&text)
                .map_err(|_| unreadable("JSON"))?
                .write(out);
        }
        _ => match (value.array(), value.object()) {
            (Some(array), _) => {
                let mut elements = List::open(out, '[');
                for element in array {
                    write_typed(column, element, schema.items.as_deref(), elements.element())?;
                }
                elements.close(']');
            }
            (_, Some(object)) => out.push_str(&write_row(&object, Some(schema), &|_| Ok(true))?),
            _ => value.write(out),
        },
    }
    if out.len() > 2 * MAX_EVENT_BYTES {
        refuse!(
            "`{column:.60}` makes the row larger than the limit of {} MiB",
            MAX_EVENT_BYTES >> 20
        );
    }
    Ok(())
}

/// A big-endian two's-complement integer in base64, with its point moved `scale` places to the left.
fn decimal(value: Raw, scale: &str) -> Option<String> {
    let scale = scale
        .parse::<isize>()
        .ok()
        .filter(|scale| scale.unsigned_abs() <= MAX_DIGITS)?;
    let bytes = BASE64_STANDARD
        .decode(value.scalar()?.as_bytes())
        .ok()
        .filter(|bytes| (1..MAX_DIGITS).contains(&bytes.len()))?;
    let integer = BigInt::from_signed_bytes_be(&bytes);
    if scale <= 0 {
        return Some((integer * BigInt::from(10).pow(scale.unsigned_abs() as u32)).to_string());
    }
    let sign = if integer < BigInt::ZERO { "-" } else { "" };
    let digits = format!("{:0>width$}", integer.magnitude(), width = scale.unsigned_abs() + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale.unsigned_abs());
    Some(format!("{sign}{whole}.{fraction}"))
}

/// Without a schema, a decimal's scale is unknown; and `"1234"` is base64 as much as it is a number.
pub fn refuse_base64(field: &Field, value: Raw) -> Result<(), Refusal> {
    let is_base64 = value.is_string()
        && value
            .scalar()
            .is_some_and(|text| BASE64_STANDARD.decode(&*text).is_ok());
    if is_base64 || value.is_nested() {
        refuse!(
            "`{field}` may be a decimal in base64, and the event has no schema to give its scale: \
             set the converter's `schemas.enable=true`, or the connector's `decimal.handling.mode` (it is {value})"
        );
    }
    Ok(())
}
