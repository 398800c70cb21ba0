//! Notices a copy of the database whose pods use the same consumer group. Each side would read only
//! some of the partitions.
//!
//! Nothing in a database tells a copy from a failover. But every pod stamps its commits with its epoch
//! and the time, each second. So if commits from another epoch keep coming, that database is alive too.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::kafka::{Commit, Look, Share};
use crate::postgres::ledger::Ledger;

/// After a failover, pods may each send one last commit from the old epoch. None sends them for this long.
const SHARED_AFTER: Duration = Duration::from_secs(2);
/// Commits that have not changed for this long are left over.
const QUIET_AFTER: Duration = Duration::from_secs(3);

const LOOK_EVERY: Duration = Duration::from_secs(5);
const LOOK_EVERY_IN_DOUBT: Duration = Duration::from_millis(500);

pub(super) fn stamp(ledger: &Ledger) -> String {
    format!("{} {}", ledger.epoch.0, ledger.now)
}

fn is_foreign(commit: &Commit, ledger: &Ledger) -> bool {
    let epoch = commit.stamp.split(' ').next().and_then(|epoch| epoch.parse().ok());
    epoch != Some(ledger.epoch.0)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Verdict {
    #[default]
    InDoubt,
    Alone,
    Shared,
}

/// The commits from other epochs, and when they were seen to change.
#[derive(Default)]
struct Sightings {
    /// `None` before the first look.
    known: Option<HashSet<Commit>>,
    /// The last look that found one that was not known, be it the first look.
    last_news: Option<Instant>,
    changing_since: Option<Instant>,
}

impl Sightings {
    fn add(&mut self, foreign: HashSet<Commit>, now: Instant) -> Verdict {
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

/// Keeps looking at one group's commits.
#[derive(Default)]
pub(super) struct Lookout {
    look: Option<Look>,
    last_look: Option<Instant>,
    sightings: Sightings,
    verdict: Verdict,
}

impl Lookout {
    /// Never waits. `ledger` is the latest that the pod has seen.
    pub fn poll(&mut self, share: &Share, ledger: &Ledger) -> Verdict {
        if let Some(look) = self.look.take_if(|look| look.is_finished()) {
            let commits = look.join().unwrap_or_default().into_iter();
            let foreign = commits.filter(|commit| is_foreign(commit, ledger));
            self.verdict = self.sightings.add(foreign.collect(), Instant::now());
            self.last_look = Some(Instant::now());
        }
        let interval = match self.verdict {
            Verdict::Alone => LOOK_EVERY,
            Verdict::InDoubt | Verdict::Shared => LOOK_EVERY_IN_DOUBT,
        };
        if self.look.is_none() && self.last_look.is_none_or(|last| last.elapsed() >= interval) {
            let partitions = ledger.topic.as_ref().map_or(0, |topic| topic.positions.len());
            self.look = Some(share.look_at_commits(partitions));
        }
        self.verdict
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
