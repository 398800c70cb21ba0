//! The status page, and the report that it polls.

use std::cmp::Reverse;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::header;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Problem;
use crate::actors::Shared;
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
    let page = include_str!("status/page.html").replacen("/*style*/", STYLE, 1).replacen("/*script*/", SCRIPT, 1);
    HttpResponse::Ok()
        .content_type("text/html; charset=utf-8")
        .insert_header((header::CONTENT_SECURITY_POLICY, policy))
        .body(page)
}

pub async fn report(shared: &Shared) -> Result<HttpResponse, Problem> {
    let causes = tokio::time::timeout(Duration::from_millis(500), causes(shared)).await.ok().flatten();
    let (config, metrics) = (&shared.config, &shared.metrics);
    let queued = |source| metrics.records_queued.with_label_values(&[source]).get();
    let troubles: serde_json::Map<_, _> =
        shared.health.troubles().into_iter().map(|(actor, cause)| (actor.to_owned(), cause.into())).collect();
    let mut report = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "list_name": config.http.list_name,
        "id": config.rules().id,
        "id_parameter": config.rules().id.parameter(),
        "topic": config.topic(),
        "window": humantime::format_duration(config.cache.window).to_string(),
        "staleness": shared.staleness().map(|age| age.as_secs_f64()),
        "max_staleness": config.cache.max_staleness.as_secs_f64(),
        "troubles": troubles,
        "partitions": metrics.assigned_partitions.get(),
        "totals": {
            "read": queued("kafka"),
            "posted": queued("post"),
            "decoded": metrics.records_decoded.get(),
            "written": Outcome::ALL.iter().filter(|&&outcome| outcome != Outcome::Refused).map(|&outcome| metrics.events(outcome).get()).sum::<u64>(),
            "cached": metrics.cache_changes.get(),
            "answered": metrics.answer_hits.get() + metrics.answer_misses.get(),
        },
        "watchers": metrics.watchers.get(),
        "causes": causes,
    });
    if let Some(status) = &*shared.status.borrow() {
        let topic = status.ledger.topic.as_ref();
        report["postgres_age"] = status.taken.elapsed().as_secs_f64().into();
        report["probe_age"] = topic.map(|topic| status.ledger.now.since(topic.probed_at).as_secs_f64()).into();
        report["lag"] = topic.map(|topic| topic.lags().sum::<i64>()).into();
        report["queue"] = json!({"tasks": status.backlog.tasks, "oldest": status.backlog.oldest.as_secs_f64()});
        report["dead_letters"] = status.dead_letters.into();
    }

    let view = shared.cache.view(shared.clock.now());
    report["carts"] = view.carts().count().into();
    report["newest_event_age"] =
        (view.newest_event().0 > 0).then(|| shared.clock.now().since(view.newest_event()).as_secs_f64()).into();
    let index = |(index, (name, field)): (usize, (&String, &crate::event::Field))| {
        let mut groups: Vec<_> =
            view.carts().groups(index).map(|(key, group)| (Reverse(group.totals.count), key)).collect();
        let count = groups.len();
        if count > BUSIEST {
            groups.select_nth_unstable(BUSIEST);
            groups.truncate(BUSIEST);
        }
        groups.sort_unstable();
        let busiest: Vec<_> =
            groups.iter().map(|(count, key)| json!({"key": String::from_utf8_lossy(key), "count": count.0})).collect();
        json!({"name": name, "parameter": field.parameter(), "groups": count, "busiest": busiest})
    };
    report["indexes"] = config.rules().indexes.iter().enumerate().map(index).collect();
    Ok(HttpResponse::Ok().insert_header((header::CACHE_CONTROL, "no-store")).json(report))
}

/// `None` while Postgres is away.
async fn causes(shared: &Shared) -> Option<Value> {
    if shared.status.borrow().as_ref()?.dead_letters == 0 {
        return Some(json!([]));
    }
    let tx = shared.database.begin(Mode::Lazy).await.ok()?;
    let causes = dead_letters::causes(&tx).await.ok()?;
    tx.commit().await.ok()?;
    Some(causes.into_iter().map(|(cause, count)| json!({"cause": cause, "count": count})).collect())
}
