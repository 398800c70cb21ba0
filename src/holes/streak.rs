//! A run of bad records at the end of all that have come, whatever the order in which they were worked.

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// The longest run that any rule asks about.
pub(super) const LONG: u64 = 100;
const USUAL_PERCENT: u64 = 95;

/// Puts the records of all partitions in one order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub placed: Time,
    /// How long before that it was sent, as a negative number. Records arrive many at a time.
    pub sent_millis: i64,
    pub offset: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Streak {
    /// All that have ever come.
    pub good: u64,
    pub bad: u64,
    /// The bad ones after `start`. Past [`LONG`], it may also count a few from just before.
    pub length: u64,
    /// The latest good record, or the latest bad one that was accepted.
    start: Option<Stamp>,
    /// The last [`LONG`] of the run, in order.
    latest: Vec<Stamp>,
}

impl Streak {
    /// Records that are known only by their numbers, and are no part of any run.
    pub fn after(good: u64, bad: u64) -> Self {
        Self {
            good,
            bad,
            ..Self::default()
        }
    }

    pub fn add(&mut self, stamp: Stamp, is_good: bool) {
        if is_good {
            self.good += 1;
            self.start_after(Some(stamp));
        } else {
            self.bad += 1;
            self.lengthen(stamp);
        }
    }

    fn start_after(&mut self, stamp: Option<Stamp>) {
        self.start = self.start.max(stamp);
        let earlier = self.latest.partition_point(|&bad| Some(bad) <= self.start);
        if earlier > 0 {
            self.latest.drain(..earlier);
            self.length = self.latest.len() as u64;
        }
    }

    fn lengthen(&mut self, stamp: Stamp) {
        if Some(stamp) <= self.start {
            return;
        }
        self.length += 1;
        let at = self.latest.partition_point(|&bad| bad <= stamp);
        self.latest.insert(at, stamp);
        if self.latest.len() as u64 > LONG {
            self.latest.remove(0);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.good += other.good;
        self.bad += other.bad;
        self.start_after(other.start);
        let mut other = other.clone();
        other.start_after(self.start);
        self.length += other.length - other.latest.len() as u64;
        for stamp in other.latest {
            self.lengthen(stamp);
        }
    }

    /// Whether the run is long, and the records before it were good as a rule.
    pub fn is_out_of_character(&self) -> bool {
        let earlier = self.good + self.bad - self.length;
        self.length >= LONG && self.good > 0 && 100 * self.good >= USUAL_PERCENT * earlier
    }

    /// What ends this run, as far as it has got.
    pub fn pardon(&self) -> Self {
        Self {
            start: self.latest.last().copied(),
            ..Self::default()
        }
    }
}
