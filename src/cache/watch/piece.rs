//! The next bit of a stream, before it is rendered.

use std::sync::Arc;

use super::shown::Shown;
use crate::cache::packed::PackedCart;
use crate::cache::selector::Selector;
use crate::event::Cart;
use crate::wire::{End, EventKind, ListFrame, Names, Progress, Reason, Removed};

/// A piece gives at most about this many bytes at a time. They fit the buffer that a connection starts with.
const PIECE_BYTES: usize = 5 << 10;
/// An allowance for what a part adds to its cart, its key or its id.
const FRAMING_BYTES: usize = 48;

pub(super) enum Part {
    SnapshotStart {
        key: Box<[u8]>,
        count: usize,
    },
    /// One of a snapshot's carts, after what separates it from the last.
    Listed(&'static [u8], Shown),
    SnapshotEnd,
    Resumed,
    Synced,
    Upsert(PackedCart),
    Remove(Box<[u8]>, Reason),
    Progress(Progress),
    End(End),
}

impl Part {
    fn expected_bytes(&self) -> usize {
        match self {
            Self::SnapshotStart { key, .. } => 2 * FRAMING_BYTES + key.len(),
            Self::Listed(separator, cart) => separator.len() + cart.json_len(),
            Self::Upsert(cart) => FRAMING_BYTES + cart.json_len(),
            Self::Remove(id, _) => FRAMING_BYTES + id.len(),
            Self::SnapshotEnd | Self::Resumed | Self::Synced | Self::Progress(_) | Self::End(_) => FRAMING_BYTES,
        }
    }

    /// Writes all of it, or if it has a cart, what comes before that. Returns the cart, and what comes after.
    fn write_start(self, names: &Names, selector: &Selector, out: &mut Vec<u8>) -> Option<(Shown, &'static [u8])> {
        match self {
            Self::Listed(separator, cart) => {
                out.extend_from_slice(separator);
                return Some((cart, b""));
            }
            Self::Upsert(cart) => {
                EventKind::Upsert.write_start(out);
                return Some((Shown::new(&cart, selector), EventKind::END));
            }
            Self::SnapshotStart { ref key, count } => {
                EventKind::Snapshot.write_start(out);
                let index = selector.query.subject.index;
                ListFrame::Carts { index, key, count }.write_start(names, out);
            }
            Self::SnapshotEnd => {
                out.extend_from_slice(ListFrame::END);
                out.extend_from_slice(EventKind::END);
            }
            Self::Synced => EventKind::Synced.write(out, |out| out.extend_from_slice(b"{}")),
            Self::Resumed => EventKind::Resumed.write(out, |out| out.extend_from_slice(b"{}")),
            Self::Remove(ref id, reason) => {
                EventKind::Remove.write(out, |out| Removed { id, reason }.write(names, out));
            }
            Self::Progress(progress) => EventKind::Progress.write(out, |out| progress.write(out)),
            Self::End(reason) => EventKind::End.write(out, |out| reason.write(out)),
        }
        None
    }
}

/// A cart on its way out. Only one that is too large for one text stays so.
struct Unfinished {
    cart: Shown,
    /// What comes after it.
    ending: &'static [u8],
}

impl Unfinished {
    /// Returns what is left, if anything is.
    fn write_some(mut self, text: &mut Vec<u8>) -> Option<Self> {
        if !self.cart.write_some(PIECE_BYTES, text) {
            return Some(self);
        }
        text.extend_from_slice(self.ending);
        None
    }
}

/// A part, unrendered.
pub enum Told {
    Upsert(Cart),
    Remove(String, Reason),
    Synced,
}

/// Several small parts, which it gives as one text, or one large cart, which takes many.
pub struct Piece {
    names: Arc<Names>,
    selector: Arc<Selector>,
    parts: Vec<Part>,
    expected_bytes: usize,
    unfinished: Option<Unfinished>,
}

impl Piece {
    pub(super) fn new(names: Arc<Names>, selector: Arc<Selector>) -> Self {
        Self {
            names,
            selector,
            parts: Vec::new(),
            expected_bytes: 0,
            unfinished: None,
        }
    }

    /// Returns false, and leaves the part out, if there is no room for it. For the first there always is.
    pub(super) fn add(&mut self, part: Part) -> bool {
        let expected_bytes = self.expected_bytes + part.expected_bytes();
        let has_room = self.is_empty() || expected_bytes <= PIECE_BYTES;
        if has_room {
            self.parts.push(part);
            self.expected_bytes = expected_bytes;
        }
        has_room
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// For a watcher in this process.
    pub fn into_told(self) -> impl Iterator<Item = Told> {
        self.parts.into_iter().filter_map(move |part| match part {
            Part::Listed(_, cart) => Some(cart.into_told()),
            Part::Upsert(cart) => Some(Told::Upsert(self.selector.unpack(&cart))),
            Part::Remove(id, reason) => Some(Told::Remove(String::from_utf8_lossy(&id).into_owned(), reason)),
            Part::Synced => Some(Told::Synced),
            Part::SnapshotStart { .. } | Part::SnapshotEnd | Part::Resumed | Part::Progress(_) | Part::End(_) => None,
        })
    }

    fn render_parts(&mut self, text: &mut Vec<u8>) {
        for part in self.parts.drain(..) {
            if let Some((cart, ending)) = part.write_start(&self.names, &self.selector, text) {
                self.unfinished = Unfinished { cart, ending }.write_some(text);
            }
        }
    }
}

impl Iterator for Piece {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if self.is_empty() && self.unfinished.is_none() {
            return None;
        }
        let mut text = Vec::with_capacity(self.expected_bytes.min(PIECE_BYTES + FRAMING_BYTES));
        match self.unfinished.take() {
            Some(rest) => self.unfinished = rest.write_some(&mut text),
            None => self.render_parts(&mut text),
        }
        Some(text)
    }
}
