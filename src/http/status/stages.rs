//! The boxes of the page's pipeline.

use std::time::Duration;

use serde::Serialize;

use super::report::Reporter;
use crate::diagnosis::Observation;
use crate::event::Outcome;

/// While Kafka is away, the ends that the last probe found stand still.
const PROBE_HOLDS_FOR: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub(super) struct StageReport {
    name: &'static str,
    /// A running total, from which the page takes the rate.
    total: u64,
    unit: &'static str,
    backlog: String,
}

fn stage(name: &'static str, total: u64, unit: &'static str, backlog: Option<String>) -> StageReport {
    StageReport {
        name,
        total,
        unit,
        backlog: backlog.unwrap_or_else(|| "backlog unknown".to_owned()),
    }
}

fn unread(seen: &Observation) -> Option<String> {
    let probe_age = seen.ledger.now.since(seen.ledger.topic.as_ref()?.probed_at);
    (probe_age <= PROBE_HOLDS_FOR).then(|| format!("{} unread", seen.ledger.unread()))
}

impl Reporter {
    pub(super) fn stages(&self, seen: Option<&Observation>) -> Vec<StageReport> {
        let metrics = &self.metrics;
        let changes = metrics.refresher.changes.get();
        let loads = format!("{} loads", metrics.refresher.full_refreshes.get());
        let mut stages = match &self.database {
            Some(database) => self.stages_of_pod(seen, database.pool_status().waiting),
            None => vec![stage("Upstream", changes, "changes/s", Some(loads))],
        };
        let size = match self.cache.standing() {
            Some(_) => format!("{:.1} MB", self.cache.summary().bytes as f64 / 1e6),
            None => "not loaded".to_owned(),
        };
        let reads = metrics.reads.hits.get() + metrics.reads.misses.get();
        let watching = format!("{} watching", metrics.watchers.get());
        stages.push(stage("Cache", changes, "changes/s", Some(size)));
        stages.push(stage("HTTP", reads, "reads/s", Some(watching)));
        stages
    }

    /// `waiting` is how many callers wait for a connection to Postgres.
    fn stages_of_pod(&self, seen: Option<&Observation>, waiting: usize) -> Vec<StageReport> {
        let metrics = &self.metrics;
        let read = metrics.reader.records_queued.get();
        let queued = read + metrics.posts.records_queued.get();
        let decoded = metrics.worker.records_decoded.get();
        let merged = Outcome::ALL.into_iter().filter(|&outcome| outcome != Outcome::Refused);
        let written = merged.map(|outcome| metrics.writer.events.with(outcome).get()).sum();

        let unread = match self.config.topic() {
            Some(_) => seen.and_then(unread),
            None => Some("not in use".to_owned()),
        };
        let tasks = seen.map(|seen| format!("{} tasks", seen.backlog.tasks));
        let oldest = seen.map(|seen| format!("oldest {:.1} s", seen.backlog.oldest.as_secs_f64()));
        vec![
            stage("Kafka", read, "read/s", unread),
            stage("Queue", queued, "in/s", tasks),
            stage("Workers", decoded, "decoded/s", oldest),
            stage("Postgres", written, "written/s", Some(format!("{waiting} waiting"))),
        ]
    }
}
