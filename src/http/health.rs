//! `/healthz`, `/readyz` and `/metrics`.

use std::time::Duration;

use actix_web::HttpResponse;
use serde_json::json;

use super::{Problem, freshness};
use crate::actors::Shared;

pub fn healthz(shared: &Shared) -> Result<HttpResponse, Problem> {
    match shared.health.fault() {
        Some(fault) => Err(Problem::unavailable(fault)),
        None => Ok(HttpResponse::Ok().json(json!({"status": "alive"}))),
    }
}

/// A pod that goes stale stays ready: an outage hits all pods, and their 503s say more than no pod at all.
pub fn readyz(shared: &Shared, bound: Option<Duration>) -> Result<HttpResponse, Problem> {
    if shared.is_draining() {
        return Err(Problem::unavailable("the pod is shutting down"));
    }
    if !shared.is_ready() {
        return Err(freshness::stale(shared, shared.config.cache.max_staleness));
    }
    match bound {
        Some(bound) if shared.staleness().is_none_or(|age| age > bound) => Err(freshness::stale(shared, bound)),
        _ => Ok(HttpResponse::Ok().json(json!({"status": "ready"}))),
    }
}

pub fn metrics(shared: &Shared) -> Result<HttpResponse, Problem> {
    let metrics = &shared.metrics;
    metrics.ready.set(shared.is_ready().into());
    metrics
        .staleness
        .set(shared.staleness().unwrap_or(shared.started.elapsed()).as_secs_f64());
    metrics
        .max_staleness
        .set(shared.config.cache.max_staleness.as_secs_f64());
    metrics.answer_cache_bytes.set(shared.cache.answers.bytes() as i64);
    {
        let view = shared.cache.view(shared.clock.now());
        metrics.last_event.set(view.newest_event().seconds());
        metrics.cache_entries.set(view.carts().count() as i64);
        metrics.cache_bytes.set(view.bytes() as i64);
    }
    let pool = shared.database.pool_status();
    for (state, count) in [
        ("busy", pool.size.saturating_sub(pool.available)),
        ("idle", pool.available),
        ("awaited", pool.waiting),
    ] {
        metrics.pool_connections.with_label_values(&[state]).set(count as i64);
    }
    Ok(HttpResponse::Ok()
        .content_type("text/plain; version=0.0.4; charset=utf-8")
        .body(metrics.text().map_err(Problem::internal)?))
}
