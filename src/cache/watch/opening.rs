//! The snapshots that a watch starts with. They are rendered from one view, as the client takes them.

use std::sync::Arc;

use super::piece::{Part, Piece};
use crate::cache::group::Group;
use crate::cache::scope::{Scope, Subject};
use crate::wire::{EventKind, ListFrame, Names};

/// A snapshot's data goes on in a new line rather than pass this. Common line readers stop at 64 KiB.
const MAX_LINE_BYTES: usize = 48 << 10;

/// An item's place in a list: the number of its leaf, and its place in that.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Place {
    leaf: usize,
    item: usize,
}

impl Place {
    /// The item here, and the place after it.
    fn take<T>(self, leaf: Option<&[T]>) -> Option<(&T, Self)> {
        let items = leaf?;
        let next = match self.item + 1 {
            item if item < items.len() => Self { item, ..self },
            _ => Self {
                leaf: self.leaf + 1,
                item: 0,
            },
        };
        Some((&items[self.item], next))
    }
}

/// What comes next.
enum Step {
    /// The one snapshot of a subject with a key.
    OnlySnapshot,
    /// The snapshot of the index's group at this place, if there is one.
    NextSnapshot(Place),
    Carts(Listing),
}

/// A snapshot that has begun.
#[derive(Clone)]
struct Listing {
    /// `None` is a key that no cart has.
    group: Option<Group>,
    next_cart: Place,
    /// How much data the line has.
    line_bytes: usize,
    next_group: Place,
}

impl Listing {
    /// With the step after it.
    fn next_part(&self) -> (Part, Step) {
        let leaf = self.group.as_ref().and_then(|group| group.leaf(self.next_cart.leaf));
        let Some((cart, next_cart)) = self.next_cart.take(leaf.map(|(_, carts)| carts)) else {
            return (Part::SnapshotEnd, Step::NextSnapshot(self.next_group));
        };
        let with_comma = self.line_bytes + 1 + cart.json_len();
        let (separator, line_bytes): (&[u8], usize) = if self.next_cart == Place::default() {
            (b"", self.line_bytes + cart.json_len())
        } else if with_comma + ListFrame::END.len() <= MAX_LINE_BYTES {
            (b",", with_comma)
        } else {
            (EventKind::COMMA_AND_NEW_LINE, cart.json_len())
        };
        let rest = Self {
            next_cart,
            line_bytes,
            ..self.clone()
        };
        (Part::Listed(separator, cart.clone()), Step::Carts(rest))
    }
}

pub(super) struct Opening {
    names: Arc<Names>,
    subject: Subject,
    scope: Scope,
    step: Step,
}

impl Opening {
    pub fn new(names: Arc<Names>, subject: Subject, scope: Scope) -> Self {
        let step = match scope {
            Scope::Index(_) => Step::NextSnapshot(Place::default()),
            Scope::Nothing | Scope::Group(_) => Step::OnlySnapshot,
        };
        Self {
            names,
            subject,
            scope,
            step,
        }
    }

    /// Adds what there is room for, or if `is_ending` only what finishes an event. Returns false once all
    /// has been added.
    pub fn fill(&mut self, piece: &mut Piece, is_ending: bool) -> bool {
        while !is_ending || matches!(self.step, Step::Carts(_)) {
            let (part, next_step) = self.next_part();
            if !piece.add(part) {
                return true;
            }
            match next_step {
                Some(step) => self.step = step,
                None => return false,
            }
        }
        true
    }

    /// With the step after it, if there is one.
    fn next_part(&self) -> (Part, Option<Step>) {
        match (&self.step, &self.scope) {
            (Step::OnlySnapshot, Scope::Group(group)) => self.start(Some(group), Place::default()),
            (Step::OnlySnapshot, _) => self.start(None, Place::default()),
            (&Step::NextSnapshot(place), Scope::Index(index)) => {
                match place.take(index.groups.leaf(place.leaf).map(|(_, groups)| groups)) {
                    Some((group, next_group)) => self.start(Some(group), next_group),
                    None => (Part::Synced, None),
                }
            }
            (Step::NextSnapshot(_), _) => (Part::Synced, None),
            (Step::Carts(listing), _) => {
                let (part, step) = listing.next_part();
                (part, Some(step))
            }
        }
    }

    fn start(&self, group: Option<&Group>, next_group: Place) -> (Part, Option<Step>) {
        let key = group.map_or(self.subject.key_bytes(), Group::key);
        let count = group.map_or(0, Group::count);
        let index = self.subject.index;
        let mut data = Vec::new();
        ListFrame::Carts { index, key, count }.write_start(&self.names, &mut data);
        let listing = Listing {
            group: group.cloned(),
            next_cart: Place::default(),
            line_bytes: data.len(),
            next_group,
        };
        (
            Part::SnapshotStart { key: key.into(), count },
            Some(Step::Carts(listing)),
        )
    }
}
