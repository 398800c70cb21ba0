//! `POST /events`: checks every event, then queues all of them or none.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, web};
use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Problem;
use crate::actors::Shared;
use crate::event::{Batch, Outcome, Record, Source, split};
use crate::postgres::Mode;
use crate::postgres::queue::{self, Packed};

const MAX_BODY_BYTES: usize = 32 << 20;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(60);
/// Reading stops at this many refused events.
const MAX_ERRORS: usize = 100;

/// Bounds the memory and the threads that all posts to a pod take together.
pub struct Intake {
    bytes: Semaphore,
    threads: Semaphore,
}

impl Default for Intake {
    fn default() -> Self {
        Self {
            bytes: Semaphore::new(4 * MAX_BODY_BYTES),
            threads: Semaphore::new(4),
        }
    }
}

fn too_large() -> Problem {
    let detail = format!(
        "the body is larger than the limit of {} MiB, which also applies after decompression",
        MAX_BODY_BYTES >> 20
    );
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

impl Intake {
    pub async fn post(
        &self,
        shared: &Arc<Shared>,
        request: &HttpRequest,
        body: web::Payload,
    ) -> Result<HttpResponse, Problem> {
        let unsupported = |detail| Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail);
        let text = |name| {
            request
                .headers()
                .get(name)
                .map(|value| value.to_str().unwrap_or("?").trim().to_ascii_lowercase())
        };
        // No web page can send these types to another origin without asking first.
        if !["application/json", "application/x-ndjson"]
            .iter()
            .any(|known| request.content_type().eq_ignore_ascii_case(known))
        {
            return Err(unsupported(
                "the Content-Type must be application/json or application/x-ndjson",
            ));
        }
        let inflate: Inflate = match text(header::CONTENT_ENCODING).as_deref() {
            None | Some("identity") => |body| Ok(Box::new(body)),
            Some("gzip" | "x-gzip") => |body| Ok(Box::new(flate2::read::MultiGzDecoder::new(body))),
            Some("zstd") => unzstd,
            Some(_) => return Err(unsupported("the Content-Encoding must be gzip or zstd")),
        };
        if text(header::CONTENT_LENGTH)
            .and_then(|length| length.parse::<usize>().ok())
            .is_some_and(|length| length > MAX_BODY_BYTES)
        {
            return Err(too_large());
        }
        if shared.queue_is_full() {
            return Err(Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "the queue is full; nothing was queued",
            ));
        }

        let too_slow = |_| {
            Problem::new(
                StatusCode::REQUEST_TIMEOUT,
                format!("the body took longer than {MAX_UPLOAD_TIME:?} to arrive"),
            )
        };
        let (body, _bytes) = tokio::time::timeout(MAX_UPLOAD_TIME, self.receive(body))
            .await
            .map_err(too_slow)??;
        let thread = self.threads.acquire().await;
        let reader = shared.clone();
        let (accepted, batches) = web::block(move || pack(&reader, &body, inflate))
            .await
            .map_err(Problem::internal)??;
        drop(thread);

        let enqueue = async {
            let tx = shared.database.begin(Mode::Durable).await?;
            queue::enqueue_posted(&tx, &batches).await?;
            tx.commit().await
        };
        enqueue.await.map_err(|error| {
            Problem::unavailable(format!(
                "the events may not have been queued, and can safely be sent again: {error}"
            ))
        })?;
        shared.bells.worker.notify_one();
        shared
            .metrics
            .records_queued
            .with_label_values(&["post"])
            .inc_by(accepted);
        Ok(HttpResponse::Accepted().json(json!({"accepted": accepted})))
    }

    async fn receive(&self, mut payload: web::Payload) -> Result<(Vec<u8>, SemaphorePermit<'_>), Problem> {
        let busy = |_| {
            Problem::new(
                StatusCode::TOO_MANY_REQUESTS,
                "the pod is receiving too many large bodies; nothing was queued",
            )
        };
        let (mut body, mut held) = (Vec::new(), self.bytes.try_acquire_many(0).map_err(busy)?);
        while let Some(chunk) = payload.next().await {
            let chunk = chunk.map_err(|error| Problem::bad_request(format!("the body broke off: {error}")))?;
            if body.len() + chunk.len() > MAX_BODY_BYTES {
                return Err(too_large());
            }
            held.merge(self.bytes.try_acquire_many(chunk.len() as u32).map_err(busy)?);
            body.extend_from_slice(&chunk);
        }
        if body.is_empty() {
            return Err(Problem::bad_request("the body is empty"));
        }
        Ok((body, held))
    }
}

type Inflate = for<'a> fn(&'a [u8]) -> io::Result<Box<dyn Read + 'a>>;

fn unzstd(body: &[u8]) -> io::Result<Box<dyn Read + '_>> {
    Ok(Box::new(zstd::Decoder::with_buffer(body)?))
}

/// Returns the number of events and their tasks. The body is inflated and packed piece by piece.
fn pack(shared: &Shared, body: &[u8], inflate: Inflate) -> Result<(u64, Vec<Packed>), Problem> {
    let damaged =
        |error: io::Error| Problem::bad_request(format!("the body does not match its Content-Encoding: {error}"));
    let mut input = BufReader::with_capacity(
        64 << 10,
        inflate(body).map_err(damaged)?.take(MAX_BODY_BYTES as u64 + 1),
    );
    let (mut batches, mut errors, mut count) = (Vec::new(), Vec::new(), 0);
    let (mut batch, mut bytes) = (
        Batch {
            source: Source::Post,
            records: Vec::new(),
        },
        0,
    );
    let now = shared.clock.now();

    for event in split(&mut input) {
        let record = event.map_err(damaged)?.map(|event| Record::posted(count, event));
        count += 1;
        match record.and_then(|record| shared.config.decoder.decode(Source::Post, &record, now).map(|_| record)) {
            Ok(record) if errors.is_empty() => {
                bytes += record.size();
                batch.records.push(record);
            }
            Ok(_) => {}
            Err(refusal) => errors.push(json!({"event": count, "cause": refusal.0})),
        }
        if errors.len() == MAX_ERRORS {
            break;
        }
        if Batch::is_full(batch.records.len(), bytes) {
            batches.push(Packed::from(&batch));
            (batch.records, bytes) = (Vec::new(), 0);
        }
    }
    io::copy(&mut input, &mut io::sink()).map_err(damaged)?;
    if input.get_ref().limit() == 0 {
        return Err(too_large());
    }
    if let Some(first) = errors.first() {
        shared.metrics.events(Outcome::Refused).inc_by(errors.len() as u64);
        let detail = format!(
            "nothing was queued, because event {} is refused: {}",
            first["event"],
            first["cause"].as_str().unwrap_or("")
        );
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail).with_errors(errors));
    }
    batches.extend((!batch.records.is_empty()).then(|| Packed::from(&batch)));
    Ok((count.unsigned_abs(), batches))
}
