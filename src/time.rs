//! Points in time, and the clock that a pod borrows from Postgres.

use std::fmt;
use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

/// Nanoseconds since 1970. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    /// This machine's time. A pod asks its [`Clock`] instead.
    pub fn system() -> Self {
        SystemTime::now().into()
    }

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    pub fn millis(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => Self(0) + after,
            Err(before) => Self(0) - before.duration(),
        }
    }
}

/// RFC 3339 in UTC, with microseconds unless the format asks for another precision.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_nanosecond(self.0.into()).map_err(|_| fmt::Error)?;
        write!(f, "{time:.*}", f.precision().unwrap_or(6))
    }
}

/// A length of time with its units, such as `90s` or `1h30m`.
pub fn parse_span(text: &str) -> Option<Duration> {
    // humantime panics on some sums that come to 2^64 seconds.
    const MAX_LENGTH: usize = 64;
    const MAX_DIGITS: usize = 10;
    let mut numbers = text.split(|letter: char| !letter.is_ascii_digit() && !letter.is_whitespace());
    if text.len() > MAX_LENGTH || numbers.any(|digits| digits.len() > MAX_DIGITS) {
        return None;
    }
    humantime::parse_duration(text).ok()
}

/// A span for people to read, to the second.
pub fn span(duration: Duration) -> String {
    const DAY: u64 = 24 * 3600;
    match duration.as_secs() {
        // humantime would go on to months of 30.44 days.
        seconds if seconds >= 30 * DAY => format!("{} days", seconds / DAY),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// Postgres's time, carried forward by the monotonic clock, so that all pods agree on the window
/// whatever their own clocks say. Until it is first set, it gives this machine's time.
pub struct Clock {
    origin: Instant,
    time_at_origin: AtomicI64,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            origin: Instant::now(),
            time_at_origin: AtomicI64::new(Time::system().0),
        }
    }
}

impl Clock {
    pub fn now(&self) -> Time {
        Time(self.time_at_origin.load(Ordering::Relaxed)) + self.origin.elapsed()
    }

    /// Moves the clock as little as it takes to agree that Postgres said `time` between `asked` and now.
    pub fn set(&self, time: Time, asked: Instant) {
        let earliest = time - self.origin.elapsed();
        let latest = time - asked.duration_since(self.origin);
        let current = self.time_at_origin.load(Ordering::Relaxed);
        self.time_at_origin
            .store(current.clamp(earliest.0, latest.0), Ordering::Relaxed);
    }
}
