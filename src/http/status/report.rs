//! `/status.json`. `page.js` declares the same types.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use serde::Serialize;
use tokio::sync::Mutex;

use crate::cache::{Cache, Index, Summary};
use crate::config::Config;
use crate::diagnosis::{Behind, Diagnoser, Observation};
use crate::event::{Field, Outcome};
use crate::holes::HoleReport;
use crate::http::endpoint::Request;
use crate::http::problem::Problem;
use crate::metrics::Metrics;
use crate::postgres::dead_letters::{self, Cause};
use crate::postgres::{Database, Mode};
use crate::runtime::Offload;
use crate::time::Clock;

const BUSIEST_GROUPS: usize = 8;
/// Ranking more groups than this is done on another thread.
const LIGHT_GROUPS: usize = 4096;
/// The rest of the report matters most when Postgres is away.
const CAUSES_TIMEOUT: Duration = Duration::from_millis(500);

/// It reports on the whole pod, and changes nothing.
#[derive(Clone)]
pub struct Reporter {
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
    pub cache: Cache,
    pub clock: Arc<Clock>,
    pub diagnoser: Diagnoser,
    /// A follower has none.
    pub database: Option<Database>,
    /// Held while Postgres is asked, so that any number of open pages take one connection.
    pub asking: Arc<Mutex<()>>,
    pub offload: Offload,
}

/// Times are in seconds.
#[derive(Serialize)]
struct Report<'a> {
    about: String,
    list_name: &'a str,
    id: &'a Field,
    id_parameter: String,
    window: String,
    staleness: Option<f64>,
    max_staleness: f64,
    behind: Option<Behind>,
    holes: Vec<HoleReport>,
    stages: Vec<StageReport>,
    dead_letters: i64,
    /// `None` while Postgres is away.
    causes: Option<Vec<Cause>>,
    carts: usize,
    newest_event_age: Option<f64>,
    indexes: Vec<IndexReport<'a>>,
}

#[derive(Serialize)]
struct StageReport {
    name: &'static str,
    /// A running total, from which the page takes the rate.
    total: u64,
    unit: &'static str,
    backlog: String,
}

#[derive(Serialize)]
struct IndexReport<'a> {
    name: &'a str,
    parameters: Vec<String>,
    groups: usize,
    busiest: Vec<GroupReport>,
}

#[derive(Serialize)]
struct GroupReport {
    /// Its values, joined by NUL.
    key: String,
    count: usize,
}

impl Reporter {
    pub(in crate::http) async fn report(&self, _: Request) -> Result<HttpResponse, Problem> {
        let config = &self.config;
        let observation = self.diagnoser.observations.latest();
        let causes = tokio::time::timeout(CAUSES_TIMEOUT, self.causes(observation.as_deref())).await;
        let indexes = self.indexes().await?;
        let summary = self.cache.summary();
        let staleness = self.cache.staleness();
        let source = match (&config.upstream, config.topic()) {
            (Some(upstream), _) => format!("follows {}", upstream.link.url()),
            (None, Some(topic)) => format!("topic {topic}"),
            (None, None) => "events by POST".to_owned(),
        };
        let now = self.clock.now();
        let report = Report {
            about: format!("{} · {source}", env!("CARGO_PKG_VERSION")),
            list_name: &config.http.list_name,
            id: &config.rules().id,
            id_parameter: config.rules().id.parameter(),
            window: humantime::format_duration(config.cache.window).to_string(),
            staleness: staleness.map(|age| age.as_secs_f64()),
            max_staleness: config.cache.max_staleness.as_secs_f64(),
            behind: self.diagnoser.behind(staleness),
            holes: self.cache.holes().report(now, self.cache.cutoff(now, None)),
            stages: self.stages(observation.as_deref(), &summary),
            dead_letters: observation.map_or(0, |seen| seen.dead_letters),
            causes: causes.ok().flatten(),
            carts: summary.carts,
            newest_event_age: summary.newest_event.map(|time| now.since(time).as_secs_f64()),
            indexes,
        };
        Ok(HttpResponse::Ok().json(report))
    }

    async fn causes(&self, observation: Option<&Observation>) -> Option<Vec<Cause>> {
        if self.database.is_none() || observation?.dead_letters == 0 {
            return Some(Vec::new());
        }
        let _asking = self.asking.lock().await;
        let tx = self.database.as_ref()?.begin(Mode::Lazy).await.ok()?;
        let causes = dead_letters::commonest_causes(&tx).await.ok()?;
        tx.commit().await.ok()?;
        Some(causes)
    }

    async fn indexes(&self) -> Result<Vec<IndexReport<'_>>, Problem> {
        let mut reports = Vec::new();
        for (number, (name, fields)) in self.config.rules().indexes.iter().enumerate() {
            let index = self.cache.index(number);
            let groups = index.group_count();
            reports.push(IndexReport {
                name,
                parameters: fields.parameters(),
                groups,
                busiest: self
                    .offload
                    .run_if(groups > LIGHT_GROUPS, move || busiest(&index))
                    .await?,
            });
        }
        Ok(reports)
    }

    fn stages(&self, observation: Option<&Observation>, cache: &Summary) -> Vec<StageReport> {
        let metrics = &self.metrics;
        let read = metrics.reader.records_queued.get();
        let queued = read + metrics.posts.records_queued.get();
        let decoded = metrics.worker.records_decoded.get();
        let merged = Outcome::ALL.into_iter().filter(|&outcome| outcome != Outcome::Refused);
        let written = merged.map(|outcome| metrics.writer.events.with(outcome).get()).sum();
        let changes = metrics.refresher.changes.get();
        let reads = metrics.reads.hits.get() + metrics.reads.misses.get();

        let unread = match self.config.topic() {
            Some(_) => format!("{} unread", observation.map_or(0, |seen| seen.ledger.unread())),
            None => "not in use".to_owned(),
        };
        let backlog = observation.map(|seen| seen.backlog).unwrap_or_default();
        let oldest = backlog.oldest.as_secs_f64();
        let waiting = self
            .database
            .as_ref()
            .map_or(0, |database| database.pool_status().waiting);
        let megabytes = cache.bytes as f64 / 1e6;
        let stage = |name, total, unit, backlog| StageReport {
            name,
            total,
            unit,
            backlog,
        };
        let mut stages = match &self.config.upstream {
            Some(_) => vec![stage(
                "Upstream",
                changes,
                "changes/s",
                format!("{} loads", metrics.refresher.full_refreshes.get()),
            )],
            None => vec![
                stage("Kafka", read, "read/s", unread),
                stage("Queue", queued, "in/s", format!("{} tasks", backlog.tasks)),
                stage("Workers", decoded, "decoded/s", format!("oldest {oldest:.1} s")),
                stage("Postgres", written, "written/s", format!("{waiting} waiting")),
            ],
        };
        stages.extend([
            stage("Cache", changes, "changes/s", format!("{megabytes:.1} MB")),
            stage("HTTP", reads, "reads/s", format!("{} watching", metrics.watchers.get())),
        ]);
        stages
    }
}

fn busiest(index: &Index) -> Vec<GroupReport> {
    let mut ranked: Vec<_> = index
        .groups()
        .map(|group| (Reverse(group.count()), group.key()))
        .collect();
    if ranked.len() > BUSIEST_GROUPS {
        ranked.select_nth_unstable(BUSIEST_GROUPS);
        ranked.truncate(BUSIEST_GROUPS);
    }
    ranked.sort_unstable();
    let report = |(Reverse(count), key)| GroupReport {
        key: String::from_utf8_lossy(key).into_owned(),
        count,
    };
    ranked.into_iter().map(report).collect()
}
