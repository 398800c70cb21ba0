//! For how long an answer stays right while nothing changes but the time.

use crate::time::Time;

/// A read admits the carts updated at its *cutoff* or later. These are the cutoffs that admit the same carts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cutoffs {
    newest_left_out: Time,
    oldest_admitted: Time,
}

impl Cutoffs {
    pub const ANY: Self = Self {
        newest_left_out: Time::MIN,
        oldest_admitted: Time::MAX,
    };

    /// Whether `cutoff` admits a cart of this time. Narrows these to the cutoffs that say the same.
    pub fn admit(&mut self, cutoff: Time, time: Time) -> bool {
        if time >= cutoff {
            self.oldest_admitted = self.oldest_admitted.min(time);
        } else {
            self.newest_left_out = self.newest_left_out.max(time);
        }
        time >= cutoff
    }

    /// Narrows these to the cutoffs that are in both.
    pub fn narrow(&mut self, other: Self) {
        self.newest_left_out = self.newest_left_out.max(other.newest_left_out);
        self.oldest_admitted = self.oldest_admitted.min(other.oldest_admitted);
    }

    pub fn contains(self, cutoff: Time) -> bool {
        self.newest_left_out < cutoff && cutoff <= self.oldest_admitted
    }
}
