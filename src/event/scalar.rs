//! The values that the rules read from a state, in the forms that producers write them.

use std::borrow::Cow;
use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::decimal::Decimal;
use super::json::Raw;
use super::limits::{MAX_AHEAD, MAX_KEY_BYTES};
use super::refusal::{Refusal, refuse};
use super::rules::Field;
use super::state::Version;
use crate::time::{Time, span};

const YEAR_2000: Time = Time(946_684_800_000_000_000);

fn number(value: Raw) -> Option<Decimal> {
    Decimal::parse(value.scalar()?.as_bytes())
}

/// An id or an index key.
pub fn key<'a>(field: &Field, value: Raw<'a>) -> Result<Cow<'a, str>, Refusal> {
    let text = if value.is_string() {
        value.scalar()
    } else {
        integer(value.0).map(Cow::Borrowed)
    };
    match text {
        Some(text) => check_key(field, &text).map(|()| text),
        None if value.is_string() => refuse!("`{field}` must be Unicode text (it holds a lone surrogate)"),
        None => refuse!("`{field}` must be a string or an integer (it is {value})"),
    }
}

/// The digits of `42` or of `42.0`, which is how data frames write it.
fn integer(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_whole = fraction.bytes().all(|byte| byte == b'0');
    (is_number && is_whole).then_some(whole)
}

pub fn check_key(field: &Field, text: &str) -> Result<(), Refusal> {
    let fault = match text.len() {
        0 => "is empty".to_owned(),
        length if length > MAX_KEY_BYTES => format!("is {length} bytes long"),
        _ if text.contains('\0') => "holds a NUL".to_owned(),
        _ => return Ok(()),
    };
    refuse!("`{field}` must be 1 to {MAX_KEY_BYTES} bytes with no NUL (it {fault})")
}

pub fn version(field: &Field, value: Raw) -> Result<Version, Refusal> {
    match number(value).and_then(Decimal::whole) {
        Some(version @ 0..) => Ok(Version(version)),
        _ => refuse!("`{field}` must be a whole number from 0 to 2^63 - 1 (it is {value})"),
    }
}

pub fn flag(field: &Field, value: Raw) -> Result<bool, Refusal> {
    match value.scalar().as_deref() {
        Some("true" | "1") => Ok(true),
        Some("false" | "0") => Ok(false),
        None if value.is_null() => Ok(false),
        _ => refuse!("`{field}` must be true, false, 1, 0 or null (it is {value})"),
    }
}

/// Whether a filter's list names this value. Like keys, `1`, `1.0` and `"1"` are the same.
pub fn is_listed(value: Raw, list: &BTreeSet<String>) -> bool {
    value.scalar().is_some_and(|text| list.contains(&*text)) || integer(value.0).is_some_and(|text| list.contains(text))
}

/// The text of a value to add up.
pub fn addend<'a>(field: &Field, value: Raw<'a>) -> Result<Cow<'a, str>, Refusal> {
    let Some((number, text)) = number(value).zip(value.scalar()) else {
        refuse!("`{field}` is not a number, and `events.sum` adds it up (it is {value})");
    };
    if number.units.abs() >= Decimal::ONE * Decimal::ONE {
        refuse!("`{field}` must be below 10^18 for `events.sum` to add it up (it is {value})");
    }
    Ok(text)
}

/// `zone` is for a time with no offset.
pub fn time(field: &Field, value: Raw, zone: Option<&TimeZone>, now: Time) -> Result<Time, Refusal> {
    let time = match (number(value), value.scalar()) {
        (Some(number), _) => since_1970(number),
        (None, Some(text)) => match written_time(&text, zone) {
            Ok(time) => time,
            Err(fault) => refuse!("`{field}` {fault} (it is {value})"),
        },
        (None, None) => None,
    };
    let Some(time) = time else {
        refuse!(
            "`{field}` is not a time that can be read: give RFC 3339, or the seconds, \
             milliseconds, microseconds or nanoseconds since 1970 of a time after the year 2000 (it is {value})"
        );
    };
    if time > now + MAX_AHEAD {
        let ahead = span(time.since(now));
        let limit = MAX_AHEAD.as_secs() / 60;
        refuse!(
            "`{field}` is further ahead of the clock than the limit of {limit} minutes (it is {value}, {ahead} ahead)"
        );
    }
    Ok(time)
}

/// `Time` ends in 2262, less than ten times as far from 1970 as 2000 is, so at most one unit fits.
fn since_1970(number: Decimal) -> Option<Time> {
    let nanos = [1_000_000_000, 1_000_000, 1_000, 1].map(|unit| number.units / (Decimal::ONE / unit));
    nanos
        .into_iter()
        .filter_map(|nanos| nanos.try_into().ok().map(Time))
        .find(|&time| time >= YEAR_2000)
}

/// `Ok(None)` is text that is no time at all.
fn written_time(text: &str, zone: Option<&TimeZone>) -> Result<Option<Time>, &'static str> {
    // Ruby and BigQuery put a space before the offset, or write it as a word.
    let respaced = || {
        text.replace(" UTC", "Z")
            .replace(" +", "+")
            .replace(" -", "-")
            .parse::<Timestamp>()
    };
    let timestamp = match (text.parse().or_else(|_| respaced()), zone) {
        (Ok(timestamp), _) => timestamp,
        (Err(_), zone) => {
            let local = text
                .parse::<civil::DateTime>()
                .ok()
                .filter(|_| text.contains(':') && !text.contains('['));
            let Some(local) = local else { return Ok(None) };
            let zone = zone.ok_or("has no offset: add one, or set `events.timezone` to supply it")?;
            let timestamp = zone.to_ambiguous_timestamp(local).unambiguous();
            timestamp.map_err(|_| "falls in an hour that `events.timezone` repeats or skips: add an offset")?
        }
    };
    Ok(timestamp.as_nanosecond().try_into().ok().map(Time))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN_O_CLOCK: Time = Time(1_772_359_200_000_000_000);

    fn field() -> Field {
        "f".to_owned().try_into().unwrap()
    }

    #[test]
    fn a_time_is_the_same_in_every_unit_and_spelling() {
        let forms = [
            "1772359200",
            "1772359200000",
            r#""1772359200000000""#,
            "1.7723592E18",
            r#""2026-03-01T13:00:00+03:00""#,
            r#""2026-03-01 05:00:00 -0500""#,
            r#""2026-03-01 10:00:00 UTC""#,
        ];
        for form in forms {
            assert_eq!(time(&field(), Raw(form), None, TEN_O_CLOCK), Ok(TEN_O_CLOCK), "{form}");
        }
    }

    #[test]
    fn a_time_with_no_offset_needs_a_zone_in_which_it_happens_once() {
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        let read = |text, zone| time(&field(), Raw(text), zone, TEN_O_CLOCK);
        assert_eq!(read(r#""2026-03-01T11:00:00""#, Some(&berlin)), Ok(TEN_O_CLOCK));
        assert!(
            read(r#""2026-03-01T11:00:00""#, None)
                .unwrap_err()
                .0
                .contains("no offset")
        );
        assert!(
            read(r#""2025-10-26T02:30:00""#, Some(&berlin))
                .unwrap_err()
                .0
                .contains("repeats")
        );
    }

    #[test]
    fn a_key_is_text_or_a_whole_number() {
        for form in ["42", "42.0", r#""42""#, r#""\u0034\u0032""#] {
            assert_eq!(key(&field(), Raw(form)).unwrap(), "42");
        }
        for form in ["4.2", "true", "[]", r#""""#, r#""a\u0000""#] {
            assert!(key(&field(), Raw(form)).is_err(), "{form}");
        }
    }
}
