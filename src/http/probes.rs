//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::time::Instant;

use actix_web::HttpResponse;
use serde_json::json;

use super::endpoint::Request;
use super::gate::{Demand, Gate};
use super::problem::Problem;
use super::sending::Sending;
use crate::cache::{Answers, Cache};
use crate::diagnosis::Readiness;
use crate::holes::Cause;
use crate::metrics::Metrics;
use crate::postgres::Database;
use crate::runtime::Health;

#[derive(Clone)]
pub struct Probes {
    pub health: Health,
    pub readiness: Readiness,
    pub gate: Gate,
    pub metrics: Arc<Metrics>,
    // These are only measured.
    pub cache: Cache,
    pub answers: Arc<Answers>,
    pub sending: Sending,
    pub database: Option<Database>,
    pub started: Instant,
}

impl Probes {
    pub(super) async fn healthz(&self, _: Request) -> Result<HttpResponse, Problem> {
        match self.health.fault(Instant::now()) {
            Some(fault) => Err(Problem::unavailable(fault)),
            None => Ok(HttpResponse::Ok().json(json!({"status": "alive"}))),
        }
    }

    pub(super) async fn readyz(&self, request: Request) -> Result<HttpResponse, Problem> {
        if self.readiness.is_draining() {
            return Err(Problem::unavailable("the pod is shutting down"));
        }
        let freshness = self.cache.freshness();
        if !self.readiness.is_ready() {
            let cutoff = self.gate.cutoff(None);
            let holes = self.cache.holes();
            if let Some(hole) = holes.met_by(None, cutoff).next().filter(|_| holes.keeps_unready()) {
                return Err(self.gate.refusal_for_hole(hole, cutoff));
            }
            let own_bound = Demand {
                max_staleness: None,
                ..request.params.demand
            };
            return Err(self.gate.refusal(freshness, own_bound));
        }
        if request.params.demand.max_staleness.is_some() {
            self.gate.admit_fresh(freshness, request.params.demand)?;
        }
        Ok(HttpResponse::Ok().json(json!({"status": "ready"})))
    }

    pub(super) async fn metrics(&self, _: Request) -> Result<HttpResponse, Problem> {
        self.set_gauges();
        let text = self.metrics.text().map_err(Problem::internal)?;
        Ok(HttpResponse::Ok()
            .content_type("text/plain; version=0.0.4; charset=utf-8")
            .body(text))
    }

    fn set_gauges(&self) {
        let gauges = &self.metrics.scraped;
        let staleness = self.cache.staleness().unwrap_or(self.started.elapsed());
        let role = if self.database.is_some() { "pod" } else { "follower" };
        gauges.role.with_label_values(&[role]).set(1);
        gauges.ready.set(self.readiness.is_ready().into());
        gauges.staleness.set(staleness.as_secs_f64());
        gauges.max_staleness.set(self.gate.max_staleness.as_secs_f64());

        let cutoff = self.gate.cutoff(None);
        let holes = self.cache.holes();
        for cause in Cause::NAMES {
            let open = holes
                .all()
                .iter()
                .filter(|hole| hole.cause.name() == cause && hole.meets(cutoff));
            gauges.holes.with_label_values(&[cause]).set(open.count() as i64);
        }

        let summary = self.cache.summary();
        gauges
            .last_event
            .set(summary.newest_event.unwrap_or_default().seconds());
        gauges.cache_entries.set(summary.carts as i64);
        gauges.cache_bytes.set((summary.bytes + summary.journal_bytes) as i64);
        gauges.unusable.set(summary.with_unusable_value as i64);
        gauges.answer_cache_bytes.set(self.answers.bytes() as i64);
        gauges.held_bytes.set(self.sending.bytes() as i64);

        let Some(pool) = self.database.as_ref().map(Database::pool_status) else {
            return;
        };
        let busy = pool.size.saturating_sub(pool.available);
        for (state, count) in [("busy", busy), ("idle", pool.available), ("awaited", pool.waiting)] {
            gauges.pool_connections.with_label_values(&[state]).set(count as i64);
        }
    }
}
