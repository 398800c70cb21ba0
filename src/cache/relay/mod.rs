//! Passes a cache's updates on to its followers and mirrors.
//!
//! Those that follow all carts share each frame, so one more costs only a write to its socket. They get every update,
//! which gives them the same journal. One that falls too far behind is dropped, and resumes.

mod frame;
mod opening;
mod subscription;

use std::time::{Duration, Instant};

pub use frame::{Frame, PROTOCOL, Request, Times};
pub use subscription::Subscription;

use self::opening::Opening;
use self::subscription::Queue;
use super::carts::Delta;
use super::checksum::Checksum;
use super::history::{Journal, Past};
use super::packed::PackedCart;
use super::reader::Cache;
use super::update::{Edit, Update};
use crate::query::Subject;
use crate::time::Time;

const CHECKSUM_EVERY: Duration = Duration::from_secs(1);

/// A subscriber that follows only some groups.
struct Partial {
    queue: Queue,
    subject: Subject,
    /// Since the last update.
    edits: Vec<Edit>,
}

#[derive(Default)]
pub(super) struct Relay {
    whole: Vec<Queue>,
    partial: Vec<Partial>,
    /// When the last checksum was made, and the id that it ended with.
    last_checksum: Option<(Instant, Vec<u8>)>,
}

impl Relay {
    pub fn subscribe(
        &mut self,
        subject: Option<Subject>,
        past: Option<Past>,
        cache: &Cache,
        journal: &Journal,
    ) -> Subscription {
        let queue = Queue::default();
        let subscription = Subscription::new(Opening::new(subject.clone(), past, cache, journal), queue.clone());
        match subject {
            None => self.whole.push(queue),
            Some(subject) => {
                let edits = Vec::new();
                self.partial.push(Partial { queue, subject, edits });
            }
        }
        subscription
    }

    pub fn subscribers(&self) -> usize {
        self.whole.len() + self.partial.len()
    }

    pub fn tell(&mut self, deltas: &[Delta]) {
        for Partial { subject, edits, .. } in &mut self.partial {
            let is_followed = |cart: &&PackedCart| cart.keys(subject.index).keys().any(|key| subject.keys.include(key));
            for delta in deltas {
                if let Some(cart) = delta.new.as_ref().filter(is_followed) {
                    edits.push(Edit::Upsert(delta.stamp, cart.unpack()));
                } else if let Some(cart) = delta.old.as_ref().filter(is_followed) {
                    edits.push(Edit::Remove(delta.stamp, cart.id().into(), delta.reason));
                }
            }
        }
    }

    /// Call it once the update is made.
    pub fn pass_on(&mut self, mut update: Update, has_arrived: bool, cache: &Cache, now: Time) {
        let times = cache.arrival().filter(|_| has_arrived).as_ref().map(Times::from);
        for Partial { queue, edits, .. } in &mut self.partial {
            let own = Update {
                edits: std::mem::take(edits),
                ..Update::toward(&update.toward, &update.holes)
            };
            queue.push(Frame::Update(own, times).to_bytes());
        }
        if self.whole.is_empty() {
            return;
        }
        update.checksum = self.next_checksum(cache, now);
        let frame = Frame::Update(update, times).to_bytes();
        self.whole.iter().for_each(|queue| queue.push(frame.clone()));
    }

    fn next_checksum(&mut self, cache: &Cache, now: Time) -> Option<Checksum> {
        if self
            .last_checksum
            .as_ref()
            .is_some_and(|(made, _)| made.elapsed() < CHECKSUM_EVERY)
        {
            return None;
        }
        let after = self.last_checksum.take().map(|(_, last)| last).unwrap_or_default();
        let checksum = Checksum::of(cache, after, now);
        self.last_checksum = Some((Instant::now(), checksum.last.clone().unwrap_or_default()));
        Some(checksum)
    }

    pub fn end_all(&mut self) {
        self.whole.drain(..).for_each(|queue| queue.end());
        self.partial.drain(..).for_each(|partial| partial.queue.end());
    }

    pub fn tidy(&mut self) {
        self.whole.retain(Queue::is_open);
        self.partial.retain(|partial| partial.queue.is_open());
    }
}
