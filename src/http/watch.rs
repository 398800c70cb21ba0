//! `/watch`: a snapshot, then every change, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::HttpResponse;
use actix_web::http::header;
use bytes::Bytes;

use super::freshness::{AS_OF, read_fresh};
use super::{Params, Problem};
use crate::actors::Shared;
use crate::cache::{Subject, Watch};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// A healthy pod is up to a second behind, so a tighter bound applies to the snapshot only.
const TIGHTEST_BOUND: Duration = Duration::from_secs(5);

pub async fn open(
    shared: &Arc<Shared>,
    arrived: Instant,
    params: Params,
    index: usize,
) -> Result<HttpResponse, Problem> {
    let subject = Subject { index, key: params.key };
    let (watch, freshness) = read_fresh(shared, arrived, params.max_staleness, |view| {
        view.watch(subject.clone())
    })
    .await?;
    let bound = params
        .max_staleness
        .map_or(shared.config.cache.max_staleness, |bound| bound.max(TIGHTEST_BOUND));
    let stream = Stream {
        shared: shared.clone(),
        watch,
        bound,
        progress_due: Instant::now(),
        progress: None,
    };
    let frames = futures_util::stream::unfold(stream, |mut stream| async {
        stream.next().await.map(|frame| (Ok::<_, Infallible>(frame), stream))
    });
    Ok(HttpResponse::Ok()
        .content_type("text/event-stream")
        .insert_header((AS_OF, freshness.as_of.to_string()))
        .insert_header((header::CACHE_CONTROL, "no-store"))
        // Or nginx holds the events back.
        .insert_header(("x-accel-buffering", "no"))
        .streaming(frames))
}

struct Stream {
    shared: Arc<Shared>,
    watch: Watch,
    bound: Duration,
    progress_due: Instant,
    /// A `progress` event, and how many frames must go before it for it to be true.
    progress: Option<(Bytes, usize)>,
}

impl Stream {
    async fn next(&mut self) -> Option<Bytes> {
        loop {
            if self.watch.has_ended() {
                return None;
            }
            if let Some(frame) = self.watch.next_opening() {
                return Some(frame);
            }
            match &mut self.progress {
                Some((_, 0)) => return self.progress.take().map(|(frame, _)| frame),
                Some((_, before)) => {
                    *before -= 1;
                    return self.watch.next_change().await;
                }
                None if Instant::now() >= self.progress_due => {
                    let freshness = self
                        .shared
                        .cache
                        .freshness()
                        .filter(|freshness| freshness.age_at(Instant::now()) <= self.bound)?;
                    let frame = Watch::frame("progress", format!(r#"{{"as_of":"{}"}}"#, freshness.as_of).as_bytes());
                    self.progress = Some((frame, self.watch.unread()));
                    self.progress_due = Instant::now() + PROGRESS_EVERY;
                }
                None => {
                    if let Ok(change) =
                        tokio::time::timeout_at(self.progress_due.into(), self.watch.next_change()).await
                    {
                        return change;
                    }
                }
            }
        }
    }
}
