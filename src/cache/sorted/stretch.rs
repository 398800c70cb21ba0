//! The items between two keys, leaf by leaf.

use std::ops::Range;

use super::leaf::{Item, Revision};

/// Some of a list's keys, side by side.
#[derive(Clone, Default)]
pub struct Bounds {
    pub from: Vec<u8>,
    pub before: Option<Vec<u8>>,
}

impl Bounds {
    /// `start` must be text.
    pub fn starting_with(start: &str) -> Self {
        const AFTER_ALL_TEXT: u8 = 0xFF;
        Self {
            from: start.into(),
            before: (!start.is_empty()).then(|| [start.as_bytes(), &[AFTER_ALL_TEXT]].concat()),
        }
    }

    /// The least that is greater than `key`.
    pub fn successor(key: &[u8]) -> Vec<u8> {
        [key, &[0]].concat()
    }
}

/// Where some items lie in one state of a list.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stretch {
    /// The leaf's.
    pub revision: Revision,
    pub items: Range<usize>,
}

/// Each with its leaf's number, and its items. `leaves` start with the one that would take the first key.
pub fn stretches<'a, T: Item + 'a>(
    leaves: impl Iterator<Item = (usize, Revision, &'a [T])>,
    bounds: Bounds,
) -> impl Iterator<Item = (usize, Stretch, &'a [T])> {
    let place_of = |key: &[u8], items: &[T]| items.partition_point(|item| item.sort_key() < key);
    let mut from = Some(bounds.from).filter(|from| !from.is_empty());
    let clipped = leaves.map_while(move |(number, revision, items)| {
        let start = from.take().map_or(0, |from| place_of(&from, items));
        let end = bounds
            .before
            .as_ref()
            .map_or(items.len(), |before| place_of(before, items));
        let range = start..end.max(start);
        let stretch = Stretch {
            revision,
            items: range.clone(),
        };
        (end > 0).then(|| (number, stretch, &items[range]))
    });
    clipped.filter(|(_, _, items)| !items.is_empty())
}
