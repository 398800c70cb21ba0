//! Receives a posted body, within the limits for one request and for the pod.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::{StatusCode, header};
use actix_web::web::Payload;
use actix_web::{HttpMessage, HttpRequest};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::http::problem::Problem;

/// Before or after decompression.
pub(super) const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_BYTES_OF_ALL_BODIES: usize = 4 * MAX_BODY_BYTES;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(60);
/// No web page can send these to another origin without asking first.
const CONTENT_TYPES: [&str; 2] = ["application/json", "application/x-ndjson"];

pub(super) fn too_large() -> Problem {
    let limit = MAX_BODY_BYTES >> 20;
    let detail = format!("the body is larger than the limit of {limit} MiB, which also applies after decompression");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

#[derive(Clone, Copy)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn reader(self, body: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::None => Box::new(body),
            Self::Gzip => Box::new(flate2::read::MultiGzDecoder::new(body)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(body)?),
        })
    }
}

/// Refuses what can be refused before the body is sent.
pub(super) fn check_headers(request: &HttpRequest) -> Result<Compression, Problem> {
    let unsupported = |detail| Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    let text = |name| {
        let value = request.headers().get(name)?;
        Some(String::from_utf8_lossy(value.as_bytes()).trim().to_ascii_lowercase())
    };
    if !CONTENT_TYPES.contains(&request.content_type().to_ascii_lowercase().as_str()) {
        return unsupported("the Content-Type must be application/json or application/x-ndjson");
    }
    let compression = match text(header::CONTENT_ENCODING).as_deref() {
        None | Some("identity") => Compression::None,
        Some("gzip" | "x-gzip") => Compression::Gzip,
        Some("zstd") => Compression::Zstd,
        Some(_) => return unsupported("the Content-Encoding must be gzip or zstd"),
    };
    match text(header::CONTENT_LENGTH).map(|length| length.parse::<usize>()) {
        Some(Ok(length)) if length > MAX_BODY_BYTES => Err(too_large()),
        _ => Ok(compression),
    }
}

/// Room for the bodies of all the posts that a pod is working on. Its clones share it.
#[derive(Clone)]
pub(super) struct BodyBudget(Arc<Semaphore>);

impl BodyBudget {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_BYTES_OF_ALL_BODIES)))
    }

    /// The body's room stays taken until the permit is dropped.
    pub async fn receive(&self, payload: Payload) -> Result<(Vec<u8>, SemaphorePermit<'_>), Problem> {
        let received = tokio::time::timeout(MAX_UPLOAD_TIME, self.read(payload)).await;
        received.map_err(|_| {
            let detail = format!("the body took longer than {MAX_UPLOAD_TIME:?} to arrive");
            Problem::new(StatusCode::REQUEST_TIMEOUT, detail)
        })?
    }

    async fn read(&self, mut payload: Payload) -> Result<(Vec<u8>, SemaphorePermit<'_>), Problem> {
        let mut body = Vec::new();
        let mut room = self.take(0)?;
        while let Some(piece) = payload.next().await {
            let piece = piece.map_err(|error| Problem::bad_request(format!("the body broke off: {error}")))?;
            if body.len() + piece.len() > MAX_BODY_BYTES {
                return Err(too_large());
            }
            room.merge(self.take(piece.len())?);
            body.extend_from_slice(&piece);
        }
        if body.is_empty() {
            return Err(Problem::bad_request("the body is empty"));
        }
        Ok((body, room))
    }

    fn take(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Problem> {
        let detail = "the pod is receiving too many large bodies; nothing was queued";
        let permit = self.0.try_acquire_many(bytes as u32);
        permit.map_err(|_| Problem::new(StatusCode::TOO_MANY_REQUESTS, detail))
    }
}
