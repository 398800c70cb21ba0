//! The status page, and the report that it polls.

use std::cmp::Reverse;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Problem;
use super::freshness::behind;
use crate::actors::{Shared, Status};
use crate::event::Outcome;
use crate::postgres::{Mode, dead_letters};

const STYLE: &str = include_str!("status/page.css");
const SCRIPT: &str = include_str!("status/page.js");
const BUSIEST: usize = 8;

/// Holds no data, so it needs no token. Its policy lets nothing run but its own script.
pub fn page() -> HttpResponse {
    let hash = |text: &str| BASE64_STANDARD.encode(openssl::sha::sha256(text.as_bytes()));
    let policy = format!(
        "default-src 'none'; connect-src 'self'; img-src data:; style-src 'sha256-{}'; script-src 'sha256-{}'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        hash(STYLE),
        hash(SCRIPT)
    );
    let page = include_str!("status/page.html")
        .replacen("/*style*/", STYLE, 1)
        .replacen("/*script*/", SCRIPT, 1);
    HttpResponse::Ok()
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, policy))
        .body(page)
}

pub async fn report(shared: &Shared) -> Result<HttpResponse, Problem> {
    let causes = tokio::time::timeout(Duration::from_millis(500), causes(shared))
        .await
        .ok()
        .flatten();
    let (config, status) = (&shared.config, shared.status.borrow().clone());
    let source = config
        .topic()
        .map_or("events by POST".to_owned(), |topic| format!("topic {topic}"));
    let mut report = json!({
        "about": format!("{} · {source}", env!("CARGO_PKG_VERSION")),
        "list_name": config.http.list_name,
        "id": config.rules().id,
        "id_parameter": config.rules().id.parameter(),
        "window": humantime::format_duration(config.cache.window).to_string(),
        "staleness": shared.staleness().map(|age| age.as_secs_f64()),
        "max_staleness": config.cache.max_staleness.as_secs_f64(),
        "behind": behind(shared).map(|(stage, why)| json!({"stage": stage, "why": why})),
        "stages": stages(shared, status.as_ref()),
        "dead_letters": status.map_or(0, |status| status.dead_letters),
        "causes": causes,
    });

    let now = shared.clock.now();
    let view = shared.cache.view(now);
    report["carts"] = view.carts().count().into();
    report["newest_event_age"] = (view.newest_event().0 > 0)
        .then(|| now.since(view.newest_event()).as_secs_f64())
        .into();
    let indexes = config.rules().indexes.iter().enumerate().map(|(index, (name, field))| {
        let mut groups: Vec<_> = view
            .carts()
            .groups(index)
            .map(|(key, group)| (Reverse(group.totals.count), key))
            .collect();
        let count = groups.len();
        if count > BUSIEST {
            groups.select_nth_unstable(BUSIEST);
            groups.truncate(BUSIEST);
        }
        groups.sort_unstable();
        let busiest = groups
            .iter()
            .map(|(count, key)| json!({"key": String::from_utf8_lossy(key), "count": count.0}));
        json!({"name": name, "parameter": field.parameter(), "groups": count, "busiest": busiest.collect::<Value>()})
    });
    report["indexes"] = indexes.collect();
    Ok(HttpResponse::Ok()
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .json(report))
}

/// Each stage with a running total, from which the page takes its rate.
fn stages(shared: &Shared, status: Option<&Status>) -> Value {
    let metrics = &shared.metrics;
    let queued = |source| metrics.records_queued.with_label_values(&[source]).get();
    let written = Outcome::ALL
        .into_iter()
        .filter(|&outcome| outcome != Outcome::Refused)
        .map(|outcome| metrics.events(outcome).get());
    let (backlog, pool) = (
        status.map(|status| status.backlog).unwrap_or_default(),
        shared.database.pool_status(),
    );
    let topic = shared.config.topic().map_or("not in use".to_owned(), |_| {
        format!("{} unread", status.map_or(0, Status::unread))
    });
    let stages = [
        ("Kafka", queued("kafka"), "read/s", topic),
        (
            "Queue",
            queued("kafka") + queued("post"),
            "in/s",
            format!("{} tasks", backlog.tasks),
        ),
        (
            "Workers",
            metrics.records_decoded.get(),
            "decoded/s",
            format!("oldest {:.1} s", backlog.oldest.as_secs_f64()),
        ),
        (
            "Postgres",
            written.sum(),
            "written/s",
            format!("{} waiting", pool.waiting),
        ),
        (
            "Cache",
            metrics.cache_changes.get(),
            "changes/s",
            format!("{:.1} MB", shared.cache.view(shared.clock.now()).bytes() as f64 / 1e6),
        ),
        (
            "HTTP",
            metrics.answer_hits.get() + metrics.answer_misses.get(),
            "reads/s",
            format!("{} watching", metrics.watchers.get()),
        ),
    ];
    stages
        .into_iter()
        .map(|(name, total, unit, backlog)| json!({"name": name, "total": total, "unit": unit, "backlog": backlog}))
        .collect()
}

/// `None` while Postgres is away.
async fn causes(shared: &Shared) -> Option<Value> {
    if shared.status.borrow().as_ref()?.dead_letters == 0 {
        return Some(json!([]));
    }
    let tx = shared.database.begin(Mode::Lazy).await.ok()?;
    let causes = dead_letters::causes(&tx).await.ok()?;
    tx.commit().await.ok()?;
    Some(
        causes
            .into_iter()
            .map(|(cause, count)| json!({"cause": cause, "count": count}))
            .collect(),
    )
}
