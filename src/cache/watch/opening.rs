//! The snapshots that a watch starts with. They are rendered from one view, as the client takes them.

use std::sync::Arc;

use super::piece::{Part, Piece};
use super::shown::Shown;
use crate::cache::group::Group;
use crate::cache::packed::PackedCart;
use crate::cache::scope::Scope;
use crate::cache::selector::Selector;
use crate::cache::sorted::Bounds;
use crate::query::Spans;
use crate::wire::{EventKind, ListFrame, Names};

/// A snapshot's data goes on in a new line rather than pass this. Common line readers stop at 64 KiB.
const MAX_LINE_BYTES: usize = 48 << 10;
/// A piece ends once the filter has had about this much JSON for it, so that the thread can serve others.
const MAX_SIFTED_BYTES: usize = 128 << 10;
/// What passing over a group counts as, at least.
const SIFTED_GROUP_BYTES: usize = 512;

/// One group's snapshot.
#[derive(Clone)]
struct Snapshot {
    /// Which of the subject's keys it belongs to.
    section: usize,
    /// `None` is a key that no cart has.
    group: Option<Group>,
    /// The place of the next cart: the number of its leaf, and its place in that.
    leaf: usize,
    cart: usize,
}

impl Snapshot {
    fn carts_of_leaf(&self) -> Option<&[PackedCart]> {
        Some(self.group.as_ref()?.leaf(self.leaf)?.1)
    }
}

/// What comes next.
enum Step {
    /// A snapshot begins with its count. This is how far that has got.
    Count(Snapshot, usize),
    /// `line_bytes` is how much data the line has.
    List {
        snapshot: Snapshot,
        line_bytes: usize,
        is_first: bool,
    },
    Synced,
    Done,
}

/// What one step comes to.
struct Outcome {
    part: Option<Part>,
    sifted_bytes: usize,
    next: Step,
}

pub(super) struct Opening {
    names: Arc<Names>,
    selector: Arc<Selector>,
    scope: Scope,
    step: Step,
}

impl Opening {
    pub fn new(names: Arc<Names>, selector: Arc<Selector>, scope: Scope) -> Self {
        let mut opening = Self {
            names,
            selector,
            scope,
            step: Step::Synced,
        };
        opening.step = opening.first_from(0, None);
        opening
    }

    pub fn is_in_event(&self) -> bool {
        matches!(self.step, Step::List { .. })
    }

    /// Adds what there is room for, or if `is_ending` only what finishes an event. Returns false once all
    /// has been added.
    pub fn fill(&mut self, piece: &mut Piece, is_ending: bool) -> bool {
        let mut sifted_bytes = 0;
        while sifted_bytes < MAX_SIFTED_BYTES && (!is_ending || self.is_in_event()) {
            let outcome = match &self.step {
                Step::Count(snapshot, count) => self.count(snapshot, *count),
                Step::List {
                    snapshot,
                    line_bytes,
                    is_first,
                } => self.list(snapshot, *line_bytes, *is_first),
                Step::Synced => Outcome::of(Part::Synced, Step::Done),
                Step::Done => return false,
            };
            if outcome.part.is_some_and(|part| !piece.add(part)) {
                break;
            }
            sifted_bytes += outcome.sifted_bytes;
            self.step = outcome.next;
        }
        true
    }

    /// The step for the first group in this section or a later one. In this one, its key must come `after` that.
    fn first_from(&self, section: usize, mut after: Option<&[u8]>) -> Step {
        let count = |section, group| {
            let snapshot = Snapshot {
                section,
                group,
                leaf: 0,
                cart: 0,
            };
            Step::Count(snapshot, 0)
        };
        let Some(index) = self.scope.index() else {
            let named = self.scope.named().get(section);
            return named.map_or(Step::Synced, |group| count(section, group.clone()));
        };
        for (section, start) in self
            .selector
            .query
            .subject
            .keys
            .listed()
            .iter()
            .enumerate()
            .skip(section)
        {
            let mut bounds = Bounds::starting_with(start);
            if let Some(key) = after.take() {
                bounds.from = Bounds::successor(key);
            }
            if let Some(group) = index.groups_within(bounds).next() {
                return count(section, Some(group.clone()));
            }
        }
        Step::Synced
    }

    fn after(&self, snapshot: &Snapshot) -> Step {
        match self.scope {
            Scope::Index(_) => self.first_from(snapshot.section, snapshot.group.as_ref().map(Group::key)),
            Scope::One(_) | Scope::Each(_) => self.first_from(snapshot.section + 1, None),
        }
    }

    fn count(&self, snapshot: &Snapshot, so_far: usize) -> Outcome {
        let Some(group) = &snapshot.group else {
            return self.start(snapshot, 0);
        };
        if self.selector.counts_quickly(group) {
            return self.start(snapshot, self.selector.totals(group).count);
        }
        let Some((tally, carts)) = self.selector.tally(group, snapshot.leaf).zip(snapshot.carts_of_leaf()) else {
            return self.start(snapshot, so_far);
        };
        let rest = Snapshot {
            leaf: snapshot.leaf + 1,
            ..snapshot.clone()
        };
        Outcome {
            part: None,
            sifted_bytes: carts.iter().map(PackedCart::json_len).sum(),
            next: Step::Count(rest, so_far + tally.count),
        }
    }

    /// A group that the subject does not name has no snapshot if that would be empty.
    fn start(&self, snapshot: &Snapshot, count: usize) -> Outcome {
        if count == 0 && self.scope.index().is_some() {
            return Outcome {
                part: None,
                sifted_bytes: snapshot
                    .group
                    .as_ref()
                    .map_or(0, Group::json_bytes)
                    .max(SIFTED_GROUP_BYTES),
                next: self.after(snapshot),
            };
        }
        let subject = &self.selector.query.subject;
        let listed_key = subject.keys.listed()[snapshot.section].as_bytes();
        let key = snapshot.group.as_ref().map_or(listed_key, Group::key);
        let index = subject.index;
        let mut data = Vec::new();
        ListFrame::Carts { index, key, count }.write_start(&self.names, &mut data);
        let list = Step::List {
            snapshot: Snapshot {
                leaf: 0,
                ..snapshot.clone()
            },
            line_bytes: data.len(),
            is_first: true,
        };
        Outcome::of(Part::SnapshotStart { key: key.into(), count }, list)
    }

    fn list(&self, snapshot: &Snapshot, mut line_bytes: usize, is_first: bool) -> Outcome {
        let Some(carts) = snapshot.carts_of_leaf() else {
            return Outcome::of(Part::SnapshotEnd, self.after(snapshot));
        };
        let cart = &carts[snapshot.cart];
        let mut rest = snapshot.clone();
        rest.cart += 1;
        if rest.cart == carts.len() {
            rest.leaf += 1;
            rest.cart = 0;
        }
        let mut spans = Spans::ANY;
        let part = self.selector.selects(cart, &mut spans, &mut Vec::new()).then(|| {
            let shown = Shown::new(cart, &self.selector);
            Part::Listed(separator(&mut line_bytes, is_first, shown.json_len()), shown)
        });
        let next = Step::List {
            snapshot: rest,
            line_bytes,
            is_first: is_first && part.is_none(),
        };
        Outcome {
            part,
            sifted_bytes: cart.json_len(),
            next,
        }
    }
}

impl Outcome {
    fn of(part: Part, next: Step) -> Self {
        Self {
            part: Some(part),
            sifted_bytes: 0,
            next,
        }
    }
}

/// What comes before a cart of this length. Brings `line_bytes` to the cart's end.
fn separator(line_bytes: &mut usize, is_first: bool, length: usize) -> &'static [u8] {
    if is_first {
        *line_bytes += length;
        b""
    } else if *line_bytes + 1 + length + ListFrame::END.len() <= MAX_LINE_BYTES {
        *line_bytes += 1 + length;
        b","
    } else {
        *line_bytes = length;
        EventKind::COMMA_AND_NEW_LINE
    }
}
