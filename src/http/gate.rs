//! The gate before every read: no answer comes from a state older than the client allows, or from
//! one that is known to be wrong.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::http::header::HeaderName;
use prometheus::IntCounter;
use tokio::time::{timeout, timeout_at};

use super::problem::Problem;
use crate::actors::messages::ClientWaiting;
use crate::cache::{Cache, Freshness};
use crate::diagnosis::{Behind, Diagnoser};
use crate::holes::Hole;
use crate::query::Query;
use crate::runtime::{Mailbox, Offload};
use crate::time::{Clock, Time};

pub(super) const AS_OF: HeaderName = HeaderName::from_static("replica-as-of");
pub(super) const INCOMPLETE: HeaderName = HeaderName::from_static("replica-incomplete");

/// How long a client that names its bound is kept waiting.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(5);
const REMIND_EVERY: Duration = Duration::from_millis(50);

/// A request's demand: a state that was at most this old when the request arrived.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub arrived: Instant,
    /// `None` is the pod's own bound.
    pub max_staleness: Option<Duration>,
    pub allows_incomplete: bool,
}

/// What an answer that has been let through says of itself.
pub(super) struct Pass {
    pub freshness: Freshness,
    /// The causes of the holes that it meets, if it meets any.
    pub incomplete: Option<String>,
}

impl Pass {
    /// For a 404 or a 503, which say the same.
    pub fn label(self, problem: Problem) -> Problem {
        let problem = problem.with(AS_OF, self.freshness.as_of.to_string());
        match self.incomplete {
            Some(causes) => problem.with(INCOMPLETE, causes),
            None => problem,
        }
    }
}

#[derive(Clone)]
pub struct Gate {
    pub cache: Cache,
    pub clock: Arc<Clock>,
    /// For requests that name no bound.
    pub max_staleness: Duration,
    /// The actors that can bring a later as-of time sooner.
    pub can_hurry: Vec<Mailbox<ClientWaiting>>,
    pub diagnoser: Diagnoser,
    /// Whether a refusal may give an actor's error, which can name hosts and users. `/readyz` takes no token.
    pub shows_errors: bool,
    pub incomplete_reads: IntCounter,
    pub offload: Offload,
}

impl Gate {
    fn bound(&self, demand: Demand) -> Duration {
        demand.max_staleness.unwrap_or(self.max_staleness)
    }

    fn meets(&self, freshness: &Freshness, demand: Demand) -> bool {
        freshness.age_at(demand.arrived) <= self.bound(demand)
    }

    /// All that comes before a read takes its view. Call `admit` on that.
    pub(super) async fn prepare(&self, query: &Arc<Query>, demand: Demand) -> Result<(), Problem> {
        self.wait(demand).await;
        if query.reads_carts() {
            // Boxed, like the wait.
            Box::pin(self.check_fields(query, demand)).await?;
        }
        Ok(())
    }

    /// If the client names its bound, waits a while for a state that meets it. Call `admit` next.
    pub(super) async fn wait(&self, demand: Demand) {
        if demand.max_staleness.is_some() && !self.is_met(demand) {
            // Boxed, or every request would carry the space that waiting takes.
            let deadline = demand.arrived + MAX_WAIT;
            _ = Box::pin(timeout_at(deadline.into(), self.hurry_until(|| self.is_met(demand)))).await;
        }
    }

    fn is_met(&self, demand: Demand) -> bool {
        self.cache
            .freshness()
            .is_some_and(|freshness| self.meets(&freshness, demand))
    }

    /// Wrap it in a timeout.
    pub(super) async fn hurry_until(&self, is_done: impl Fn() -> bool) {
        let mut refreshes = self.cache.refreshes();
        let mut reminders = tokio::time::interval(REMIND_EVERY);
        while !is_done() {
            tokio::select! {
                _ = reminders.tick() => self.hurry(),
                Ok(()) = refreshes.changed() => {}
            }
        }
    }

    /// Waits a while for a state that was read from the store after the request arrived. Returns whether there is one.
    pub(super) async fn wait_for_later_state(&self, arrived: Instant) -> bool {
        let age = || self.cache.standing().map(|standing| standing.read.age_at(arrived));
        // One that is further behind is cut off.
        if age().is_none_or(|age| age > MAX_WAIT) {
            return false;
        }
        timeout(MAX_WAIT, self.hurry_until(|| age() == Some(Duration::ZERO)))
            .await
            .is_ok()
    }

    pub(super) fn hurry(&self) {
        for actor in &self.can_hurry {
            actor.tell(ClientWaiting);
        }
    }

    /// Refuses a query that names a field which the carts do not have.
    async fn check_fields(&self, query: &Arc<Query>, demand: Demand) -> Result<(), Problem> {
        // Only a pod that can answer knows what there is.
        self.admit_fresh(self.cache.freshness(), demand)?;
        self.cache.check_kept(query)?;
        let cutoff = self.cutoff(None);
        if !self.cache.knows_present(query, cutoff) {
            let cache = self.cache.clone();
            let query = query.clone();
            let thread = self.offload.reserve().await?;
            thread.run(move || cache.check_present(&query, cutoff)).await??;
        }
        Ok(())
    }

    /// The earliest `updated_at` that a read admits now.
    pub(super) fn cutoff(&self, within: Option<Duration>) -> Time {
        self.cache.cutoff(self.clock.now(), within)
    }

    /// Lets a read through if its view's freshness and the holes that it meets at `cutoff` suit the demand.
    pub(super) fn admit<'a>(
        &self,
        freshness: Option<Freshness>,
        holes: impl Iterator<Item = &'a Hole>,
        cutoff: Time,
        demand: Demand,
    ) -> Result<Pass, Problem> {
        let freshness = self.admit_fresh(freshness, demand)?;
        let holes: Vec<&Hole> = holes.collect();
        let pass = Pass {
            freshness,
            incomplete: causes(&holes),
        };
        match holes.first() {
            Some(longest) if !demand.allows_incomplete => {
                self.incomplete_reads.inc();
                Err(pass.label(self.refusal_for_hole(longest, cutoff)))
            }
            _ => Ok(pass),
        }
    }

    pub(super) fn refusal_for_hole(&self, hole: &Hole, cutoff: Time) -> Problem {
        let description = hole.describe(self.clock.now(), cutoff);
        Problem::incomplete(format!(
            "the answer would be incomplete. {description} `incomplete=allow` serves it as it is."
        ))
    }

    /// Lets a view's freshness through if it meets the demand.
    pub(super) fn admit_fresh(&self, freshness: Option<Freshness>, demand: Demand) -> Result<Freshness, Problem> {
        match freshness {
            Some(freshness) if self.meets(&freshness, demand) => Ok(freshness),
            other => Err(self.refusal(other, demand)),
        }
    }

    /// The 503 for a state that does not meet the demand.
    pub(super) fn refusal(&self, freshness: Option<Freshness>, demand: Demand) -> Problem {
        let staleness = freshness.as_ref().map(Freshness::age);
        let cause = match self.diagnoser.behind(staleness) {
            Some(Behind { stage, why }) if self.shows_errors => {
                format!("; the stage that is behind: {stage:?} ({why})")
            }
            Some(Behind { stage, .. }) => format!("; the stage that is behind: {stage:?}"),
            None => String::new(),
        };
        let Some(freshness) = freshness else {
            return Problem::unavailable(format!("the pod does not have the whole window yet{cause}"));
        };
        let age = freshness.age().as_secs_f64();
        let bound = humantime::format_duration(self.bound(demand));
        let detail = format!("the pod is stale: its state is {age:.1}s old, and max_staleness is {bound}{cause}");
        Problem::unavailable(detail).with(AS_OF, freshness.as_of.to_string())
    }
}

/// Each once, with commas between them.
fn causes(holes: &[&Hole]) -> Option<String> {
    let mut names: Vec<&str> = holes.iter().map(|hole| hole.cause.name()).collect();
    names.sort_unstable();
    names.dedup();
    (!names.is_empty()).then(|| names.join(", "))
}
