//! Who watches what, and the events that each change makes for them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::opening::Opening;
use super::outbox::{self, Receiver, Sender};
use crate::cache::carts::Delta;
use crate::cache::group::{Scope, Subject};
use crate::wire::{EventKind, Names, Removed};

/// The key under which the watchers of every group are kept.
const EVERY_GROUP: &[u8] = b"";

/// One index's watchers, by key.
type Audience = HashMap<Vec<u8>, Vec<Sender>>;

/// The client's end of a watch: first all of `opening`, then `changes`.
pub struct Watch {
    pub opening: Opening,
    pub changes: Receiver,
}

pub(in crate::cache) struct Watchers {
    names: Arc<Names>,
    /// By the index's place in the rules.
    audiences: HashMap<usize, Audience>,
}

impl Watchers {
    pub fn new(names: Arc<Names>) -> Self {
        Self {
            names,
            audiences: HashMap::new(),
        }
    }

    /// `scope` must be the subject's present state.
    pub fn add(&mut self, subject: &Subject, scope: Scope) -> Watch {
        let (sender, changes) = outbox::channel();
        let audience = self.audiences.entry(subject.index).or_default();
        audience.entry(subject.key_bytes().to_vec()).or_default().push(sender);
        Watch {
            opening: Opening::new(self.names.clone(), subject, scope),
            changes,
        }
    }

    pub fn end_all(&mut self) {
        self.audiences.clear();
    }

    /// Forgets those who have gone, and returns how many are left.
    pub fn prune(&mut self) -> usize {
        let mut left = 0;
        self.audiences.retain(|_, audience| {
            audience.retain(|_, senders| {
                senders.retain(Sender::has_receiver);
                left += senders.len();
                !senders.is_empty()
            });
            !audience.is_empty()
        });
        left
    }

    pub fn tell(&mut self, deltas: &[Delta]) {
        let now = Instant::now();
        for (&index, audience) in &mut self.audiences {
            for (key, events) in events_by_key(deltas, index, audience, &self.names) {
                let events = Bytes::from(events);
                if let Some(senders) = audience.get_mut(key) {
                    senders.retain(|sender| sender.send(&events, now));
                }
            }
        }
    }
}

/// Renders only what somebody watches.
fn events_by_key<'a>(
    deltas: &'a [Delta],
    index: usize,
    audience: &Audience,
    names: &Names,
) -> HashMap<&'a [u8], Vec<u8>> {
    let mut events = HashMap::<&[u8], Vec<u8>>::new();
    let mut add = |key: &'a [u8], kind: EventKind, write_data: &dyn Fn(&mut Vec<u8>)| {
        if audience.contains_key(key) {
            kind.write(events.entry(key).or_default(), write_data);
        }
    };
    for delta in deltas {
        let joined = delta.joined(index);
        if let Some((key, cart)) = delta.left(index) {
            let removed = Removed {
                id: cart.id(),
                reason: delta.reason,
            };
            add(key, EventKind::Remove, &|out| removed.write(names, out));
            // To a watcher of every group, a move is just an upsert.
            if joined.is_none() {
                add(EVERY_GROUP, EventKind::Remove, &|out| removed.write(names, out));
            }
        }
        if let Some((key, cart)) = joined {
            add(key, EventKind::Upsert, &|out| cart.write_json(out));
            add(EVERY_GROUP, EventKind::Upsert, &|out| cart.write_json(out));
        }
    }
    events
}
