//! The gate before every read: no answer comes from a state older than the client allows.

use std::time::{Duration, Instant};

use actix_web::http::header::HeaderName;

use super::Problem;
use crate::actors::Shared;
use crate::cache::{Freshness, View};

pub const AS_OF: HeaderName = HeaderName::from_static("replica-as-of");

const MAX_WAIT: Duration = Duration::from_secs(5);
const HURRY_EVERY: Duration = Duration::from_millis(50);
/// A healthy stage is well within this.
const LATE: Duration = Duration::from_millis(2500);

/// Calls `read` on a state that was at most `bound` old when the request arrived. A client that
/// names its bound is kept waiting for such a state; one that does not is refused at once.
pub async fn read_fresh<T>(
    shared: &Shared,
    arrived: Instant,
    bound: Option<Duration>,
    read: impl Fn(&View) -> T,
) -> Result<(T, Freshness), Problem> {
    let limit = bound.unwrap_or(shared.config.cache.max_staleness);
    let attempt = || {
        let view = shared.cache.view(shared.clock.now());
        let freshness = view
            .freshness()
            .filter(|freshness| freshness.age_at(arrived) <= limit)?;
        Some((read(&view), freshness.clone()))
    };
    if let Some(answer) = attempt() {
        return Ok(answer);
    }
    if bound.is_some() {
        let mut refreshed = shared.refreshed.subscribe();
        let mut hurry = tokio::time::interval(HURRY_EVERY);
        while arrived.elapsed() < MAX_WAIT {
            tokio::select! {
                _ = hurry.tick() => shared.hurry(),
                _ = refreshed.changed() => {}
            }
            if let Some(answer) = attempt() {
                return Ok(answer);
            }
        }
    }
    Err(stale(shared, limit))
}

pub fn stale(shared: &Shared, limit: Duration) -> Problem {
    let cause = match behind(shared) {
        // `/readyz` takes no token, and the reason may name hosts and users.
        Some((stage, _)) if !shared.config.auth.is_local() => format!("; the stage that is behind: {stage}"),
        Some((stage, why)) => format!("; the stage that is behind: {stage} ({why})"),
        None => String::new(),
    };
    let Some(freshness) = shared.cache.freshness() else {
        return Problem::unavailable(format!("the pod does not have the whole window yet{cause}"));
    };
    let (age, limit) = (
        freshness.age_at(Instant::now()).as_secs_f64(),
        humantime::format_duration(limit),
    );
    Problem::unavailable(format!(
        "the pod is stale: its state is {age:.1}s old, and max_staleness is {limit}{cause}"
    ))
    .with(AS_OF, freshness.as_of.to_string())
}

/// The stage that holds back the as-of time, and why. A stalled stage backs up those before it,
/// so the later ones are asked first.
pub fn behind(shared: &Shared) -> Option<(&'static str, String)> {
    let late = LATE.min(shared.config.cache.max_staleness / 2);
    if shared.staleness().is_some_and(|age| age <= 2 * late) {
        return None;
    }
    let because = |actor, fallback: &str| shared.health.trouble(actor).unwrap_or_else(|| fallback.to_owned());
    let status = shared.status.borrow().clone();
    let Some(status) = status.filter(|status| status.taken.elapsed() < late.max(Duration::from_secs(2))) else {
        return Some(("Postgres", because("monitor", "it does not answer")));
    };
    let probed = status
        .ledger
        .topic
        .as_ref()
        .is_some_and(|topic| status.ledger.now.since(topic.probed_at) < late.max(Duration::from_secs(1)));
    Some(if status.backlog.oldest > late {
        ("Workers", because("worker", "tasks wait in the queue"))
    } else if shared.config.kafka.is_some() && !probed {
        ("Kafka", because("prober", "the brokers do not answer"))
    } else if status.unread() > 0 {
        (
            "Kafka",
            because(
                "reader",
                "records wait to be read, or stand behind a producer's open transaction",
            ),
        )
    } else {
        ("Cache", because("refresher", "it is loading from Postgres"))
    })
}
