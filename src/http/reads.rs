//! `/get` and `/count`.

use std::sync::Arc;

use actix_web::body::SizedStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use bytes::Bytes;
use futures_util::stream;

use super::endpoint::Request;
use super::gate::{AS_OF, Demand, Gate};
use super::negotiate;
use super::paced::paced;
use super::problem::Problem;
use crate::cache::{Answer, Answers, Body, Cache, Encoding, Form, Freshness, Question, Scope};
use crate::metrics;
use crate::runtime::Offload;
use crate::time::{Clock, Time};

/// A longer body is compressed, and a longer cart unpacked, on another thread.
const LIGHT_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub struct Reads {
    pub gate: Gate,
    pub cache: Cache,
    pub clock: Arc<Clock>,
    pub answers: Arc<Answers>,
    pub offload: Offload,
    pub metrics: metrics::Reads,
}

/// What to answer from.
struct Seen {
    scope: Scope,
    cutoff: Time,
    freshness: Freshness,
}

impl Reads {
    pub(super) async fn list(&self, request: Request) -> Result<HttpResponse, Problem> {
        self.ask(Form::List, request).await
    }

    pub(super) async fn count(&self, request: Request) -> Result<HttpResponse, Problem> {
        self.ask(Form::Count, request).await
    }

    pub(super) async fn by_id(&self, request: Request) -> Result<HttpResponse, Problem> {
        let Request { http, params, .. } = request;
        self.gate.wait(params.demand).await;
        let cutoff = self.cache.cutoff(self.clock.now(), params.within);
        let view = self.cache.cart(params.key.as_deref().unwrap_or_default(), cutoff);
        let freshness = self.gate.admit(view.freshness, params.demand)?;
        let Some(cart) = view.content else {
            let problem = Problem::new(StatusCode::NOT_FOUND, "nothing active has that id");
            return Err(problem.with(AS_OF, freshness.as_of.to_string()));
        };
        let is_heavy = cart.json_len() > LIGHT_BYTES;
        let answer = self.offload.run_if(is_heavy, move || Answer::of_cart(&cart)).await?;
        self.respond(&http, None, Arc::new(answer), freshness).await
    }

    async fn ask(&self, form: Form, request: Request) -> Result<HttpResponse, Problem> {
        let Request { http, mut params, .. } = request;
        let question = Question {
            form,
            subject: params.take_subject(),
            within: params.within,
        };
        self.gate.wait(params.demand).await;
        let (answer, freshness) = self.answer(&question, params.demand).await?;
        self.respond(&http, Some(question), answer, freshness).await
    }

    fn look(&self, question: &Question, demand: Demand) -> Result<Seen, Problem> {
        let cutoff = self.cache.cutoff(self.clock.now(), question.within);
        let view = self.cache.scope(&question.subject);
        Ok(Seen {
            freshness: self.gate.admit(view.freshness, demand)?,
            scope: view.content,
            cutoff,
        })
    }

    async fn answer(&self, question: &Question, demand: Demand) -> Result<(Arc<Answer>, Freshness), Problem> {
        let seen = self.look(question, demand)?;
        if let Some(answer) = self.answers.find(question, &seen.scope, seen.cutoff) {
            self.metrics.hits.inc();
            return Ok((answer, seen.freshness));
        }
        self.metrics.misses.inc();
        if !question.is_heavy(&seen.scope) {
            return Ok((self.answers.render(question, &seen.scope, seen.cutoff), seen.freshness));
        }

        // Requests that wait for a thread hold no view, and those that get one in a row share an answer.
        drop(seen);
        let thread = self.offload.reserve().await?;
        let Seen {
            scope,
            cutoff,
            freshness,
        } = self.look(question, demand)?;
        if let Some(answer) = self.answers.find(question, &scope, cutoff) {
            return Ok((answer, freshness));
        }
        let answers = self.answers.clone();
        let question = question.clone();
        let answer = thread.run(move || answers.render(&question, &scope, cutoff)).await?;
        Ok((answer, freshness))
    }

    /// `question` is the answer's place among those that are kept, if it has one.
    async fn respond(
        &self,
        request: &HttpRequest,
        question: Option<Question>,
        answer: Arc<Answer>,
        freshness: Freshness,
    ) -> Result<HttpResponse, Problem> {
        let value = |text: Bytes| HeaderValue::from_maybe_shared(text).map_err(Problem::internal);
        let mut response = HttpResponse::Ok();
        response
            .insert_header((AS_OF, value(freshness.text)?))
            .insert_header((header::ETAG, value(answer.etag.clone())?))
            .insert_header((header::CACHE_CONTROL, const { HeaderValue::from_static("no-cache") }))
            .insert_header((header::VARY, const { HeaderValue::from_static("accept-encoding") }));
        if negotiate::has_already(request, &answer.etag) {
            return Ok(response.status(StatusCode::NOT_MODIFIED).finish());
        }
        response.insert_header((
            header::CONTENT_TYPE,
            const { HeaderValue::from_static("application/json") },
        ));
        let Some(encoding) = negotiate::encoding(request, answer.plain.length()) else {
            return Ok(send(response, &answer.plain));
        };
        response.insert_header(negotiate::content_encoding(encoding));
        let body = self.encoded(question, answer, encoding).await?;
        Ok(send(response, &body))
    }

    async fn encoded(
        &self,
        question: Option<Question>,
        answer: Arc<Answer>,
        encoding: Encoding,
    ) -> Result<Body, Problem> {
        if let Some(body) = answer.encoded(encoding) {
            return Ok(body);
        }
        let is_heavy = answer.plain.length() > LIGHT_BYTES;
        let answers = self.answers.clone();
        let encode = move || match question {
            Some(question) => answers.encode(&question, &answer, encoding),
            None => answer.encode(encoding),
        };
        Ok(self.offload.run_if(is_heavy, encode).await?)
    }
}

fn send(mut response: HttpResponseBuilder, body: &Body) -> HttpResponse {
    if let Some(whole) = body.as_one() {
        return response.body(whole.clone());
    }
    let length = body.length() as u64;
    let body = body.clone();
    let parts = (0..body.parts().len()).map(move |nth| body.parts()[nth].clone());
    response.body(SizedStream::new(length, paced(stream::iter(parts))))
}
