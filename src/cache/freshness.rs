//! The as-of time of a state, and its age.

use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::time::Time;

/// Everything acknowledged before `as_of` is in the state that this describes.
#[derive(Clone, Debug)]
pub struct Freshness {
    pub as_of: Time,
    /// `as_of` as text, since every read sends it.
    pub text: Bytes,
    /// `as_of` was `lag` before `asked`, or later. Ages come from these, and so from no wall clock.
    asked: Instant,
    lag: Duration,
}

impl Freshness {
    /// Postgres gave `as_of` and `now` together, no earlier than `asked`.
    pub fn new(as_of: Time, now: Time, asked: Instant) -> Self {
        Self {
            as_of,
            text: as_of.to_string().into(),
            asked,
            lag: now.since(as_of),
        }
    }

    /// Zero for a moment before `as_of`.
    pub fn age_at(&self, moment: Instant) -> Duration {
        match moment.checked_duration_since(self.asked) {
            Some(since_asked) => self.lag + since_asked,
            None => self.lag.saturating_sub(self.asked - moment),
        }
    }

    pub fn age(&self) -> Duration {
        self.age_at(Instant::now())
    }

    /// Whether this should take the place of one that was known earlier. After Postgres's clock has
    /// stepped back, a fresher state has an earlier time.
    pub(super) fn improves_on(&self, earlier: &Self) -> bool {
        self.as_of > earlier.as_of || self.age_at(self.asked) < earlier.age_at(self.asked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::seconds;

    #[test]
    fn an_age_counts_from_the_as_of_time_by_the_monotonic_clock() {
        let start = Instant::now();
        let freshness = Freshness::new(Time(0), Time(0) + seconds(2), start + seconds(10));
        let ages = [0, 9, 10, 15].map(|second| freshness.age_at(start + seconds(second)).as_secs());
        assert_eq!(ages, [0, 1, 2, 7]);
    }

    #[test]
    fn a_fresher_state_counts_even_if_postgres_s_clock_has_stepped_back() {
        let start = Instant::now();
        let at = |second| Time(0) + seconds(second);
        let known = Freshness::new(at(100), at(100), start);
        assert!(Freshness::new(at(50), at(50), start + seconds(1)).improves_on(&known));
        assert!(!Freshness::new(at(90), at(101), start + seconds(1)).improves_on(&known));
    }
}
