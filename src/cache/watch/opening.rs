//! The snapshots that a watch starts with. They are rendered a leaf at a time, as the client takes them.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use crate::cache::group::{Group, Scope, Subject};
use crate::cache::packed::PackedCart;
use crate::cache::sorted::Leaf;
use crate::wire::{EventKind, ListFrame, Names};

/// What is still to be sent. Each part is let go once it has been, so a slow client holds ever less.
enum Part {
    Groups(Leaf<Arc<Group>>),
    Group(Arc<Group>),
    SnapshotStart { key: Box<[u8]>, count: usize },
    Carts { leaf: Leaf<PackedCart>, is_first: bool },
    SnapshotEnd,
    Synced,
}

/// Gives the opening's bytes, piece by piece.
pub struct Opening {
    names: Arc<Names>,
    index: usize,
    parts: VecDeque<Part>,
}

impl Opening {
    pub(super) fn new(names: Arc<Names>, subject: &Subject, scope: Scope) -> Self {
        let parts = match scope {
            Scope::Nothing => {
                let key = subject.key_bytes().into();
                [Part::SnapshotStart { key, count: 0 }, Part::SnapshotEnd].into()
            }
            Scope::Group(group) => [Part::Group(group)].into(),
            Scope::Index(index) => {
                let groups = index.groups.leaves().iter().cloned().map(Part::Groups);
                groups.chain([Part::Synced]).collect()
            }
        };
        Self {
            names,
            index: subject.index,
            parts,
        }
    }

    /// Whether the last piece ended in the middle of an event.
    pub fn is_within_event(&self) -> bool {
        matches!(self.parts.front(), Some(Part::Carts { .. } | Part::SnapshotEnd))
    }

    /// Either writes the part, or puts its own parts in its place.
    fn unfold(&mut self, part: Part, out: &mut Vec<u8>) {
        match part {
            Part::Groups(leaf) => {
                for group in leaf.items().iter().rev() {
                    self.parts.push_front(Part::Group(group.clone()));
                }
            }
            Part::Group(group) => {
                self.parts.push_front(Part::SnapshotEnd);
                for (number, leaf) in group.carts.leaves().iter().cloned().enumerate().rev() {
                    let is_first = number == 0;
                    self.parts.push_front(Part::Carts { leaf, is_first });
                }
                self.parts.push_front(Part::SnapshotStart {
                    key: group.key().into(),
                    count: group.count(),
                });
            }
            Part::SnapshotStart { key, count } => {
                let index = self.index;
                EventKind::Snapshot.write_start(out);
                ListFrame::Carts {
                    index,
                    key: &key,
                    count,
                }
                .write_start(&self.names, out);
            }
            Part::Carts { leaf, is_first } => {
                out.reserve(leaf.items().iter().map(|cart| cart.json_len() + 1).sum());
                for (nth, cart) in leaf.items().iter().enumerate() {
                    if nth > 0 || !is_first {
                        out.push(b',');
                    }
                    cart.write_json(out);
                }
            }
            Part::SnapshotEnd => {
                out.extend_from_slice(ListFrame::END);
                out.extend_from_slice(EventKind::END);
            }
            Part::Synced => EventKind::Synced.write(out, |out| out.extend_from_slice(b"{}")),
        }
    }
}

impl Iterator for Opening {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let mut piece = Vec::new();
        while piece.is_empty() {
            let part = self.parts.pop_front()?;
            self.unfold(part, &mut piece);
        }
        Some(piece.into())
    }
}
