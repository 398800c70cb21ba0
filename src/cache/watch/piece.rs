//! The next bit of a stream, before it is rendered.

use std::sync::Arc;

use crate::cache::packed::PackedCart;
use crate::time::Time;
use crate::wire::{End, EventKind, ListFrame, Names, Progress, Reason, Removed};

/// A piece has at most about this many bytes, unless it is one larger cart. A connection's buffer takes it as it is.
const PIECE_BYTES: usize = 5 << 10;
/// An allowance for what a part adds to its cart, its key or its id.
const FRAMING_BYTES: usize = 48;

#[derive(Clone)]
pub(super) enum Part {
    SnapshotStart {
        key: Box<[u8]>,
        count: usize,
    },
    /// One of a snapshot's carts, after what separates it from the last.
    Listed(&'static [u8], PackedCart),
    SnapshotEnd,
    Synced,
    Upsert(PackedCart),
    Remove(PackedCart, Reason),
    Progress(Time),
    End(End),
}

impl Part {
    fn expected_bytes(&self) -> usize {
        match self {
            Self::SnapshotStart { key, .. } => 2 * FRAMING_BYTES + key.len(),
            Self::Listed(separator, cart) => separator.len() + cart.json_len(),
            Self::Upsert(cart) => FRAMING_BYTES + cart.json_len(),
            Self::Remove(cart, _) => FRAMING_BYTES + cart.id().len(),
            Self::SnapshotEnd | Self::Synced | Self::Progress(_) | Self::End(_) => FRAMING_BYTES,
        }
    }

    pub fn write(&self, names: &Names, index: usize, out: &mut Vec<u8>) {
        match *self {
            Self::SnapshotStart { ref key, count } => {
                EventKind::Snapshot.write_start(out);
                ListFrame::Carts { index, key, count }.write_start(names, out);
            }
            Self::Listed(separator, ref cart) => {
                out.extend_from_slice(separator);
                cart.write_json(out);
            }
            Self::SnapshotEnd => {
                out.extend_from_slice(ListFrame::END);
                out.extend_from_slice(EventKind::END);
            }
            Self::Synced => EventKind::Synced.write(out, |out| out.extend_from_slice(b"{}")),
            Self::Upsert(ref cart) => EventKind::Upsert.write(out, |out| cart.write_json(out)),
            Self::Remove(ref cart, reason) => {
                EventKind::Remove.write(out, |out| Removed { id: cart.id(), reason }.write(names, out));
            }
            Self::Progress(as_of) => {
                let as_of = as_of.to_string();
                EventKind::Progress.write(out, |out| Progress { as_of }.write(out));
            }
            Self::End(reason) => EventKind::End.write(out, |out| reason.write(out)),
        }
    }
}

/// It shares its carts with the cache.
pub struct Piece {
    names: Arc<Names>,
    index: usize,
    parts: Vec<Part>,
    expected_bytes: usize,
}

impl Piece {
    pub(super) fn new(names: Arc<Names>, index: usize) -> Self {
        Self {
            names,
            index,
            parts: Vec::new(),
            expected_bytes: 0,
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

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// About how long its text is.
    pub fn expected_bytes(&self) -> usize {
        self.expected_bytes
    }

    /// Whether it is one large cart.
    pub fn is_oversized(&self) -> bool {
        self.expected_bytes > PIECE_BYTES
    }

    pub fn render(self) -> Vec<u8> {
        let mut text = Vec::with_capacity(self.expected_bytes);
        for part in &self.parts {
            part.write(&self.names, self.index, &mut text);
        }
        text
    }
}
