//! The frames that wait for one follower.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::opening::Opening;

/// Past this, a follower is dropped. All that follow every cart wait for the same frames.
const MAX_WAITING_BYTES: usize = 16 << 20;

#[derive(Default)]
struct Waiting {
    frames: VecDeque<Bytes>,
    bytes: usize,
    has_ended: bool,
}

#[derive(Clone, Default)]
pub(super) struct Queue(Arc<(Mutex<Waiting>, Notify)>);

impl Queue {
    pub fn push(&self, frame: Bytes) {
        let (waiting, news) = &*self.0;
        let mut waiting = waiting.lock();
        if waiting.has_ended || waiting.bytes > MAX_WAITING_BYTES {
            drop(waiting);
            return self.end();
        }
        waiting.bytes += frame.len();
        waiting.frames.push_back(frame);
        news.notify_one();
    }

    pub fn end(&self) {
        let (waiting, news) = &*self.0;
        *waiting.lock() = Waiting {
            has_ended: true,
            ..Waiting::default()
        };
        news.notify_one();
    }

    pub fn is_open(&self) -> bool {
        !self.0.0.lock().has_ended
    }
}

/// First comes all of the opening, and then the frames that have waited meanwhile.
pub struct Subscription {
    /// `None` once it is over, so that its view is let go.
    opening: Option<Opening>,
    queue: Queue,
}

impl Subscription {
    pub(super) fn new(opening: Opening, queue: Queue) -> Self {
        let opening = Some(opening);
        Self { opening, queue }
    }

    /// Finds what the opening is to hold, which may take a look at every cart. Each later call is quick.
    pub fn prepare(&mut self) {
        self.opening.iter_mut().for_each(Opening::prepare);
    }

    pub fn is_opening(&self) -> bool {
        self.opening.is_some()
    }

    /// An opening is always finished, so that even a follower whose load outlasts its queue has a state to resume from.
    pub fn has_ended(&self) -> bool {
        !self.is_opening() && !self.queue.is_open()
    }

    /// `None` if there is none now.
    pub fn next_frame(&mut self) -> Option<Bytes> {
        if let Some(frame) = self.opening.as_mut().and_then(Opening::next) {
            return Some(frame.to_bytes());
        }
        self.opening = None;
        let mut waiting = self.queue.0.0.lock();
        let frame = waiting.frames.pop_front()?;
        waiting.bytes -= frame.len();
        Some(frame)
    }

    /// Returns once there may be a frame, or it has ended.
    pub async fn news(&self) {
        self.queue.0.1.notified().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.queue.end();
    }
}
