//! `/get` and `/count`.

use std::sync::Arc;

use actix_web::body::SizedStream;
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use bytes::Bytes;
use tokio::time::timeout;

use super::endpoint::Request;
use super::gate::{AS_OF, Demand, Gate, INCOMPLETE, MAX_WAIT, Pass};
use super::negotiate;
use super::problem::Problem;
use super::sending::{Permit, Sending, overloaded, sliced};
use crate::cache::{Answer, Answers, Cache, Encoding, Form, LARGE_BYTES, Question, Renderer, Scope};
use crate::metrics;
use crate::query::{Query, Span};

#[derive(Clone)]
pub struct Reads {
    pub gate: Gate,
    pub cache: Cache,
    pub answers: Arc<Answers>,
    pub sending: Sending,
    pub metrics: metrics::Reads,
}

/// What to answer from.
struct Seen {
    scope: Scope,
    span: Span,
    pass: Pass,
}

/// What a client wants of an answer.
#[derive(Clone, Copy)]
enum Wanted {
    /// It has it already.
    Nothing,
    Body(Option<Encoding>),
}

impl Wanted {
    fn of(answer: &Answer, request: &HttpRequest) -> Self {
        match negotiate::has_already(request, &answer.etag) {
            true => Self::Nothing,
            false => Self::Body(negotiate::encoding(request, answer.length)),
        }
    }

    /// The encoding that has yet to be made, if any.
    fn lacking_in(self, answer: &Answer) -> Option<Encoding> {
        match self {
            Self::Body(Some(encoding)) if !answer.is_encoded(encoding) => Some(encoding),
            _ => None,
        }
    }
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
        let (query, mut demand) = params.into_query();
        self.gate.prepare(&query, demand).await?;
        let cutoff = self.gate.cutoff(query.filter.within);
        let view = self.cache.cart(&query.subject.keys.listed()[0], cutoff);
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

        let length = cart.json_len();
        let is_large = length > LARGE_BYTES;
        let mut room = Permit::default();
        if is_large {
            let waiting = timeout(MAX_WAIT, self.sending.room_for(length));
            room = waiting.await.map_err(|_| overloaded())?;
        }
        let offload = &self.sending.offload;
        let render = move || Answer::of_cart(&cart, query.fields.as_ref());
        let answer = offload.run_if(is_large, render).await?;
        let wanted = Wanted::of(&answer, &http);
        let mut response = head(&answer, wanted, pass)?;
        let Wanted::Body(encoding) = wanted else {
            return Ok(response.finish());
        };
        let encode = move || answer.in_one(encoding).expect("a cart is one buffer");
        let body = offload.run_if(is_large && encoding.is_some(), encode).await?;
        Ok(response.body(room.attach(body)))
    }

    async fn ask(&self, form: Form, request: Request) -> Result<HttpResponse, Problem> {
        let Request { http, params, .. } = request;
        let (query, demand) = params.into_query();
        self.gate.prepare(&query, demand).await?;
        let question = Question { form, query };
        match self.answer_at_once(&http, &question, demand)? {
            Some(response) => Ok(response),
            // Boxed, or every request would carry the space that this takes.
            None => Box::pin(self.answer_on_thread(&http, &question, demand)).await,
        }
    }

    fn look(&self, question: &Question, demand: Demand) -> Result<Seen, Problem> {
        let Query { subject, filter, .. } = &*question.query;
        let cutoff = self.gate.cutoff(filter.within);
        let view = self.cache.scope(subject);
        let holes = view.holes.met_by(Some(subject.index), cutoff);
        let pass = self.gate.admit(view.freshness, holes, cutoff, demand)?;
        Ok(Seen {
            scope: view.content,
            span: filter.span(cutoff, pass.freshness.as_of),
            pass,
        })
    }

    fn renderer(&self, question: &Question, seen: &Seen) -> Arc<Renderer> {
        self.answers.renderer(question.clone(), seen.scope.clone(), seen.span)
    }

    /// `None` if that would keep the thread from its other clients.
    fn answer_at_once(
        &self,
        request: &HttpRequest,
        question: &Question,
        demand: Demand,
    ) -> Result<Option<HttpResponse>, Problem> {
        let seen = self.look(question, demand)?;
        let answer = if let Some(answer) = self.answers.find(question, &seen.scope, seen.span) {
            self.metrics.hits.inc();
            answer
        } else {
            self.metrics.misses.inc();
            if question.is_heavy(&seen.scope) {
                // If its body is sure to be large and wanted, a refusal need not wait until it is rendered.
                if question.lists_all()
                    && seen.scope.is_large()
                    && !request.headers().contains_key(header::IF_NONE_MATCH)
                {
                    self.sending.admit()?;
                }
                return Ok(None);
            }
            self.answers.render(&self.renderer(question, &seen))
        };
        let (wanted, ticket) = self.admit(&answer, request)?;
        if let Some(encoding) = wanted.lacking_in(&answer) {
            if answer.length > LARGE_BYTES {
                return Ok(None);
            }
            self.answers.encode(&self.renderer(question, &seen), &answer, encoding);
        }
        self.respond(question, seen, &answer, wanted, ticket).map(Some)
    }

    /// Requests that wait for a thread hold no view and no answer, and those that get one in a row share both.
    async fn answer_on_thread(
        &self,
        request: &HttpRequest,
        question: &Question,
        demand: Demand,
    ) -> Result<HttpResponse, Problem> {
        let thread = self.sending.offload.reserve().await?;
        let seen = self.look(question, demand)?;
        let tools = || (self.answers.clone(), self.renderer(question, &seen));
        let answer = match self.answers.find(question, &seen.scope, seen.span) {
            Some(answer) => answer,
            None => {
                let (answers, renderer) = tools();
                thread.run(move || answers.render(&renderer)).await?
            }
        };
        let (wanted, ticket) = self.admit(&answer, request)?;
        if let Some(encoding) = wanted.lacking_in(&answer) {
            let (answers, renderer) = tools();
            let answer = answer.clone();
            thread.run(move || answers.encode(&renderer, &answer, encoding)).await?;
        }
        self.respond(question, seen, &answer, wanted, ticket)
    }

    /// Only a large body is ever refused.
    fn admit(&self, answer: &Answer, request: &HttpRequest) -> Result<(Wanted, Permit), Problem> {
        let wanted = Wanted::of(answer, request);
        if matches!(wanted, Wanted::Body(_)) && answer.length > LARGE_BYTES {
            return Ok((wanted, self.sending.admit()?));
        }
        Ok((wanted, Permit::default()))
    }

    /// The answer must have the wanted encoding.
    fn respond(
        &self,
        question: &Question,
        seen: Seen,
        answer: &Answer,
        wanted: Wanted,
        ticket: Permit,
    ) -> Result<HttpResponse, Problem> {
        let mut response = head(answer, wanted, seen.pass)?;
        let Wanted::Body(encoding) = wanted else {
            return Ok(response.finish());
        };
        if let Some(body) = answer.in_one(encoding) {
            return Ok(response.body(ticket.attach(body)));
        }
        let renderer = self.answers.renderer(question.clone(), seen.scope, seen.span);
        let pieces = self.sending.answer(answer.pieces(encoding, renderer), ticket);
        Ok(match encoding {
            None => response.body(SizedStream::new(answer.length as u64, pieces)),
            Some(_) => response.streaming(sliced(pieces)),
        })
    }
}

fn head(answer: &Answer, wanted: Wanted, pass: Pass) -> Result<HttpResponseBuilder, Problem> {
    let value = |text: Bytes| HeaderValue::from_maybe_shared(text).map_err(Problem::internal);
    let mut response = HttpResponse::Ok();
    response
        .insert_header((AS_OF, value(pass.freshness.text)?))
        .insert_header((header::ETAG, value(answer.etag.clone())?))
        .insert_header((header::CACHE_CONTROL, const { HeaderValue::from_static("no-cache") }))
        .insert_header(negotiate::vary());
    if let Some(causes) = pass.incomplete {
        response.insert_header((INCOMPLETE, causes));
    }
    let Wanted::Body(encoding) = wanted else {
        response.status(StatusCode::NOT_MODIFIED);
        return Ok(response);
    };
    response.insert_header((
        header::CONTENT_TYPE,
        const { HeaderValue::from_static("application/json") },
    ));
    if let Some(encoding) = encoding {
        response.insert_header(negotiate::content_encoding(encoding));
    }
    Ok(response)
}
