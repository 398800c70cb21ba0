//! Times, in the forms that producers write them.

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

use super::decimal::Decimal;
use super::field::Field;
use super::json::{Object, Raw, quote};
use super::limits::MAX_AHEAD;
use super::refusal::{Refusal, refuse};
use super::scalar::number;
use crate::time::{Time, span};

const YEAR_2000: Time = Time(946_684_800_000_000_000);

/// What Protobuf, Jackson, Firestore and Rust call the two parts of a time, in lower case and without `_`.
const NAMES_OF_SECONDS: [&str; 3] = ["seconds", "epochsecond", "secssinceepoch"];
const NAMES_OF_NANOS: [&str; 4] = ["nanos", "nano", "nanoseconds", "nanossinceepoch"];

/// What a value says, before any zone is applied.
#[derive(Clone, Copy)]
enum Written {
    Instant(Time),
    WallClock(civil::DateTime),
}

/// `zone` is for a time with no offset.
pub fn time(field: &Field, value: Raw, zone: Option<&TimeZone>, now: Time) -> Result<Time, Refusal> {
    let time = match written(value) {
        Some(Written::Instant(time)) => Some(time),
        Some(Written::WallClock(local)) => {
            let Some(zone) = zone else {
                refuse!("`{field}` has no offset: add one, or set `events.timezone` to supply it (it is {value})");
            };
            let Ok(timestamp) = zone.to_ambiguous_timestamp(local).unambiguous() else {
                refuse!(
                    "`{field}` falls in an hour that `events.timezone` repeats or skips: add an offset (it is {value})"
                );
            };
            time_of(timestamp)
        }
        None => None,
    };
    let Some(time) = time else {
        refuse!(
            "`{field}` is not a time that can be read: give RFC 3339, or the seconds, milliseconds, microseconds or \
             nanoseconds since 1970 of a time after the year 2000; `events.transform` can convert it (it is {value})"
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

/// A time that a request gives, in any form that an event may have.
pub fn time_in_text(text: &str, field: &Field, zone: Option<&TimeZone>) -> Option<Time> {
    time(field, Raw(&quote(text)), zone, Time::MAX).ok()
}

/// Whether a column such as `deleted_at` says that it has happened. `None` if it holds no time, or a future one.
pub fn has_happened(value: Raw, now: Time) -> Option<bool> {
    /// No zone is further ahead of UTC.
    const MAX_OFFSET: std::time::Duration = std::time::Duration::from_secs(14 * 3600);

    let text = value.scalar().unwrap_or_default();
    // MySQL, Go, SQL Server and others write such dates as 0000-00-00, 1753-01-01 and 1970-01-01 for "no time".
    let year = text
        .split_once('-')
        .map(|(year, _)| year)
        .filter(|year| year.len() == 4);
    if year
        .and_then(|year| year.parse::<u16>().ok())
        .is_some_and(|year| year < 2000)
    {
        return Some(false);
    }
    let whole_day = || Some(Written::WallClock(text.parse::<civil::Date>().ok()?.into()));
    let earliest = match written(value).or_else(|| whole_day().filter(|_| text.contains('-')))? {
        Written::Instant(time) => time,
        Written::WallClock(local) => time_of(TimeZone::UTC.to_timestamp(local).ok()?)? - MAX_OFFSET,
    };
    (earliest <= now + MAX_AHEAD).then_some(earliest >= YEAR_2000)
}

/// What some JSON gives as a time, and whether it has an offset. One that has none is taken for UTC.
pub fn guess_time(json: &str) -> Option<(Time, bool)> {
    match written(Raw::parse(json).ok()?)? {
        Written::Instant(time) => Some((time, true)),
        Written::WallClock(local) => Some((time_of(TimeZone::UTC.to_timestamp(local).ok()?)?, false)),
    }
}

/// A time that is written as a number.
pub fn of_number(value: Raw) -> Option<Time> {
    since_1970(number(value)?)
}

fn time_of(timestamp: Timestamp) -> Option<Time> {
    timestamp.as_nanosecond().try_into().ok().map(Time)
}

fn written(value: Raw) -> Option<Written> {
    if let Some(number) = number(value) {
        since_1970(number).map(Written::Instant)
    } else if let Some(text) = value.scalar() {
        in_words(&text)
    } else if let Some(object) = value.object() {
        in_members(&object)
    } else {
        in_elements(value.array()?).map(Written::WallClock)
    }
}

/// `Time` ends in 2262, less than ten times as far from 1970 as 2000 is, so at most one unit fits.
fn since_1970(number: Decimal) -> Option<Time> {
    let nanos = [1_000_000_000, 1_000_000, 1_000, 1].map(|unit| number.units / (Decimal::ONE / unit));
    nanos
        .into_iter()
        .filter_map(|nanos| nanos.try_into().ok().map(Time))
        .find(|&time| time >= YEAR_2000)
}

fn in_words(text: &str) -> Option<Written> {
    let instant = text.parse().ok();
    let instant = instant.or_else(|| without_spaces_before_offset(text).parse().ok());
    let instant = instant.or_else(|| jiff::fmt::rfc2822::parse(text).ok().map(|time| time.timestamp()));
    if let Some(instant) = instant {
        return time_of(instant).map(Written::Instant);
    }
    let has_time_of_day = text.contains(':');
    let names_zone = text.contains('[');
    let local = text.parse().ok().filter(|_| has_time_of_day && !names_zone);
    local.map(Written::WallClock)
}

/// Ruby and BigQuery put a space before the offset, or write it as a word. After it, Go adds the zone's name.
fn without_spaces_before_offset(text: &str) -> String {
    match text.find(" +").into_iter().chain(text.find(" -")).min() {
        Some(at) => {
            let offset = text[at + 1..].split(' ').next().unwrap_or_default();
            [&text[..at], offset].concat()
        }
        None => text.replace(" UTC", "Z"),
    }
}

/// Seconds and nanoseconds, or MongoDB's `{"$date":…}`.
fn in_members(object: &Object) -> Option<Written> {
    let mut seconds = None;
    let mut nanos = 0;
    for member in &object.0 {
        let name = member.name.to_ascii_lowercase().replace('_', "");
        let whole = || number(member.value)?.whole();
        match name.as_str() {
            "$date" | "$numberlong" => return written(member.value),
            name if NAMES_OF_SECONDS.contains(&name) => seconds = Some(whole()?),
            name if NAMES_OF_NANOS.contains(&name) => nanos = whole()?,
            _ => return None,
        }
    }
    let nanos = i32::try_from(nanos)
        .ok()
        .filter(|nanos| (0..1_000_000_000).contains(nanos))?;
    let time = time_of(Timestamp::new(seconds?, nanos).ok()?)?;
    (time >= YEAR_2000).then_some(Written::Instant(time))
}

/// Jackson's `[year, month, day, hour, minute, second, nanosecond]`, which leaves out the last two if they are 0.
fn in_elements<'a>(elements: impl Iterator<Item = Raw<'a>>) -> Option<civil::DateTime> {
    const MOST_ELEMENTS: usize = 7;
    let numbers = elements.take(MOST_ELEMENTS + 1).map(|element| element.0.parse().ok());
    let numbers: Vec<i32> = numbers.collect::<Option<_>>()?;
    let (&[year, month, day, hour, minute], rest) = numbers.split_first_chunk()?;
    let (second, nanos) = match *rest {
        [] => (0, 0),
        [second] => (second, 0),
        [second, nanos] => (second, nanos),
        _ => return None,
    };
    let [month, day, hour, minute, second] = [month, day, hour, minute, second].map(|part| i8::try_from(part).ok());
    civil::DateTime::new(year.try_into().ok()?, month?, day?, hour?, minute?, second?, nanos).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEN_O_CLOCK: Time = Time(1_772_359_200_000_000_000);

    fn read(text: &str, zone: Option<&TimeZone>) -> Result<Time, String> {
        let field = "f".to_owned().try_into().unwrap();
        time(&field, Raw(text), zone, TEN_O_CLOCK).map_err(|refusal| refusal.0)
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
            r#""2026-03-01 10:00:00 +0000 UTC""#,
            r#""2026-03-01 07:00:00 -0300 -03""#,
            r#""2026-03-01 13:00:00 +0300 MSK m=+0.000012301""#,
            r#""Sun, 01 Mar 2026 10:00:00 GMT""#,
            r#"{"seconds":"1772359200"}"#,
            r#"{"$date":{"$numberLong":"1772359200000"}}"#,
            r#"{"$date":"2026-03-01T10:00:00Z"}"#,
        ];
        for form in forms {
            assert_eq!(read(form, None), Ok(TEN_O_CLOCK), "{form}");
        }
    }

    #[test]
    fn seconds_and_nanoseconds_are_read_under_each_library_s_names_and_no_others() {
        for names in [
            ["seconds", "nanos"],
            ["epochSecond", "nano"],
            ["_seconds", "_nanoseconds"],
            ["secs_since_epoch", "nanos_since_epoch"],
        ] {
            let form = format!(r#"{{"{}":5,"{}":1772359200}}"#, names[1], names[0]);
            assert_eq!(read(&form, None), Ok(Time(TEN_O_CLOCK.0 + 5)), "{form}");
        }
        for form in [
            r#"{"seconds":1772359200,"millis":5}"#,
            r#"{"nanos":5}"#,
            r#"{"seconds":0}"#,
        ] {
            assert!(read(form, None).unwrap_err().contains("not a time"), "{form}");
        }
    }

    #[test]
    fn a_time_with_no_offset_needs_a_zone_in_which_it_happens_once() {
        let berlin = TimeZone::get("Europe/Berlin").unwrap();
        for form in [
            r#""2026-03-01T11:00:00""#,
            "[2026,3,1,11,0]",
            "[2026, 3, 1, 11, 0, 0, 0]",
        ] {
            assert_eq!(read(form, Some(&berlin)), Ok(TEN_O_CLOCK));
            assert!(read(form, None).unwrap_err().contains("no offset"));
        }
        let repeated = read(r#""2025-10-26T02:30:00""#, Some(&berlin));
        assert!(repeated.unwrap_err().contains("repeats"));
        assert!(read("[2026,3,1]", Some(&berlin)).unwrap_err().contains("not a time"));
    }

    #[test]
    fn a_past_time_has_happened_a_placeholder_has_not_and_a_future_one_is_in_doubt() {
        let happened = |text| has_happened(Raw(text), TEN_O_CLOCK);
        for past in [
            r#""2026-03-01T09:00:00Z""#,
            r#""2026-03-01 19:00:00""#,
            r#""2026-03-01""#,
            "1772359100000",
        ] {
            assert_eq!(happened(past), Some(true), "{past}");
        }
        for unset in [
            r#""0001-01-01T00:00:00Z""#,
            r#""0000-00-00 00:00:00""#,
            r#""1969-12-31T19:00:00-05:00""#,
            r#""1753-01-01""#,
            "[1900,1,1,0,0]",
        ] {
            assert_eq!(happened(unset), Some(false), "{unset}");
        }
        for doubtful in [
            r#""2026-03-02T10:00:00Z""#,
            r#""9999-12-31 00:00:00""#,
            "20260301",
            r#""yes""#,
        ] {
            assert_eq!(happened(doubtful), None, "{doubtful}");
        }
    }
}
