//! What one watcher has yet to read.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A watcher is far behind once it has left this much unread, and for this long.
const MAX_UNREAD_BYTES: usize = 2 << 20;
const MAX_UNREAD_TIME: Duration = Duration::from_secs(2);

/// One or more whole events.
struct Frame {
    events: Bytes,
    sent: Instant,
}

#[derive(Default)]
struct Unread {
    frames: VecDeque<Frame>,
    bytes: usize,
    ended: bool,
}

impl Unread {
    fn is_far_behind(&self, now: Instant) -> bool {
        let is_old = |frame: &Frame| now - frame.sent > MAX_UNREAD_TIME;
        self.bytes > MAX_UNREAD_BYTES && self.frames.front().is_some_and(is_old)
    }
}

#[derive(Default)]
struct Outbox {
    unread: Mutex<Unread>,
    changed: Notify,
}

pub(super) fn channel() -> (Sender, Receiver) {
    let outbox = Arc::new(Outbox::default());
    (Sender(Arc::downgrade(&outbox)), Receiver(outbox))
}

/// The cache's end. Dropping it ends the watch and frees what was unread.
pub(super) struct Sender(Weak<Outbox>);

impl Sender {
    /// Returns false if the watcher has gone or is far behind.
    pub fn send(&self, events: &Bytes, now: Instant) -> bool {
        let Some(outbox) = self.0.upgrade() else { return false };
        let mut unread = outbox.unread.lock();
        if unread.is_far_behind(now) {
            return false;
        }
        unread.bytes += events.len();
        unread.frames.push_back(Frame {
            events: events.clone(),
            sent: now,
        });
        outbox.changed.notify_one();
        true
    }

    pub fn has_receiver(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some(outbox) = self.0.upgrade() {
            *outbox.unread.lock() = Unread {
                ended: true,
                ..Unread::default()
            };
            outbox.changed.notify_one();
        }
    }
}

/// The client's end.
pub struct Receiver(Arc<Outbox>);

impl Receiver {
    /// How many times `next` has something to give right now.
    pub fn unread(&self) -> usize {
        self.0.unread.lock().frames.len()
    }

    pub fn has_ended(&self) -> bool {
        self.0.unread.lock().ended
    }

    /// One or more whole events. `None` once the watch has ended. Cancelling it loses nothing.
    pub async fn next(&self) -> Option<Bytes> {
        while !self.has_ended() {
            if let Some(events) = self.take() {
                return Some(events);
            }
            self.0.changed.notified().await;
        }
        None
    }

    fn take(&self) -> Option<Bytes> {
        let mut unread = self.0.unread.lock();
        let Frame { events, .. } = unread.frames.pop_front()?;
        unread.bytes -= events.len();
        Some(events)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watcher_is_far_behind_only_if_it_leaves_much_unread_and_for_long() {
        let start = Instant::now();
        let late = start + 2 * MAX_UNREAD_TIME;
        let much = Bytes::from(vec![0; MAX_UNREAD_BYTES]);
        let little = Bytes::from("x");

        let (sender, receiver) = channel();
        assert!(sender.send(&much, start) && sender.send(&much, start) && sender.send(&much, start));
        assert!(!sender.send(&little, late));
        drop(sender);
        assert!(receiver.has_ended() && receiver.unread() == 0);

        let (sender, receiver) = channel();
        assert!(sender.send(&little, start) && sender.send(&little, late));
        drop(receiver);
        assert!(!sender.send(&little, late));
    }
}
