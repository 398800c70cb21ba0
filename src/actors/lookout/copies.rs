//! Notices a copy of the database whose pods use the same consumer group. Each side would read only
//! some of the partitions.
//!
//! Nothing in a database tells a copy from a failover. But if commits from another epoch keep
//! coming, that database is alive too.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::kafka::Commit;

/// After a failover, pods may each send one last commit from the old epoch. None sends them for this long.
const SHARED_AFTER: Duration = Duration::from_secs(2);
/// Commits that have not changed for this long are left over.
const QUIET_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    #[default]
    InDoubt,
    Alone,
    Shared,
}

/// The commits from other epochs, and when they were seen to change.
#[derive(Default)]
pub(super) struct Sightings {
    /// `None` before the first look.
    known: Option<HashSet<Commit>>,
    /// The last look that found one that was not known, be it the first look.
    last_news: Option<Instant>,
    changing_since: Option<Instant>,
}

impl Sightings {
    pub fn add(&mut self, foreign: HashSet<Commit>, now: Instant) -> Verdict {
        let has_news = foreign.iter().any(|commit| !self.knows(commit));
        let is_empty = foreign.is_empty();
        let is_first_look = self.known.replace(foreign).is_none();
        if has_news {
            self.last_news = Some(now);
            if !is_first_look && now - *self.changing_since.get_or_insert(now) >= SHARED_AFTER {
                return Verdict::Shared;
            }
        } else if is_empty || self.last_news.is_none_or(|last| now - last >= QUIET_AFTER) {
            self.changing_since = None;
            return Verdict::Alone;
        }
        Verdict::InDoubt
    }

    fn knows(&self, commit: &Commit) -> bool {
        self.known.as_ref().is_some_and(|known| known.contains(commit))
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;

    /// One look a second. Each finds these offsets from another epoch, one for each partition.
    fn verdicts<const N: usize>(looks: [&[i64]; N]) -> [Verdict; N] {
        let mut sightings = Sightings::default();
        let mut now = Instant::now();
        looks.map(|offsets| {
            now += Duration::from_secs(1);
            let commit = |(partition, &offset)| Commit {
                partition,
                offset,
                stamp: String::new(),
            };
            sightings.add((0..).zip(offsets).map(commit).collect(), now)
        })
    }

    #[test]
    fn a_group_is_shared_only_if_commits_from_another_epoch_keep_coming() {
        assert_eq!(verdicts([&[]]), [Alone]);
        assert_eq!(verdicts([&[1], &[2], &[3], &[4]]), [InDoubt, InDoubt, InDoubt, Shared]);
        let left_over = verdicts([&[1, 1], &[1], &[1], &[1]]);
        assert_eq!(left_over, [InDoubt, InDoubt, InDoubt, Alone]);
        let last_words = verdicts([&[], &[1, 1], &[1, 2], &[1, 2], &[]]);
        assert_eq!(last_words, [Alone, InDoubt, InDoubt, InDoubt, Alone]);
    }
}
