//! The opening of a watch that goes on from a cursor.

use super::piece::{Part, Piece};
use crate::cache::history::Difference;

pub(super) struct Resumption {
    difference: Difference,
    /// How many parts have been added.
    done: usize,
}

impl Resumption {
    pub fn new(difference: Difference) -> Self {
        Self { difference, done: 0 }
    }

    fn next_part(&self) -> Option<Part> {
        let Difference { removals, upserts, .. } = &self.difference;
        let Some(nth) = self.done.checked_sub(1) else {
            return Some(Part::Resumed);
        };
        if let Some((id, reason)) = removals.get(nth) {
            return Some(Part::Remove(id.clone(), *reason));
        }
        let nth = nth - removals.len();
        upserts
            .get(nth)
            .cloned()
            .map(Part::Upsert)
            .or((nth == upserts.len()).then_some(Part::Synced))
    }

    /// Adds what there is room for. Returns false once all has been added.
    pub fn fill(&mut self, piece: &mut Piece) -> bool {
        while let Some(part) = self.next_part() {
            if !piece.add(part) {
                return true;
            }
            self.done += 1;
        }
        false
    }
}
