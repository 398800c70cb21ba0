//! The times that a read admits, and for how long its answer stays right while nothing changes but the time.

use crate::time::Time;

/// A read admits the carts that were updated in its span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Its *cutoff*.
    pub from: Time,
    pub before: Time,
}

impl Span {
    pub fn contains(self, time: Time) -> bool {
        (self.from..self.before).contains(&time)
    }
}

/// The spans that admit the same carts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spans {
    from: Gap,
    before: Gap,
}

impl Spans {
    pub const ANY: Self = Self {
        from: Gap::ANY,
        before: Gap::ANY,
    };

    /// Whether `span` admits a cart of this time. Narrows these to the spans that say the same.
    pub fn admit(&mut self, span: Span, time: Time) -> bool {
        self.from.keep_clear_of(time, span.from);
        self.before.keep_clear_of(time, span.before);
        span.contains(time)
    }

    /// Narrows these to the spans that are in both.
    pub fn narrow(&mut self, other: Self) {
        self.from.narrow(other.from);
        self.before.narrow(other.before);
    }

    pub fn contains(self, span: Span) -> bool {
        self.from.contains(span.from) && self.before.contains(span.before)
    }
}

/// The times of the carts on either side of one end of a span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Gap {
    latest_before: Time,
    earliest_from: Time,
}

impl Gap {
    const ANY: Self = Self {
        latest_before: Time::MIN,
        earliest_from: Time::MAX,
    };

    fn keep_clear_of(&mut self, time: Time, end: Time) {
        if time >= end {
            self.earliest_from = self.earliest_from.min(time);
        } else {
            self.latest_before = self.latest_before.max(time);
        }
    }

    fn narrow(&mut self, other: Self) {
        self.latest_before = self.latest_before.max(other.latest_before);
        self.earliest_from = self.earliest_from.min(other.earliest_from);
    }

    fn contains(self, end: Time) -> bool {
        self.latest_before < end && end <= self.earliest_from
    }
}
