//! `/get` and `/count`.

use std::sync::Arc;

use actix_web::body::SizedStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use bytes::Bytes;
use futures_util::stream;

use super::endpoint::Request;
use super::gate::{AS_OF, Demand, Gate, INCOMPLETE, Pass};
use super::negotiate;
use super::paced::paced;
use super::problem::Problem;
use crate::cache::{Answer, Answers, Body, Cache, Encoding, Form, Question, Scope};
use crate::metrics;
use crate::runtime::Offload;
use crate::time::Time;

/// A longer body is compressed, and a longer cart unpacked, on another thread.
const LIGHT_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub struct Reads {
    pub gate: Gate,
    pub cache: Cache,
    pub answers: Arc<Answers>,
    pub offload: Offload,
    pub metrics: metrics::Reads,
}

/// What to answer from.
struct Seen {
    scope: Scope,
    cutoff: Time,
    pass: Pass,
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
        let cutoff = self.gate.cutoff(params.within);
        let view = self.cache.cart(params.key.as_deref().unwrap_or_default(), cutoff);
        let mut demand = params.demand;
        // A hole lacks carts, so it does not stop one that is there. A truncation leaves too many.
        if let Some(cart) = &view.content {
            demand.allows_incomplete |= !view.holes.has_removed(cart.updated_at());
        }
        let pass = self
            .gate
            .admit(view.freshness, view.holes.met_by(None, cutoff), cutoff, demand)?;
        let Some(cart) = view.content else {
            return Err(pass.label(Problem::new(StatusCode::NOT_FOUND, "nothing active has that id")));
        };
        let is_heavy = cart.json_len() > LIGHT_BYTES;
        let answer = self.offload.run_if(is_heavy, move || Answer::of_cart(&cart)).await?;
        self.respond(&http, None, Arc::new(answer), pass).await
    }

    async fn ask(&self, form: Form, request: Request) -> Result<HttpResponse, Problem> {
        let Request { http, mut params, .. } = request;
        let question = Question {
            form,
            subject: params.take_subject(),
            within: params.within,
        };
        self.gate.wait(params.demand).await;
        let (answer, pass) = self.answer(&question, params.demand).await?;
        self.respond(&http, Some(question), answer, pass).await
    }

    fn look(&self, question: &Question, demand: Demand) -> Result<Seen, Problem> {
        let cutoff = self.gate.cutoff(question.within);
        let view = self.cache.scope(&question.subject);
        let holes = view.holes.met_by(Some(question.subject.index), cutoff);
        Ok(Seen {
            pass: self.gate.admit(view.freshness, holes, cutoff, demand)?,
            scope: view.content,
            cutoff,
        })
    }

    async fn answer(&self, question: &Question, demand: Demand) -> Result<(Arc<Answer>, Pass), Problem> {
        let seen = self.look(question, demand)?;
        if let Some(answer) = self.answers.find(question, &seen.scope, seen.cutoff) {
            self.metrics.hits.inc();
            return Ok((answer, seen.pass));
        }
        self.metrics.misses.inc();
        if !question.is_heavy(&seen.scope) {
            return Ok((self.answers.render(question, &seen.scope, seen.cutoff), seen.pass));
        }

        // Requests that wait for a thread hold no view, and those that get one in a row share an answer.
        drop(seen);
        let thread = self.offload.reserve().await?;
        let Seen { scope, cutoff, pass } = self.look(question, demand)?;
        if let Some(answer) = self.answers.find(question, &scope, cutoff) {
            return Ok((answer, pass));
        }
        let answers = self.answers.clone();
        let question = question.clone();
        let answer = thread.run(move || answers.render(&question, &scope, cutoff)).await?;
        Ok((answer, pass))
    }

    /// `question` is the answer's place among those that are kept, if it has one.
    async fn respond(
        &self,
        request: &HttpRequest,
        question: Option<Question>,
        answer: Arc<Answer>,
        pass: Pass,
    ) -> Result<HttpResponse, Problem> {
        let value = |text: Bytes| HeaderValue::from_maybe_shared(text).map_err(Problem::internal);
        let mut response = HttpResponse::Ok();
        response
            .insert_header((AS_OF, value(pass.freshness.text)?))
            .insert_header((header::ETAG, value(answer.etag.clone())?))
            .insert_header((header::CACHE_CONTROL, const { HeaderValue::from_static("no-cache") }))
            .insert_header((header::VARY, const { HeaderValue::from_static("accept-encoding") }));
        if let Some(causes) = pass.incomplete {
            response.insert_header((INCOMPLETE, causes));
        }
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
