//! `/watch`: a snapshot, then every change, as server-sent events.

use std::time::Duration;

use actix_web::HttpResponse;
use bytes::Bytes;
use tokio::time::{Instant, timeout, timeout_at};

use super::endpoint::Request;
use super::gate::{AS_OF, Gate, INCOMPLETE, MAX_WAIT};
use super::paced::paced;
use super::problem::Problem;
use crate::actors::messages::OpenWatch;
use crate::cache::Watch;
use crate::runtime::Mailbox;
use crate::wire::{EventKind, Progress};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// A healthy pod is up to a second behind, so a tighter bound applies to the snapshot only.
const TIGHTEST_BOUND: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Watches {
    pub gate: Gate,
    pub cache_writer: Mailbox<OpenWatch>,
}

impl Watches {
    pub(super) async fn open(&self, request: Request) -> Result<HttpResponse, Problem> {
        let mut params = request.params;
        self.gate.wait(params.demand).await;
        let subject = params.take_subject();
        let index = subject.index;
        let opening = self.cache_writer.ask(OpenWatch(subject));
        let Ok(Ok(view)) = timeout(MAX_WAIT, opening).await else {
            return Err(Problem::unavailable("the cache did not open the watch in time"));
        };
        let cutoff = self.gate.cutoff(None);
        let holes = view.holes.met_by(Some(index), cutoff);
        let pass = self.gate.admit(view.freshness, holes, cutoff, params.demand)?;

        let stream = Stream {
            gate: self.gate.clone(),
            watch: view.content,
            index,
            allows_incomplete: params.demand.allows_incomplete,
            max_staleness: match params.demand.max_staleness {
                Some(bound) => bound.max(TIGHTEST_BOUND),
                None => self.gate.max_staleness,
            },
            phase: Phase::Opening,
        };
        let pieces = futures_util::stream::unfold(stream, async |mut stream| Some((stream.next().await?, stream)));
        let mut response = HttpResponse::Ok();
        if let Some(causes) = pass.incomplete {
            response.insert_header((INCOMPLETE, causes));
        }
        Ok(response
            .content_type("text/event-stream")
            .insert_header((AS_OF, pass.freshness.as_of.to_string()))
            // Or nginx holds the events back.
            .insert_header(("x-accel-buffering", "no"))
            .streaming(paced(pieces)))
    }
}

enum Phase {
    Opening,
    /// Sending changes as they come, until a `progress` is due.
    Following {
        until: Instant,
    },
    /// Sending the changes that a `progress` covers, which must go before it.
    Covering {
        changes: usize,
        progress: Bytes,
    },
}

struct Stream {
    gate: Gate,
    watch: Watch,
    index: usize,
    allows_incomplete: bool,
    max_staleness: Duration,
    phase: Phase,
}

impl Stream {
    /// `None` once the watch has ended, the pod is stale or there is a hole, but never in the middle of an event.
    async fn next(&mut self) -> Option<Bytes> {
        let piece = self.next_piece().await?;
        let is_opening = matches!(self.phase, Phase::Opening);
        // A hole is set before the changes that open it, so this keeps all of those back.
        (is_opening || !self.meets_hole()).then_some(piece)
    }

    fn meets_hole(&self) -> bool {
        let holes = self.gate.cache.holes();
        let mut met = holes.met_by(Some(self.index), self.gate.cutoff(None));
        !self.allows_incomplete && met.next().is_some()
    }

    async fn next_piece(&mut self) -> Option<Bytes> {
        while !self.watch.changes.has_ended() || self.watch.opening.is_within_event() {
            match &mut self.phase {
                Phase::Opening => match self.watch.opening.next() {
                    Some(piece) => return Some(piece),
                    None => self.phase = self.cover()?,
                },
                Phase::Following { until } => {
                    // Checked first, or a steady flow of changes would put the `progress` off for ever.
                    if Instant::now() < *until
                        && let Ok(events) = timeout_at(*until, self.watch.changes.next()).await
                    {
                        return events;
                    }
                    self.phase = self.cover()?;
                }
                Phase::Covering { changes: 0, progress } => {
                    let progress = progress.clone();
                    let until = Instant::now() + PROGRESS_EVERY;
                    self.phase = Phase::Following { until };
                    return Some(progress);
                }
                Phase::Covering { changes, .. } => {
                    *changes -= 1;
                    return self.watch.changes.next().await;
                }
            }
        }
        None
    }

    /// `None` if the pod is stale. The freshness is read first, so every change that it covers is unread or sent.
    fn cover(&self) -> Option<Phase> {
        let freshness = self.gate.cache.freshness()?;
        if freshness.age() > self.max_staleness {
            return None;
        }
        let as_of = freshness.as_of.to_string();
        let mut progress = Vec::new();
        EventKind::Progress.write(&mut progress, |out| Progress { as_of }.write(out));
        Some(Phase::Covering {
            changes: self.watch.changes.unread(),
            progress: progress.into(),
        })
    }
}
