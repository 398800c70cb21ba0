//! Changes as server-sent events. Each is rendered once, and all who watch it share the bytes.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::carts::{Carts, Delta, Reason};
use super::listing::Listing;
use super::packed::PackedCart;
use super::render::Names;
use crate::event::{Removal, quote};

/// A watcher is far behind once it has left this much unread, and for this long.
const MAX_UNREAD_BYTES: usize = 2 << 20;
const MAX_UNREAD_TIME: Duration = Duration::from_secs(2);

/// One group of an index, or all of them.
#[derive(Clone, Debug)]
pub struct Subject {
    pub index: usize,
    pub key: Option<String>,
}

#[derive(Default)]
struct Unread {
    frames: VecDeque<(Instant, Bytes)>,
    bytes: usize,
    ended: bool,
}

#[derive(Default)]
struct Outbox {
    unread: Mutex<Unread>,
    bell: Notify,
}

/// The cache's end of a watch. Dropping it ends the watch and frees what was unread.
struct Sender(Weak<Outbox>);

impl Sender {
    /// Returns false if the watcher has gone or is far behind.
    fn send(&self, frame: &Bytes, now: Instant) -> bool {
        let Some(outbox) = self.0.upgrade() else { return false };
        let mut unread = outbox.unread.lock();
        if unread.bytes > MAX_UNREAD_BYTES
            && unread
                .frames
                .front()
                .is_some_and(|&(sent, _)| now - sent > MAX_UNREAD_TIME)
        {
            return false;
        }
        unread.bytes += frame.len();
        unread.frames.push_back((now, frame.clone()));
        outbox.bell.notify_one();
        true
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        if let Some(outbox) = self.0.upgrade() {
            *outbox.unread.lock() = Unread {
                ended: true,
                ..Unread::default()
            };
            outbox.bell.notify_one();
        }
    }
}

/// By index, then by key. No key is empty, so the empty one stands for all groups.
#[derive(Default)]
pub struct Watchers(HashMap<usize, HashMap<Vec<u8>, Vec<Sender>>>);

const ALL: &[u8] = b"";

impl Watchers {
    pub fn add(&mut self, Subject { index, key }: Subject, carts: &Carts, names: Arc<Names>) -> Watch {
        let snapshots = match &key {
            Some(key) => {
                let members = carts
                    .group(index, key)
                    .into_iter()
                    .flat_map(|group| group.carts().cloned());
                vec![(key.as_bytes().to_vec(), members.collect())]
            }
            None => carts
                .groups(index)
                .map(|(key, group)| (key.to_vec(), group.carts().cloned().collect()))
                .collect(),
        };
        let watch = Watch {
            names,
            index,
            snapshots: snapshots.into(),
            owes_synced: key.is_none(),
            outbox: Arc::default(),
        };
        let senders = self
            .0
            .entry(index)
            .or_default()
            .entry(key.map_or(ALL.to_vec(), String::into_bytes))
            .or_default();
        senders.push(Sender(Arc::downgrade(&watch.outbox)));
        watch
    }

    pub fn prune(&mut self) -> usize {
        for subjects in self.0.values_mut() {
            subjects
                .values_mut()
                .for_each(|senders| senders.retain(|sender| sender.0.strong_count() > 0));
            subjects.retain(|_, senders| !senders.is_empty());
        }
        self.0.retain(|_, subjects| !subjects.is_empty());
        self.0.values().flat_map(HashMap::values).map(Vec::len).sum()
    }

    pub fn tell(&mut self, deltas: &[Delta], names: &Names) {
        for (&index, subjects) in &mut self.0 {
            let mut frames = HashMap::<&[u8], Vec<u8>>::new();
            let mut add = |key, name, data: &dyn Fn() -> Vec<u8>| {
                if subjects.contains_key(key) {
                    write_frame(frames.entry(key).or_default(), name, &data());
                }
            };
            for delta in deltas {
                let [old, new] =
                    [&delta.old, &delta.new].map(|cart| cart.as_ref().and_then(|cart| Some((cart, cart.key(index)?))));
                if let Some((cart, key)) = old.filter(|&(_, key)| new.is_none_or(|(_, new_key)| new_key != key)) {
                    let removal = || removal(names, cart, delta.reason);
                    add(key, "remove", &removal);
                    if new.is_none() {
                        add(ALL, "remove", &removal);
                    }
                }
                if let Some((cart, key)) = new {
                    [key, ALL]
                        .into_iter()
                        .for_each(|key| add(key, "upsert", &|| cart.json()));
                }
            }
            let now = Instant::now();
            for (key, frame) in frames {
                let frame = Bytes::from(frame);
                subjects
                    .get_mut(key)
                    .into_iter()
                    .for_each(|senders| senders.retain(|sender| sender.send(&frame, now)));
            }
        }
    }
}

fn removal(names: &Names, cart: &PackedCart, reason: Reason) -> Vec<u8> {
    let reason = match reason {
        Reason::Removed(Removal::Deleted) => "deleted",
        Reason::Removed(Removal::Filtered) => "filtered",
        Reason::Expired => "expired",
        Reason::Moved => "moved",
    };
    format!(r#"{{{}:{},"reason":"{reason}"}}"#, names.id, quote(cart.id())).into_bytes()
}

/// `data` is JSON on one line, so nothing in a cart can end the event early.
fn write_frame(out: &mut Vec<u8>, name: &str, data: &[u8]) {
    [b"event: ", name.as_bytes(), b"\ndata: ", data, b"\n\n"]
        .iter()
        .for_each(|part| out.extend_from_slice(part));
}

/// The client's end of a watch.
pub struct Watch {
    names: Arc<Names>,
    index: usize,
    /// Rendered one at a time, as the client takes them.
    snapshots: VecDeque<(Vec<u8>, Vec<PackedCart>)>,
    owes_synced: bool,
    outbox: Arc<Outbox>,
}

impl Watch {
    pub fn frame(name: &str, data: &[u8]) -> Bytes {
        let mut frame = Vec::new();
        write_frame(&mut frame, name, data);
        frame.into()
    }

    /// The next part of the opening snapshot, until that is through.
    pub fn next_opening(&mut self) -> Option<Bytes> {
        match self.snapshots.pop_front() {
            Some((key, carts)) => {
                let listing = self
                    .names
                    .list(self.index, &key, &Vec::from_iter(&carts), &Listing::default());
                Some(Self::frame("snapshot", &listing.body))
            }
            None => std::mem::take(&mut self.owes_synced).then(|| Self::frame("synced", b"{}")),
        }
    }

    /// How many times `next_change` has something to give right now.
    pub fn unread(&self) -> usize {
        self.outbox.unread.lock().frames.len()
    }

    pub fn has_ended(&self) -> bool {
        self.outbox.unread.lock().ended
    }

    /// One or more whole events. `None` once the watch has ended. Cancelling it loses nothing.
    pub async fn next_change(&self) -> Option<Bytes> {
        loop {
            {
                let mut unread = self.outbox.unread.lock();
                if let Some((_, frame)) = unread.frames.pop_front() {
                    unread.bytes -= frame.len();
                    return Some(frame);
                }
                if unread.ended {
                    return None;
                }
            }
            self.outbox.bell.notified().await;
        }
    }
}
