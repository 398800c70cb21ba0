//! The marks by which Debezium's messages are known, and the values in them that are not what they seem.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Origin;
use crate::event::field::Field;
use crate::event::json::{Member, Object, Raw};
use crate::event::refusal::{Refusal, refuse};
use crate::event::{scalar, times};
use crate::time::Time;

/// What stands for an unchanged large value: in text and `jsonb`, `bytea`, arrays of numbers and arrays of UUIDs.
const PLACEHOLDERS: [&str; 4] = [
    "__debezium_unavailable_value",
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101",
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];
/// What a deleted row has in a column that is not its key, and cannot be null.
const FILLERS: [&str; 3] = ["", "0", "00000000-0000-0000-0000-000000000000"];
/// A row's own time is usually this near to that of its commit.
const NEAR_COMMIT: Duration = Duration::from_secs(300);

pub fn is_change(object: &Object) -> bool {
    object.has("op") && (object.has("after") || object.has("before"))
}

/// A heartbeat, or if the topic is known to be Debezium's, a transaction's bounds or a change of schema.
pub(super) fn is_about_no_row(object: &Object, is_debezium: bool) -> bool {
    let is_heartbeat = object.0.len() == 1 && object.has("ts_ms");
    let is_transaction = || object.has("status") && object.has("event_count");
    let is_schema_change = || object.has("source") && object.has("ddl");
    is_heartbeat || (is_debezium && (is_transaction() || is_schema_change()))
}

/// Whether it is a row that `ExtractNewRecordState` has taken out of its change event, and marked.
pub(super) fn is_flattened(row: &Object) -> bool {
    row.has("__deleted") || row.has("__op")
}

pub(super) fn is_flattened_delete(row: &Object) -> bool {
    let text = |name| row.get(name).and_then(Raw::scalar);
    text("__deleted").is_some_and(|flag| scalar::boolean(&flag) == Some(true)) || text("__op").as_deref() == Some("d")
}

pub fn is_filler(id: &str) -> bool {
    FILLERS.contains(&id)
}

pub(super) fn is_placeholder(value: Raw) -> bool {
    let inner = value.0.trim_start_matches(['[', '{', '"', '\\']);
    let is_all_of_it = |rest: &str| rest.starts_with(['"', '\\', ']']);
    PLACEHOLDERS
        .iter()
        .any(|placeholder| inner.strip_prefix(placeholder).is_some_and(is_all_of_it))
}

pub fn refuse_placeholder(column: &Member) -> Result<(), Refusal> {
    if is_placeholder(column.value) {
        refuse!(
            "`{:.60}` is {}, which Debezium sends for an unchanged large column: give the table \
             REPLICA IDENTITY FULL, or leave the column out of `events.keep`",
            column.name,
            PLACEHOLDERS[0]
        );
    }
    Ok(())
}

/// Without a schema, a decimal's scale is unknown; and `"1234"` is base64 as much as it is a number.
pub fn refuse_base64(field: &Field, value: Raw) -> Result<(), Refusal> {
    let text = value.scalar().filter(|_| value.is_string());
    if text.is_some_and(|text| BASE64_STANDARD.decode(&*text).is_ok()) {
        refuse!(
            "`{field}` may be a decimal in base64, and the event has no schema to give its scale: \
             set the converter's `schemas.enable=true`, or the connector's `decimal.handling.mode=double` (it is {value})"
        );
    }
    Ok(())
}

/// Without a schema, a number is read as UTC. Refuses one that is plainly the wall clock of another zone, as the
/// time of its commit shows, or failing that the time when it was `sent`.
pub fn refuse_wall_clock(
    field: &Field,
    value: Raw,
    origin: Origin,
    sent: Time,
    zone: &TimeZone,
) -> Result<(), Refusal> {
    let is_wall_clock = || {
        let written = times::of_number(value)?;
        let commit = origin
            .source
            .and_then(|source| times::of_number(source.object()?.get("ts_ms")?))
            .unwrap_or(sent);
        let offset = zone
            .to_offset(Timestamp::from_nanosecond(commit.0.into()).ok()?)
            .seconds();
        let in_zone = Time(written.0.saturating_sub(i64::from(offset) * 1_000_000_000));
        Some(offset != 0 && Duration::from_nanos(in_zone.0.abs_diff(commit.0)) < NEAR_COMMIT)
    };
    let is_in_doubt = origin.is_from_log && !origin.is_typed && !origin.is_snapshot;
    if is_in_doubt && is_wall_clock() == Some(true) {
        refuse!(
            "`{field}` seems to be a time with no zone, and the event has no schema to say so: \
             set the converter's `schemas.enable=true`, so that `events.timezone` applies, or have `events.transform` \
             make it text with no offset"
        );
    }
    Ok(())
}
