//! `/get` and `/count`.

use std::sync::Arc;
use std::time::Instant;

use actix_web::http::StatusCode;
use actix_web::http::header::{self, AcceptEncoding, ContentEncoding, Header, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;

use super::freshness::{AS_OF, read_fresh};
use super::{Params, Problem};
use crate::actors::Shared;
use crate::cache::{Answer, Encoding, Freshness, Question, Shape};

/// A larger body is compressed on another thread, so that this one goes on serving.
const INLINE_BYTES: usize = 128 << 10;

pub async fn group(
    shared: &Arc<Shared>,
    request: &HttpRequest,
    arrived: Instant,
    params: Params,
    shape: Shape,
    index: usize,
) -> Result<HttpResponse, Problem> {
    let question = Question {
        shape,
        index,
        key: params.key,
        within: params.within,
    };
    let ((answer, hit), freshness) =
        read_fresh(shared, arrived, params.max_staleness, |view| view.answer(&question)).await?;
    if hit {
        &shared.metrics.answer_hits
    } else {
        &shared.metrics.answer_misses
    }
    .inc();
    respond(shared, request, Some(question), answer, freshness).await
}

pub async fn by_id(
    shared: &Arc<Shared>,
    request: &HttpRequest,
    arrived: Instant,
    params: Params,
) -> Result<HttpResponse, Problem> {
    let id = params.key.unwrap_or_default();
    match read_fresh(shared, arrived, params.max_staleness, |view| {
        view.cart(&id, params.within).cloned()
    })
    .await?
    {
        (Some(cart), freshness) => respond(shared, request, None, Answer::new(cart.json().into()), freshness).await,
        (None, freshness) => {
            Err(Problem::new(StatusCode::NOT_FOUND, "nothing active has that id")
                .with(AS_OF, freshness.as_of.to_string()))
        }
    }
}

/// `question` is the answer's place in the LRU, if it has one.
async fn respond(
    shared: &Arc<Shared>,
    request: &HttpRequest,
    question: Option<Question>,
    answer: Answer,
    freshness: Freshness,
) -> Result<HttpResponse, Problem> {
    let shared_value = |text: Bytes| HeaderValue::from_maybe_shared(text).map_err(Problem::internal);
    let mut response = HttpResponse::Ok();
    response
        .insert_header((AS_OF, shared_value(freshness.text)?))
        .insert_header((header::ETAG, shared_value(answer.etag.clone())?))
        .insert_header((header::CACHE_CONTROL, const { HeaderValue::from_static("no-cache") }))
        .insert_header((header::VARY, const { HeaderValue::from_static("accept-encoding") }));
    if has_already(request, &answer.etag) {
        return Ok(response.status(StatusCode::NOT_MODIFIED).finish());
    }
    response.insert_header((
        header::CONTENT_TYPE,
        const { HeaderValue::from_static("application/json") },
    ));
    let Some((encoding, name)) = wanted_encoding(request) else {
        return Ok(response.body(answer.body));
    };

    response.insert_header(name);
    if let Some(body) = question
        .as_ref()
        .and_then(|question| shared.cache.answers.compressed(question, &answer, encoding))
    {
        return Ok(response.body(body));
    }
    let (inline, shared) = (answer.body.len() <= INLINE_BYTES, shared.clone());
    let compress = move || match question {
        Some(question) => shared.cache.answers.compress(&question, &answer, encoding),
        None => encoding.compress(&answer.body),
    };
    Ok(response.body(if inline {
        compress()
    } else {
        web::block(compress).await.map_err(Problem::internal)?
    }))
}

fn has_already(request: &HttpRequest, etag: &[u8]) -> bool {
    let tags = request
        .headers()
        .get_all(header::IF_NONE_MATCH)
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    tags.map(<[u8]>::trim_ascii)
        .any(|tag| tag == b"*" || tag == etag || Some(tag) == etag.strip_prefix(b"W/"))
}

fn wanted_encoding(request: &HttpRequest) -> Option<(Encoding, ContentEncoding)> {
    request.headers().get(header::ACCEPT_ENCODING)?;
    let offered = [
        header::Encoding::zstd(),
        header::Encoding::gzip(),
        header::Encoding::identity(),
    ];
    match AcceptEncoding::parse(request).ok()?.negotiate(offered.iter())? {
        header::Encoding::Known(name @ ContentEncoding::Zstd) => Some((Encoding::Zstd, name)),
        header::Encoding::Known(name @ ContentEncoding::Gzip) => Some((Encoding::Gzip, name)),
        _ => None,
    }
}
