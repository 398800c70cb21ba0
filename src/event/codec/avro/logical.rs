//! Avro's logical types. One that is unknown, or whose value is out of its range, gives the plain value.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_avro_fast::schema::LogicalType;

use crate::event::codec::framing::zigzag;
use crate::event::codec::output::{Output, timestamp, uuid};

const NANOS_IN_A_DAY: i128 = 86_400_000_000_000;

pub(super) fn write_integer(integer: i64, logical: Option<&LogicalType>, out: &mut Output) {
    match logical.and_then(|logical| time_as_text(integer, logical.as_str())) {
        Some(text) => out.quoted(text),
        None => out.value(integer),
    }
}

fn time_as_text(count: i64, logical: &str) -> Option<String> {
    let (kind, unit) = logical.rsplit_once('-').unwrap_or((logical, ""));
    let nanos_in_unit = match unit {
        "millis" => 1_000_000,
        "micros" => 1_000,
        "nanos" => 1,
        _ if kind == "date" => NANOS_IN_A_DAY,
        _ => return None,
    };
    let nanos = i128::from(count) * nanos_in_unit;
    let instant = timestamp(nanos)?;
    let local = || -> DateTime { TimeZone::UTC.to_datetime(instant) };
    match kind {
        "timestamp" => Some(instant.to_string()),
        "local-timestamp" => Some(local().to_string()),
        "date" => Some(local().date().to_string()),
        "time" if (0..NANOS_IN_A_DAY).contains(&nanos) => Some(local().time().to_string()),
        _ => None,
    }
}

pub(super) fn write_bytes(bytes: &[u8], logical: Option<&LogicalType>, out: &mut Output) -> Result<(), String> {
    match (logical, bytes.try_into()) {
        (Some(LogicalType::Decimal(decimal)), _) => out.decimal(bytes, decimal.scale.into())?,
        (Some(LogicalType::BigDecimal), _) => {
            let (unscaled, scale) = big_decimal(bytes).ok_or("a big-decimal is malformed")?;
            out.decimal(unscaled, scale)?;
        }
        (Some(LogicalType::Uuid), Ok(sixteen)) => out.quoted(uuid(sixteen)),
        (Some(LogicalType::Duration), _) if bytes.len() == 12 => {
            out.raw("{");
            for (name, count) in ["months", "days", "milliseconds"].into_iter().zip(bytes.as_chunks().0) {
                out.name(name);
                out.value(u32::from_le_bytes(*count));
            }
            out.raw("}");
        }
        _ => out.bytes(bytes),
    }
    Ok(())
}

/// An integer's bytes after their length, and then the scale.
fn big_decimal(mut bytes: &[u8]) -> Option<(&[u8], i64)> {
    let length = zigzag(&mut bytes)?.try_into().ok()?;
    let (unscaled, mut rest) = bytes.split_at_checked(length)?;
    Some((unscaled, zigzag(&mut rest)?))
}
