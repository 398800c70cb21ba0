//! `/status.json`. `scripts/state.js` declares the same types.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use serde::Serialize;
use tokio::sync::Mutex;

use super::groups::{GroupReport, busiest};
use super::stages::StageReport;
use crate::cache::Cache;
use crate::config::Config;
use crate::diagnosis::{Behind, Diagnoser, Observation};
use crate::event::Field;
use crate::holes::HoleReport;
use crate::http::endpoint::Request;
use crate::http::problem::Problem;
use crate::metrics::Metrics;
use crate::postgres::dead_letters::{self, Cause};
use crate::postgres::{Database, Mode};
use crate::runtime::Offload;
use crate::time::Clock;

/// Ranking more groups than this is done on another thread.
const LIGHT_GROUPS: usize = 4096;
/// The rest of the report matters most when Postgres is away.
const CAUSES_TIMEOUT: Duration = Duration::from_millis(500);

/// An older look at Postgres says nothing of the present.
const OBSERVATION_HOLDS_FOR: Duration = Duration::from_secs(5);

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

/// Times are in seconds. What the pod does not know is `None`.
#[derive(Serialize)]
struct Report<'a> {
    about: String,
    /// Only a follower has one.
    upstream: Option<&'a str>,
    list_name: &'a str,
    id: &'a Field,
    id_parameter: String,
    window: String,
    staleness: Option<f64>,
    max_staleness: f64,
    behind: Option<Behind>,
    holes: Vec<HoleReport>,
    stages: Vec<StageReport>,
    dead_letters: Option<i64>,
    /// Since the pod started.
    refused_posts: u64,
    causes: Option<Vec<Cause>>,
    carts: Option<usize>,
    newest_event_age: Option<f64>,
    indexes: Vec<IndexReport<'a>>,
}

#[derive(Serialize)]
struct IndexReport<'a> {
    name: &'a str,
    parameters: Vec<String>,
    groups: Option<usize>,
    busiest: Vec<GroupReport>,
}

impl Reporter {
    pub(in crate::http) async fn report(&self, request: Request) -> Result<HttpResponse, Problem> {
        let config = &self.config;
        let latest = self.diagnoser.observations.latest();
        let observation = latest.filter(|seen| seen.taken.elapsed() <= OBSERVATION_HOLDS_FOR);
        let causes = tokio::time::timeout(CAUSES_TIMEOUT, self.causes(observation.as_deref())).await;
        let staleness = self.cache.staleness();
        let is_loaded = staleness.is_some();
        let indexes = self.indexes(request.params.own.unwrap_or_default(), is_loaded).await?;
        let summary = self.cache.summary();
        let refused_posts = self.metrics.http_duration.with_label_values(&["/events", "422"]);
        let source = match (&config.upstream, config.topic()) {
            (Some(_), _) => "a follower".to_owned(),
            (None, Some(topic)) => format!("topic {topic}"),
            (None, None) => "events by POST".to_owned(),
        };
        let now = self.clock.now();
        let report = Report {
            about: format!("{} · {source}", env!("CARGO_PKG_VERSION")),
            upstream: config.upstream.as_ref().map(|upstream| upstream.link.url()),
            list_name: &config.http.list_name,
            id: &config.rules().id,
            id_parameter: config.rules().id.parameter(),
            window: humantime::format_duration(config.cache.window).to_string(),
            staleness: staleness.map(|age| age.as_secs_f64()),
            max_staleness: config.cache.max_staleness.as_secs_f64(),
            behind: self.diagnoser.behind(staleness),
            holes: self.cache.holes().report(now, self.cache.cutoff(now, None)),
            stages: self.stages(observation.as_deref()),
            dead_letters: observation.map(|seen| seen.dead_letters),
            refused_posts: refused_posts.get_sample_count(),
            causes: causes.ok().flatten(),
            carts: is_loaded.then_some(summary.carts),
            newest_event_age: summary
                .newest_event
                .filter(|_| is_loaded)
                .map(|time| now.since(time).as_secs_f64()),
            indexes,
        };
        Ok(HttpResponse::Ok().json(report))
    }

    async fn causes(&self, observation: Option<&Observation>) -> Option<Vec<Cause>> {
        if observation?.dead_letters == 0 {
            return Some(Vec::new());
        }
        let _asking = self.asking.lock().await;
        let tx = self.database.as_ref()?.begin(Mode::Lazy).await.ok()?;
        let causes = dead_letters::commonest_causes(&tx).await.ok()?;
        tx.commit().await.ok()?;
        Some(causes)
    }

    async fn indexes(&self, sought: String, is_loaded: bool) -> Result<Vec<IndexReport<'_>>, Problem> {
        let mut reports = Vec::new();
        for (number, (name, fields)) in self.config.rules().indexes.iter().enumerate() {
            let index = self.cache.index(number);
            let groups = index.group_count();
            let sought = sought.clone();
            let rank = move || busiest(&index, &sought);
            reports.push(IndexReport {
                name,
                parameters: fields.parameters(),
                groups: is_loaded.then_some(groups),
                busiest: if is_loaded {
                    self.offload.run_if(groups > LIGHT_GROUPS, rank).await?
                } else {
                    Vec::new()
                },
            });
        }
        Ok(reports)
    }
}
