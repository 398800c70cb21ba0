//! Which of the store's writes a state has.

use serde::{Deserialize, Serialize};

/// A write: the low 32 bits of its transaction's id. They wrap around, so a very old write may pass for a new one,
/// which only has its cart sent again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(pub u32);

impl Stamp {
    fn is_before(self, other: Self) -> bool {
        self.0.wrapping_sub(other.0).cast_signed() < 0
    }
}

/// A snapshot of Postgres. Unlike a time, it is exact about transactions that commit late.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Stamps mean something only within one.
    pub epoch: i64,
    /// It has no write from this on.
    pub next: Stamp,
    /// The earlier ones that it lacks, oldest first.
    pub running: Vec<Stamp>,
}

impl Position {
    pub fn has(&self, write: Stamp) -> bool {
        let is_before_all_running = self.running.first().is_some_and(|&oldest| write.is_before(oldest));
        write.is_before(self.next) && (is_before_all_running || !self.running.contains(&write))
    }

    /// Whether it has every write that the other has.
    pub fn covers(&self, other: &Self) -> bool {
        let lacks_none = self.running.iter().all(|&write| !other.has(write));
        self.epoch == other.epoch && !self.next.is_before(other.next) && lacks_none
    }

    /// One that claims no more, and is short however busy the server is.
    pub(super) fn shortened(&self) -> Self {
        const MAX_RUNNING: usize = 16;
        Self {
            epoch: self.epoch,
            next: self.running.get(MAX_RUNNING).copied().unwrap_or(self.next),
            running: self.running.iter().take(MAX_RUNNING).copied().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn position(next: u32, running: impl IntoIterator<Item = u32>) -> Position {
        Position {
            epoch: 1,
            next: Stamp(next),
            running: running.into_iter().map(Stamp).collect(),
        }
    }

    #[test]
    fn a_position_has_the_writes_that_had_ended_also_where_their_numbers_wrap_around() {
        let earlier = position(2, [u32::MAX]);
        assert_eq!(
            [u32::MAX - 1, u32::MAX, 0, 1, 2].map(|write| earlier.has(Stamp(write))),
            [true, false, true, true, false]
        );
        for later in [position(2, []), position(5, [u32::MAX, 3])] {
            assert!(later.covers(&earlier) && !earlier.covers(&later));
        }
        assert!(
            !Position {
                epoch: 2,
                ..earlier.clone()
            }
            .covers(&earlier)
        );
    }

    #[test]
    fn a_shortened_position_claims_no_further_write() {
        let busy = position(1000, (0..100).map(|nth| 2 * nth));
        assert!(busy.shortened().running.len() < 100 && busy.covers(&busy.shortened()));
    }
}
