//! Watches the consumer group's commits. Every pod stamps those of its partitions with its epoch and
//! the time, each second, so they show who is in the group.

mod copies;
mod orphans;

use std::time::{Duration, Instant};

pub(super) use copies::Verdict;

use self::copies::Sightings;
use self::orphans::{Orphans, Signs};
use crate::kafka::{self, Commit, Look, Share};
use crate::postgres::Epoch;
use crate::postgres::ledger::Ledger;

const LOOK_EVERY: Duration = Duration::from_secs(5);
const LOOK_EVERY_IN_DOUBT: Duration = Duration::from_millis(500);

pub(super) fn stamp(ledger: &Ledger) -> String {
    format!("{} {}", ledger.epoch.0, ledger.now)
}

fn is_foreign(commit: &Commit, ledger: &Ledger) -> bool {
    let epoch = commit.stamp.split(' ').next().and_then(|epoch| epoch.parse().ok());
    epoch != Some(ledger.epoch.0)
}

#[derive(Default)]
pub(super) struct Lookout {
    /// What it has seen holds for this one.
    epoch: Epoch,
    look: Option<Look>,
    last_look: Option<Instant>,
    sightings: Sightings,
    orphans: Orphans,
    /// Whether a copy of the database uses the group.
    pub verdict: Verdict,
    /// A partition that has unread records, and that nobody holds.
    pub orphan: Option<i32>,
    /// Why the last look failed.
    pub failure: Option<kafka::Error>,
}

impl Lookout {
    /// Never waits. `ledger` is the latest that the pod has seen.
    pub fn poll(&mut self, share: &Share, ledger: &Ledger) {
        if self.epoch != ledger.epoch {
            *self = Self {
                epoch: ledger.epoch,
                ..Self::default()
            };
        }
        if let Some(look) = self.look.take_if(|look| look.is_finished()) {
            self.last_look = Some(Instant::now());
            let commits = look.finish();
            if let Ok(commits) = &commits {
                self.judge(commits, ledger);
            }
            self.failure = commits.err();
        }
        if !share.has_been_dealt() {
            // Joining may take long, and nobody reads meanwhile.
            self.orphans = Orphans::default();
            self.orphan = None;
        }
        let interval = match self.verdict {
            Verdict::Alone => LOOK_EVERY,
            Verdict::InDoubt | Verdict::Shared => LOOK_EVERY_IN_DOUBT,
        };
        if self.look.is_none() && self.last_look.is_none_or(|last| last.elapsed() >= interval) {
            self.look = Some(share.look_at_commits(ledger.offsets().len()));
        }
    }

    fn judge(&mut self, commits: &[Commit], ledger: &Ledger) {
        let now = Instant::now();
        let foreign = commits.iter().filter(|commit| is_foreign(commit, ledger));
        self.verdict = self.sightings.add(foreign.cloned().collect(), now);

        let partitions = (0..).zip(ledger.offsets()).zip(ledger.lags());
        let behind = partitions
            .filter(|&(_, lag)| lag > 0)
            .map(|((partition, position), _)| Signs {
                partition,
                position,
                commit: commits.iter().find(|commit| commit.partition == partition).cloned(),
            });
        self.orphan = self.orphans.find(behind, now);
    }
}
