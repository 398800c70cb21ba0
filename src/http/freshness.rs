//! The gate before every read: no answer comes from a state older than the client allows.

use std::time::{Duration, Instant};

use actix_web::http::header::HeaderName;

use super::Problem;
use crate::actors::Shared;
use crate::cache::{Freshness, View};

pub const AS_OF: HeaderName = HeaderName::from_static("replica-as-of");

const MAX_WAIT: Duration = Duration::from_secs(5);
const HURRY_EVERY: Duration = Duration::from_millis(50);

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
        let freshness = view.freshness().filter(|freshness| freshness.age_at(arrived) <= limit)?;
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
    let Some(freshness) = shared.cache.freshness() else {
        return Problem::unavailable("the pod has not loaded the whole window yet");
    };
    let (age, limit) = (freshness.age_at(Instant::now()).as_secs_f64(), humantime::format_duration(limit));
    Problem::unavailable(format!("the pod is stale: its state is {age:.1}s old, and max_staleness is {limit}"))
        .with(AS_OF, freshness.as_of.to_string())
}
