//! A cart that has left some group.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::position::{Position, Stamp};
use crate::cache::carts::Delta;
use crate::cache::held::allocated;
use crate::cache::packed::{PackedCart, Runs, push_run};
use crate::event::IndexFields;
use crate::query::{Keys, Subject};
use crate::time::Time;
use crate::wire::Reason;

const JOINT: u8 = IndexFields::JOINT.as_bytes()[0];

/// Which groups of one index it may have left: those whose keys start with some values. Each value has a joint
/// after it, the last too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Former(Vec<u8>);

impl Former {
    pub const ANY: Self = Self(Vec::new());
    /// No text starts with this.
    const NONE: &[u8] = &[0xFF];

    pub fn none() -> Self {
        Self(Self::NONE.to_vec())
    }

    pub fn starting_with<'a>(values: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self(
            values
                .into_iter()
                .flat_map(|value| value.iter().chain([&JOINT]))
                .copied()
                .collect(),
        )
    }

    /// What these keys have in common. They must be in order.
    fn of<'a>(mut keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let Some(first) = keys.next() else { return Self::none() };
        let last = keys.last().unwrap_or(first);
        let values = |key: &'a [u8]| key.split(|&byte| byte == JOINT);
        let shared = values(first).zip(values(last)).take_while(|(one, other)| one == other);
        Self::starting_with(shared.map(|(value, _)| value))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    /// Of the write that did it, or of the last before it expired.
    pub stamp: Stamp,
    pub reason: Reason,
    /// The cart's time if it expired, and otherwise [`Time::MIN`].
    pub expired: Time,
    /// No earlier than it happened.
    pub noted: Time,
    /// The id, and then a [`Former`] for each index. With none, it may have left any group.
    runs: Box<[u8]>,
}

impl Departure {
    /// `None` if it has left no group.
    pub fn new(id: &[u8], formers: &[Former], stamp: Stamp, reason: Reason, noted: Time) -> Option<Self> {
        if reason == Reason::Moved && formers.iter().all(|former| former.0 == Former::NONE) {
            return None;
        }
        let mut runs = Vec::new();
        push_run(&mut runs, id);
        formers.iter().for_each(|former| push_run(&mut runs, &former.0));
        Some(Self {
            stamp,
            reason,
            expired: Time::MIN,
            noted,
            runs: runs.into(),
        })
    }

    pub(super) fn of(delta: &Delta, indexes: usize, now: Time) -> Option<Self> {
        let old = delta.old.as_ref()?;
        let stays = |index| delta.new.as_ref().is_some_and(|new| new.keys(index) == old.keys(index));
        if (0..indexes).all(stays) {
            return None;
        }
        let former = |index| Former::of(delta.keys_left(index));
        let formers: Vec<Former> = (0..indexes).map(former).collect();
        let mut departure = Self::new(old.id(), &formers, delta.stamp, delta.reason, now)?;
        if delta.reason == Reason::Expired {
            departure.expired = old.updated_at();
        }
        Some(departure)
    }

    pub fn id(&self) -> &[u8] {
        Runs(&self.runs).next().unwrap_or_default()
    }

    pub(super) fn may_have_left(&self, subject: &Subject) -> bool {
        let former = Runs(&self.runs).nth(1 + subject.index).unwrap_or_default();
        let overlaps = |listed: &String| match &subject.keys {
            Keys::Under(_) => former.starts_with(listed.as_bytes()) || listed.as_bytes().starts_with(former),
            Keys::One(_) | Keys::Each(_) => listed
                .bytes()
                .chain([JOINT])
                .take(former.len())
                .eq(former.iter().copied()),
        };
        former != Former::NONE && subject.keys.listed().iter().any(overlaps)
    }

    /// Whether a client at `position` that is about to be sent these carts must first remove this one. They are in the
    /// order of their ids.
    ///
    /// A cart that the client already has in its present state is never removed. The client might leave before the cart
    /// is sent again, and the pod that it resumes on would see no reason to send it.
    pub(in crate::cache) fn is_removal_beside(&self, carts: &[PackedCart], position: &Position) -> bool {
        match carts.binary_search_by(|cart| cart.id().cmp(self.id())) {
            Ok(at) => self.reason != Reason::Moved && !position.has(carts[at].stamp()),
            Err(_) => true,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + allocated(self.runs.len())
    }
}

/// Those that are still there count as changed, whatever their stamps, so that `is_removal_beside` finds them.
pub(in crate::cache) fn ids_of<'a>(departures: &[&'a Departure]) -> HashSet<&'a [u8]> {
    departures.iter().map(|departure| departure.id()).collect()
}
