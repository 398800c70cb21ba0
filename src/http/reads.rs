//! `/get` and `/count`.

use std::sync::Arc;

use actix_web::body::SizedStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use bytes::Bytes;
use futures_util::stream;

use super::gate::{AS_OF, Gate};
use super::negotiate;
use super::paced::paced;
use super::params::Params;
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

pub(super) async fn list(reads: Data<Reads>, request: HttpRequest, params: Params) -> Result<HttpResponse, Problem> {
    reads.ask(Form::List, &request, params).await
}

pub(super) async fn count(reads: Data<Reads>, request: HttpRequest, params: Params) -> Result<HttpResponse, Problem> {
    reads.ask(Form::Count, &request, params).await
}

pub(super) async fn by_id(reads: Data<Reads>, request: HttpRequest, params: Params) -> Result<HttpResponse, Problem> {
    reads.gate.wait(params.demand).await;
    let cutoff = reads.cache.cutoff(reads.clock.now(), params.within);
    let view = reads.cache.cart(params.key.as_deref().unwrap_or_default(), cutoff);
    let freshness = reads.gate.admit(view.freshness, params.demand)?;
    let Some(cart) = view.content else {
        let problem = Problem::new(StatusCode::NOT_FOUND, "nothing active has that id");
        return Err(problem.with(AS_OF, freshness.as_of.to_string()));
    };
    let is_heavy = cart.json_len() > LIGHT_BYTES;
    let answer = reads.offload.run_if(is_heavy, move || Answer::of_cart(&cart)).await?;
    reads.respond(&request, None, Arc::new(answer), freshness).await
}

impl Reads {
    async fn ask(&self, form: Form, request: &HttpRequest, mut params: Params) -> Result<HttpResponse, Problem> {
        let question = Question {
            form,
            subject: params.take_subject(),
            within: params.within,
        };
        self.gate.wait(params.demand).await;
        let cutoff = self.cache.cutoff(self.clock.now(), question.within);
        let view = self.cache.scope(&question.subject);
        let freshness = self.gate.admit(view.freshness, params.demand)?;
        let answer = self.answer(&question, view.content, cutoff).await?;
        self.respond(request, Some(question), answer, freshness).await
    }

    async fn answer(&self, question: &Question, scope: Scope, cutoff: Time) -> Result<Arc<Answer>, Problem> {
        if let Some(answer) = self.answers.find(question, &scope, cutoff) {
            self.metrics.hits.inc();
            return Ok(answer);
        }
        self.metrics.misses.inc();
        let is_heavy = question.is_heavy(&scope);
        let answers = self.answers.clone();
        let question = question.clone();
        let render = move || {
            // Another request may have rendered it while this one waited for a thread.
            let known = answers.find(&question, &scope, cutoff);
            known.unwrap_or_else(|| answers.render(&question, &scope, cutoff))
        };
        Ok(self.offload.run_if(is_heavy, render).await?)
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
            return Ok(send(response, &answer.plain, &answer));
        };
        response.insert_header(negotiate::content_encoding(encoding));
        let body = self.encoded(question, answer.clone(), encoding).await?;
        Ok(send(response, &body, &answer))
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

/// A stream holds on to its answer, so that even one too large to be kept is shared with later requests.
fn send(mut response: HttpResponseBuilder, body: &Body, answer: &Arc<Answer>) -> HttpResponse {
    if let Some(whole) = body.as_one() {
        return response.body(whole.clone());
    }
    let length = body.length() as u64;
    let body = body.clone();
    let answer = answer.clone();
    let parts = (0..body.parts().len()).map(move |nth| {
        let _held = &answer;
        body.parts()[nth].clone()
    });
    response.body(SizedStream::new(length, paced(stream::iter(parts))))
}
