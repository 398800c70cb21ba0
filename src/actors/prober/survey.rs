//! Asks Kafka whatever the watermarks leave open. In a steady topic that is nothing. Everything here blocks.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::continuity::{
    Gap, Standing, dropped_until, expired_unread, expired_until, standing, unread, unread_before_cut,
};
use super::findings::{Findings, Restart};
use crate::event::Mark;
use crate::holes::Loss;
use crate::kafka::{Peek, Retention, Start, TopicClient, Watermarks};
use crate::postgres::ledger::Topic;
use crate::time::Time;

const EXPIRED_MEANWHILE: &str = "Kafka: records expired while the topic was being probed";

/// One probe's further questions.
pub(super) struct Survey<'a> {
    pub client: &'a TopicClient,
    pub found: &'a Watermarks,
    pub now: Time,
    pub start: Start,
    /// How far back [`Start::Retention`] goes.
    pub store_retention: Duration,
}

/// Partitions, by what their leaders have of a mark that might not have held.
#[derive(Default)]
struct Checked {
    confirmed: Vec<i32>,
    cut_off: Vec<i32>,
}

impl Survey<'_> {
    /// For a topic that has not been seen before, or is no longer the `old` one.
    pub fn new_topic(&self, old: Option<&Topic>) -> Result<Findings> {
        let starts = self.starts()?;
        let mut findings = Findings {
            is_new_topic: true,
            lost: old.map(unread).unwrap_or_default(),
            ..Findings::default()
        };
        let mut shortened = Vec::new();
        for (partition, (&offset, &first)) in (0..).zip(starts.iter().zip(&self.found.firsts)) {
            findings.restarts.push(Restart { partition, offset });
            if offset > first {
                findings
                    .evidence
                    .add_loss(Loss::Forgotten, self.now - self.store_retention);
            } else if first > 0 {
                shortened.push(partition);
            }
        }
        for (partition, until) in self.dropped_before(&shortened)? {
            findings.evidence.add_loss(Loss::ShortRetention(partition), until);
        }
        Ok(findings)
    }

    /// For a topic that continues.
    pub fn same_topic(&self, recorded: &Topic) -> Result<Findings> {
        let positions = self.check((0..).zip(recorded.positions.iter().map(|position| position.next)))?;
        let ends = self.check((0..).zip(recorded.ends.iter().copied()))?;
        let lost = |&partition: &i32| unread_before_cut(recorded, partition);
        Ok(Findings {
            restarts: self.restarts(&positions.cut_off)?,
            confirmed: positions.confirmed,
            lost: ends.cut_off.iter().filter_map(lost).collect(),
            expired: self.expired(recorded)?,
            ..Findings::default()
        })
    }

    /// Where to read each partition from, with no position in it.
    fn starts(&self) -> Result<Vec<i64>> {
        Ok(match self.start {
            Start::Earliest => self.found.firsts.clone(),
            Start::Retention => self
                .client
                .offsets_at(self.now - self.store_retention, &self.found.ends)?,
        })
    }

    /// A log that was cut back is a new source, and null values meet their states only within one.
    /// So it is read from where a new schema would start, and not just from the cut.
    fn restarts(&self, partitions: &[i32]) -> Result<Vec<Restart>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let starts = self.starts()?;
        let restart = |&partition: &i32| Restart {
            partition,
            offset: starts[partition as usize],
        };
        Ok(partitions.iter().map(restart).collect())
    }

    fn check(&self, marks: impl Iterator<Item = (i32, Mark)>) -> Result<Checked> {
        let mut checked = Checked::default();
        let mut doubted = Vec::new();
        for (partition, mark) in marks {
            let at = partition as usize;
            match standing(mark, self.found.firsts[at], self.found.ends[at]) {
                Standing::Holds => {}
                Standing::InDoubt => doubted.push((partition, mark)),
                Standing::CutOff => checked.cut_off.push(partition),
            }
        }
        let peeks = self.client.peek(&doubted)?;
        if peeks.contains(&Peek::Gone) {
            self.check_nothing_expired(&doubted)?;
        }
        for ((partition, _), peek) in doubted.into_iter().zip(peeks) {
            match peek {
                Peek::Gone => checked.cut_off.push(partition),
                Peek::Record(_) | Peek::End => checked.confirmed.push(partition),
            }
        }
        Ok(checked)
    }

    /// That looks the same to a peek as a log that was cut back. The next probe will see it for what it is.
    fn check_nothing_expired(&self, marks: &[(i32, Mark)]) -> Result<()> {
        let firsts = self.client.watermarks()?.firsts;
        let is_there = |&(partition, mark): &(i32, Mark)| firsts.get(partition as usize) <= Some(&mark.offset);
        ensure!(marks.iter().all(is_there), EXPIRED_MEANWHILE);
        Ok(())
    }

    fn expired(&self, recorded: &Topic) -> Result<Vec<(Gap, Option<Time>)>> {
        let gaps = expired_unread(recorded, self.found);
        if gaps.is_empty() {
            return Ok(Vec::new());
        }
        let retention = self.client.retention()?;
        let partitions: Vec<i32> = gaps.iter().map(|gap| gap.partition).collect();
        let until =
            |oldest: Option<Time>| expired_until(&retention, oldest.unwrap_or(self.now), recorded.probed_at, self.now);
        let untils = self.oldest_records(&partitions)?.into_iter().map(until);
        Ok(gaps.into_iter().zip(untils).collect())
    }

    /// Those of the partitions whose dropped records may have mattered, each with how late they may have been.
    fn dropped_before(&self, partitions: &[i32]) -> Result<Vec<(i32, Time)>> {
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let retention = self.client.retention()?;
        if let Retention::Unreadable(cause) = &retention {
            tracing::warn!(
                cause,
                "the topic's settings cannot be read (that takes DescribeConfigs on it), \
                 so whether it has dropped records of the window is not known"
            );
        }
        // One that has no record at all has been idle for long.
        let dropped = |(&partition, oldest): (&i32, Option<Time>)| {
            Some((partition, dropped_until(&retention, oldest?, self.now)?))
        };
        let oldest = self.oldest_records(partitions)?;
        Ok(partitions.iter().zip(oldest).filter_map(dropped).collect())
    }

    /// The time of each partition's first record, if it has one.
    fn oldest_records(&self, partitions: &[i32]) -> Result<Vec<Option<Time>>> {
        let first = |&partition: &i32| {
            let offset = self.found.firsts[partition as usize];
            let leader_epoch = Mark::NO_EPOCH;
            (partition, Mark { offset, leader_epoch })
        };
        let peeks = self.client.peek(&Vec::from_iter(partitions.iter().map(first)))?;
        ensure!(!peeks.contains(&Peek::Gone), EXPIRED_MEANWHILE);
        let time = |peek| match peek {
            Peek::Record(time) => Some(time.map_or(self.now, |time| time.min(self.now))),
            Peek::End | Peek::Gone => None,
        };
        Ok(peeks.into_iter().map(time).collect())
    }
}
