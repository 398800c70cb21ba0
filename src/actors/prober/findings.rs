//! What a probe has found beside the watermarks, and how all of it is recorded.

use super::continuity::Gap;
use crate::event::Mark;
use crate::holes::{Evidence, Loss};
use crate::kafka::Watermarks;
use crate::postgres::ledger::{self, Position, Topic};
use crate::postgres::queue::{self, Advance};
use crate::postgres::{Result, Tx, dead_letters, feed};
use crate::time::Time;

/// Where a partition is to be read from, as a new source.
pub(super) struct Restart {
    pub partition: i32,
    pub offset: i64,
}

#[derive(Default)]
pub(super) struct Findings {
    pub is_new_topic: bool,
    pub restarts: Vec<Restart>,
    /// Partitions whose new leader has all that was read from an earlier one.
    pub confirmed: Vec<i32>,
    /// What the last probe saw, and is gone with the log that it was in.
    pub lost: Vec<Gap>,
    /// What retention has dropped, each with how late its records may have been, if they matter.
    pub expired: Vec<(Gap, Option<Time>)>,
    pub evidence: Evidence,
}

/// One probe, to be recorded in one transaction. No position moves if another prober has been quicker.
pub(super) struct Probe<'a> {
    pub topic_name: &'a str,
    pub at: Time,
    /// As it was before the probe.
    pub recorded: Option<&'a Topic>,
    pub found: &'a Watermarks,
    pub findings: Findings,
}

impl Probe<'_> {
    /// Returns whether a position may have been made or moved.
    pub async fn record(mut self, tx: &Tx) -> Result<bool> {
        if self.has_outdated_loss(tx).await? {
            return Ok(false);
        }
        let moves_positions = self.starts_partitions() || !self.findings.expired.is_empty();
        let incarnation = match self.recorded {
            Some(topic) if !self.findings.is_new_topic => self.continue_topic(tx, topic).await?,
            _ => self.begin_topic(tx).await?,
        };
        if let Some(incarnation) = incarnation {
            self.note_lost(tx).await?;
            feed::append_evidence(tx, &self.findings.evidence).await?;
            ledger::record_probe(tx, incarnation, self.at, &self.found.ends).await?;
        }
        Ok(moves_positions)
    }

    /// What a log has lost is judged against the last probe. If a later one has overtaken this, the next must judge.
    async fn has_outdated_loss(&self, tx: &Tx) -> Result<bool> {
        let finds_loss = !self.findings.restarts.is_empty() || !self.findings.lost.is_empty();
        match self.recorded {
            Some(topic) if finds_loss => ledger::has_probe_after(tx, topic.probed_at).await,
            _ => Ok(false),
        }
    }

    fn starts_partitions(&self) -> bool {
        let known = self.recorded.map_or(0, |topic| topic.positions.len());
        !self.findings.restarts.is_empty() || self.found.ends.len() > known
    }

    /// An offset in the log that the probe found.
    fn mark(&self, partition: i32, offset: i64) -> Mark {
        let end = self.found.ends[partition as usize];
        Mark { offset, ..end }
    }

    fn first_position(&self, restart: &Restart, incarnation: i64) -> Position {
        Position {
            incarnation,
            next: self.mark(restart.partition, restart.offset),
            history_end: self.found.ends[restart.partition as usize].offset,
        }
    }

    /// Returns the topic's incarnation, unless another prober has changed it.
    async fn begin_topic(&self, tx: &Tx) -> Result<Option<i64>> {
        let topic = Topic {
            name: self.topic_name.to_owned(),
            id: self.found.topic_id.clone(),
            cluster_id: self.found.cluster_id.clone(),
            incarnation: ledger::next_incarnation(tx).await?,
            ..Topic::default()
        };
        if !ledger::begin_topic(tx, &topic, self.recorded.map(|old| old.incarnation)).await? {
            return Ok(None);
        }
        for restart in &self.findings.restarts {
            let position = self.first_position(restart, topic.incarnation);
            ledger::start_partition(tx, restart.partition, position, None).await?;
        }
        let starts: Vec<i64> = self.findings.restarts.iter().map(|restart| restart.offset).collect();
        let anew = self.recorded.is_some();
        tracing::info!(topic = topic.name, ?starts, anew, "found the topic");
        Ok(Some(topic.incarnation))
    }

    /// Returns the topic's incarnation, unless another prober has changed it.
    async fn continue_topic(&mut self, tx: &Tx, topic: &Topic) -> Result<Option<i64>> {
        let cluster_id = &self.found.cluster_id;
        if self.starts_partitions() || topic.cluster_id != *cluster_id {
            if !ledger::hold_topic(tx, topic.incarnation, cluster_id).await? {
                return Ok(None);
            }
            self.start_added(tx, topic).await?;
            self.restart_cut_back(tx, topic).await?;
        }
        for &partition in &self.findings.confirmed {
            let at = partition as usize;
            ledger::confirm_position(tx, partition, topic.positions[at], self.found.ends[at].leader_epoch).await?;
        }
        self.skip_expired(tx, topic).await?;
        Ok(Some(topic.incarnation))
    }

    /// An added partition is read from its very start.
    async fn start_added(&self, tx: &Tx, topic: &Topic) -> Result<()> {
        for partition in topic.positions.len() as i32..self.found.ends.len() as i32 {
            let position = Position {
                incarnation: topic.incarnation,
                next: self.mark(partition, 0),
                history_end: 0,
            };
            ledger::start_partition(tx, partition, position, None).await?;
        }
        Ok(())
    }

    async fn restart_cut_back(&self, tx: &Tx, topic: &Topic) -> Result<()> {
        for restart @ &Restart { partition, offset } in &self.findings.restarts {
            let position = self.first_position(restart, ledger::next_incarnation(tx).await?);
            let replaces = topic.positions[partition as usize].incarnation;
            if ledger::start_partition(tx, partition, position, Some(replaces)).await? {
                tracing::warn!(partition, offset, "a partition's log was cut back, and is read again");
            }
        }
        Ok(())
    }

    async fn skip_expired(&mut self, tx: &Tx, topic: &Topic) -> Result<()> {
        for (gap, until) in std::mem::take(&mut self.findings.expired) {
            let skip = Advance {
                incarnation: topic.positions[gap.partition as usize].incarnation,
                partition: gap.partition,
                from: gap.offsets.start,
                to: self.mark(gap.partition, gap.offsets.end),
                records: None,
            };
            // A reader may have queued them since the ledger was read.
            if queue::advance(tx, &[skip]).await?.moved == [true] {
                bury_gap(tx, &gap, "Kafka expired them").await?;
                if let Some(until) = until {
                    self.findings.evidence.add_loss(Loss::Expired(gap.partition), until);
                }
            }
        }
        Ok(())
    }

    async fn note_lost(&mut self, tx: &Tx) -> Result<()> {
        let seen_at = self.recorded.map_or(self.at, |topic| topic.probed_at);
        for gap in &self.findings.lost {
            bury_gap(tx, gap, "the topic was made anew or cut back").await?;
            self.findings.evidence.add_loss(Loss::CutBack(gap.partition), seen_at);
        }
        Ok(())
    }
}

async fn bury_gap(tx: &Tx, gap: &Gap, why: &str) -> Result<()> {
    let partition = gap.partition;
    let first = gap.offsets.start;
    let last = gap.offsets.end - 1;
    let cause = format!(
        "a gap: records were lost unread, because {why} (among offsets {first} to {last} of partition {partition})"
    );
    tracing::error!("{cause}");
    dead_letters::bury_loss(tx, Some((partition, first)), &cause, None).await
}
