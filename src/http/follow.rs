//! `/follow`: the stream that followers and mirrors keep their caches by. It is no part of the documented API.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::endpoint::Request;
use super::gate::{Gate, MAX_WAIT};
use super::problem::Problem;
use super::sending::{Permit, Sending, sliced};
use crate::actors::messages::Subscribe;
use crate::cache::relay::{self, Frame, PROTOCOL, Subscription};
use crate::diagnosis::Readiness;
use crate::runtime::Mailbox;
use crate::upstream::{ClockReading, Greeting, Terms, request_from_text};

const BEAT_EVERY: Duration = Duration::from_secs(1);
/// A healthy pod reads the store well within this.
const MAX_WAIT_TO_CATCH_UP: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Follows {
    pub terms: Arc<Terms>,
    pub gate: Gate,
    pub readiness: Readiness,
    pub sending: Sending,
    pub cache_writer: Mailbox<Subscribe>,
}

impl Follows {
    fn reading(&self) -> Result<ClockReading, Problem> {
        let standing = self.gate.cache.standing().filter(|_| self.readiness.is_ready());
        let standing = standing.ok_or_else(|| Problem::unavailable("it is not ready, or is shutting down"))?;
        Ok(ClockReading {
            epoch: standing.position.epoch,
            now: standing.read.as_of + standing.read.age(),
        })
    }

    pub(super) async fn clock(&self, request: Request) -> Result<HttpResponse, Problem> {
        if request.params.own.is_some() {
            self.gate.hurry();
        }
        Ok(HttpResponse::Ok().json(self.reading()?))
    }

    fn greeting(&self) -> Result<Bytes, Problem> {
        let greeting = Greeting {
            protocol: PROTOCOL,
            terms: (*self.terms).clone(),
            clock: self.reading()?,
        };
        let line = serde_json::to_string(&greeting).map_err(Problem::internal)? + "\n";
        Ok(line.into())
    }

    pub(super) async fn open(&self, request: Request) -> Result<HttpResponse, Problem> {
        let greeting = self.greeting()?;
        let mut response = HttpResponse::Ok();
        // Or nginx holds the frames back.
        response
            .content_type("application/octet-stream")
            .insert_header(("x-accel-buffering", "no"));
        // The greeting tells one that asks in another protocol, or by other rules, what is wrong.
        let request = request.params.own.as_deref().and_then(request_from_text);
        let Some(request) = request.filter(|request| self.knows_subject(request)) else {
            return Ok(response.body(greeting));
        };
        let has_caught_up = || {
            self.gate
                .cache
                .standing()
                .is_some_and(|own| !request.is_ahead_of(&own.position))
        };
        _ = timeout(MAX_WAIT_TO_CATCH_UP, self.gate.hurry_until(has_caught_up)).await;

        let tickets = self.sending.admit_opening().await?;
        let Ok(Ok(Some(mut subscription))) = timeout(MAX_WAIT, self.cache_writer.ask(Subscribe(request))).await else {
            return Err(Problem::unavailable(
                "its cache is behind the follower's, or is being loaded",
            ));
        };
        let prepare = move || {
            subscription.prepare();
            subscription
        };
        let body = Body {
            subscription: self.sending.offload.reserve().await?.run(prepare).await?,
            tickets: Some(tickets),
        };
        let frames = stream::unfold(body, async |mut body| Some((Ok(body.next().await?), body)));
        Ok(response.streaming(sliced(stream::iter([Ok(greeting)]).chain(frames))))
    }

    fn knows_subject(&self, request: &relay::Request) -> bool {
        let indexes = self.terms.rules().indexes.len();
        request
            .subject
            .as_ref()
            .is_none_or(|subject| subject.index < indexes && subject.keys.is_sound())
    }
}

struct Body {
    subscription: Subscription,
    /// For as long as the opening lasts.
    tickets: Option<[Permit; 2]>,
}

impl Body {
    async fn next(&mut self) -> Option<Bytes> {
        if self.subscription.is_opening() {
            // Each of its frames takes a while to make.
            tokio::task::yield_now().await;
        }
        while !self.subscription.has_ended() {
            let frame = self.subscription.next_frame();
            if !self.subscription.is_opening() {
                self.tickets = None;
            }
            if frame.is_some() {
                return frame;
            }
            if timeout(BEAT_EVERY, self.subscription.news()).await.is_err() {
                return Some(Frame::Beat.to_bytes());
            }
        }
        None
    }
}
