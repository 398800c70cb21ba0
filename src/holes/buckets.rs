//! How many Kafka records came, and how many were refused, by time.
//!
//! Recent buckets are a second wide, and older ones wider, so a year takes about 1,300. Their bounds
//! depend only on the newest time, and so not on the order in which counts were added.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// A bucket that is wider than a second is older than this many times its width.
const WIDTHS_IN_AGE: i64 = 64;

/// Signed, since a replay takes a refusal back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Counts {
    pub records: i64,
    pub refused: i64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.refused += other.refused;
    }
}

pub(super) struct Bucket {
    pub first: Time,
    pub last: Time,
    pub counts: Counts,
}

/// By their first second.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Buckets(BTreeMap<i64, Counts>);

/// The first second and the width of the bucket that a second is in.
fn bounds(second: i64, newest: i64) -> (i64, i64) {
    let mut doublings = 0;
    while (newest >> (doublings + 1)) - (second >> (doublings + 1)) > WIDTHS_IN_AGE {
        doublings += 1;
    }
    (second >> doublings << doublings, 1 << doublings)
}

impl Buckets {
    fn newest(&self) -> i64 {
        self.0.last_key_value().map_or(0, |(&second, _)| second)
    }

    pub fn add(&mut self, time: Time, counts: Counts) {
        *self.0.entry(time.millis().div_euclid(1000)).or_default() += counts;
    }

    /// Also widens the buckets that have grown old.
    pub fn merge(&mut self, other: &Self) {
        let newest = self.newest().max(other.newest());
        let mut own = BTreeMap::new();
        if newest > self.newest() {
            own = std::mem::take(&mut self.0);
        }
        for (&second, &counts) in own.iter().chain(&other.0) {
            let (first, _) = bounds(second, newest);
            *self.0.entry(first).or_default() += counts;
        }
    }

    /// What takes back every refusal in these.
    pub fn pardon(&self) -> Self {
        let with_refusals = self.0.iter().filter(|(_, counts)| counts.refused > 0);
        let taken_back = with_refusals.map(|(&second, counts)| {
            let refused = -counts.refused;
            (second, Counts { records: 0, refused })
        });
        Self(taken_back.collect())
    }

    /// Only for buckets that `merge` has made.
    pub fn newest_first(&self) -> impl Iterator<Item = Bucket> {
        let newest = self.newest();
        let time = |second: i64| Time::from_millis(second.saturating_mul(1000));
        self.0.iter().rev().map(move |(&second, &counts)| {
            let (first, width) = bounds(second, newest);
            Bucket {
                first: time(first),
                last: time(first + width),
                // A refusal may have been both accepted and replayed.
                counts: Counts {
                    refused: counts.refused.max(0),
                    ..counts
                },
            }
        })
    }
}
