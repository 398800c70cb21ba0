//! Notices a partition that the group has given to nobody.
//!
//! The pod that deals out the partitions asks the group's coordinator which there are. If that broker is
//! out of date it names too few, and librdkafka sees no reason to deal again.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::kafka::Commit;

/// Longer than the group takes to give up on a pod that has died.
const ORPHANED_AFTER: Duration = Duration::from_secs(10);

/// All that shows that some pod holds a partition.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Signs {
    pub partition: i32,
    pub position: i64,
    pub commit: Option<Commit>,
}

/// Since when each partition that has unread records has shown the same signs.
#[derive(Default)]
pub(super) struct Orphans(HashMap<Signs, Instant>);

impl Orphans {
    /// Takes the partitions that have unread records, and returns the first that nobody holds.
    pub fn find(&mut self, behind: impl Iterator<Item = Signs>, now: Instant) -> Option<i32> {
        let with_time = |signs: Signs| {
            let since = self.0.get(&signs).copied().unwrap_or(now);
            (signs, since)
        };
        self.0 = behind.map(with_time).collect();
        let orphans = self.0.iter().filter(|&(_, &since)| now - since >= ORPHANED_AFTER);
        orphans.map(|(signs, _)| signs.partition).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_an_orphan_only_if_it_is_neither_read_nor_committed() {
        let (mut orphans, start) = (Orphans::default(), Instant::now());
        let found = [0, 5, 10].map(|second| {
            let signs = |partition, position, stamp: u64| Signs {
                partition,
                position,
                commit: Some(Commit {
                    partition,
                    offset: 0,
                    stamp: stamp.to_string(),
                }),
            };
            let behind = [signs(0, second as i64, 0), signs(1, 0, second), signs(2, 0, 0)];
            orphans.find(behind.into_iter(), start + Duration::from_secs(second))
        });
        assert_eq!(found, [None, None, Some(2)]);
    }
}
