//! `/watch`: a snapshot, then every change, as server-sent events.

use std::time::Duration;

use actix_web::HttpResponse;
use bytes::Bytes;
use prometheus::IntCounter;
use tokio::time::{Instant, timeout, timeout_at};

use super::endpoint::Request;
use super::gate::{AS_OF, Gate, INCOMPLETE, MAX_WAIT};
use super::negotiate;
use super::problem::Problem;
use super::sending::{Permit, Sending, paced};
use crate::actors::messages::OpenWatch;
use crate::cache::{Cursor, Freshness, Piece, StreamEncoder, Watch};
use crate::runtime::Mailbox;
use crate::wire::End;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// A healthy pod is up to a second behind, so a tighter bound applies to the snapshot only.
const TIGHTEST_BOUND: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Watches {
    pub gate: Gate,
    pub sending: Sending,
    pub cache_writer: Mailbox<OpenWatch>,
    pub shed: IntCounter,
}

impl Watches {
    pub(super) async fn open(&self, request: Request) -> Result<HttpResponse, Problem> {
        let Request { http, mut params, .. } = request;
        let resume = params.own.take();
        let (query, demand) = params.into_query();
        self.gate.prepare(&query, demand).await?;
        let mut cursor = resume.and_then(|text| Cursor::from_text(&text, query.fingerprint));
        // The client may have seen versions after its cursor, and none may go back.
        if cursor.is_some() && !self.gate.wait_for_later_state(demand.arrived).await {
            cursor = None;
        }
        let index = query.subject.index;
        let within = query.filter.within;
        let reads_carts = query.reads_carts();
        let is_large = self.gate.cache.scope(&query.subject).content.is_large();
        let mut tickets = None;
        if is_large {
            tickets = Some(self.sending.admit_opening().await?);
        }
        let opening = self.cache_writer.ask(OpenWatch(query, cursor));
        let Ok(Ok(view)) = timeout(MAX_WAIT, opening).await else {
            return Err(Problem::unavailable("the cache did not open the watch in time"));
        };
        let view = view.map_err(|limit| Problem::unavailable(limit.to_string()))?;
        let cutoff = self.gate.cutoff(within);
        let holes = view.holes.met_by(Some(index), cutoff);
        let pass = self.gate.admit(view.freshness, holes, cutoff, demand)?;

        let mut watch = view.content;
        let Some(opened_at) = watch.opened_at.take() else {
            return Err(self.gate.refusal(None, demand));
        };
        let is_resuming = watch.is_resuming();
        let prepare = move || {
            watch.prepare();
            watch
        };
        let events = Events {
            gate: self.gate.clone(),
            watch: self.sending.offload.run_if(is_resuming, prepare).await?,
            index,
            within,
            reads_carts,
            allows_incomplete: demand.allows_incomplete,
            max_staleness: match demand.max_staleness {
                Some(bound) => bound.max(TIGHTEST_BOUND),
                None => self.gate.max_staleness,
            },
            sent: opened_at.clone(),
            after_round: opened_at,
            progress_due: Instant::now(),
        };
        let encoding = negotiate::stream_encoding(&http);
        let body = Body {
            events,
            encoder: StreamEncoder::new(encoding),
            tickets,
            piece: None,
            has_ended: false,
            shed: self.shed.clone(),
        };

        let mut response = HttpResponse::Ok();
        if let Some(causes) = pass.incomplete {
            response.insert_header((INCOMPLETE, causes));
        }
        if let Some(encoding) = encoding {
            response.insert_header(negotiate::content_encoding(encoding));
        }
        let pieces = futures_util::stream::unfold(body, async |mut body| Some((Ok(body.next().await?), body)));
        Ok(response
            .content_type("text/event-stream")
            .insert_header((AS_OF, pass.freshness.as_of.to_string()))
            .insert_header(negotiate::vary())
            // Or nginx holds the events back.
            .insert_header(("x-accel-buffering", "no"))
            .streaming(paced(pieces)))
    }
}

/// The events, as the client wants them.
struct Body {
    events: Events,
    encoder: StreamEncoder,
    /// For as long as a large opening lasts.
    tickets: Option<[Permit; 2]>,
    piece: Option<Piece>,
    has_ended: bool,
    shed: IntCounter,
}

impl Body {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            if let Some(text) = self.piece.as_mut().and_then(Piece::next) {
                return Some(self.encoder.encode(text, self.has_ended));
            }
            if self.has_ended {
                return None;
            }
            self.piece = None;
            if !self.events.watch.is_opening() {
                self.tickets = None;
            }
            let next = self.events.next().await;
            self.has_ended = next.is_err();
            if matches!(next, Err(End::Overloaded)) {
                self.shed.inc();
            }
            self.piece = Some(next.unwrap_or_else(|reason| self.events.watch.end(reason)));
        }
    }
}

/// Decides what comes next in one stream.
struct Events {
    gate: Gate,
    watch: Watch,
    index: usize,
    within: Option<Duration>,
    reads_carts: bool,
    allows_incomplete: bool,
    max_staleness: Duration,
    /// What the client has by now, and what it will have once the round is over.
    sent: Cursor,
    after_round: Cursor,
    progress_due: Instant,
}

impl Events {
    async fn next(&mut self) -> Result<Piece, End> {
        if let Some(piece) = self.watch.next_of_opening()? {
            if self.reads_carts || piece.is_empty() {
                // Its few bytes may have taken much work.
                tokio::task::yield_now().await;
            }
            return Ok(piece);
        }
        let piece = self.next_after_opening().await?;
        // A hole is set before the changes that open it, so this keeps all of those back.
        if self.meets_hole() {
            Err(End::Incomplete)
        } else {
            Ok(piece)
        }
    }

    fn meets_hole(&self) -> bool {
        let holes = self.gate.cache.holes();
        let mut met = holes.met_by(Some(self.index), self.gate.cutoff(self.within));
        !self.allows_incomplete && met.next().is_some()
    }

    fn freshness(&self) -> Result<Freshness, End> {
        self.gate.cache.freshness().ok_or(End::Stale)
    }

    async fn next_after_opening(&mut self) -> Result<Piece, End> {
        loop {
            if self.watch.is_round_over()? {
                self.begin_round()?;
            }
            // Before the changes, or a steady flow of them would put it off for ever.
            if Instant::now() >= self.progress_due {
                return self.progress();
            }
            if let Some(piece) = self.watch.next_of_round()? {
                return Ok(piece);
            }
            _ = timeout_at(self.progress_due, self.watch.news()).await;
        }
    }

    /// The cursor is read first, so every change that it covers is in this round or an earlier one.
    fn begin_round(&mut self) -> Result<(), End> {
        let cursor = self.gate.cache.cursor().ok_or(End::Stale)?;
        self.watch.begin_round()?;
        self.sent = std::mem::replace(&mut self.after_round, cursor);
        if self.watch.is_round_over()? {
            self.sent.clone_from(&self.after_round);
        }
        Ok(())
    }

    /// It is the pod that must be fresh. A slow client only gets an older time.
    fn progress(&mut self) -> Result<Piece, End> {
        if self.freshness()?.age() > self.max_staleness {
            return Err(End::Stale);
        }
        self.progress_due = Instant::now() + PROGRESS_EVERY;
        Ok(self.watch.progress(&self.sent))
    }
}
