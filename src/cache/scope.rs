//! What the cache holds for a subject.

use std::sync::Arc;

use super::answer::LARGE_BYTES;
use super::group::Group;
use super::index::Index;
use super::packed::PackedCart;
use super::sorted::{Bounds, Revision, in_order};
use crate::query::Subject;

/// It has the shape of the subject's keys, and `None` for a key that no cart has. It never changes: while a
/// reader has it, the writer changes a copy.
#[derive(Clone)]
pub enum Scope {
    One(Option<Group>),
    Each(Arc<[Option<Group>]>),
    /// The whole index, of which the subject may be a part.
    Index(Index),
}

/// Tells one state of a subject from every other: a hash of the revisions of its parts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Version(u128);

impl Scope {
    /// The groups of a subject that names them all.
    pub(super) fn named(&self) -> &[Option<Group>] {
        match self {
            Self::One(group) => std::slice::from_ref(group),
            Self::Each(groups) => groups,
            Self::Index(_) => &[],
        }
    }

    /// In the order of their keys.
    pub(super) fn groups<'a>(&'a self, subject: &'a Subject) -> impl Iterator<Item = &'a Group> {
        let under = |index: &'a Index| bounds_of(subject).flat_map(|bounds| index.groups_within(bounds));
        self.named()
            .iter()
            .flatten()
            .chain(self.index().into_iter().flat_map(under))
    }

    /// Those for which the test holds, each once, in the order of their ids.
    pub(super) fn carts_where(&self, subject: &Subject, mut test: impl FnMut(&PackedCart) -> bool) -> Vec<PackedCart> {
        let carts = self.groups(subject).flat_map(|group| group.carts(Bounds::default()));
        let mut carts = in_order(carts.filter(|cart| test(cart)).cloned().collect());
        carts.dedup_by_key(|cart| cart.address());
        carts
    }

    pub(super) fn index(&self) -> Option<&Index> {
        match self {
            Self::Index(index) => Some(index),
            Self::One(_) | Self::Each(_) => None,
        }
    }

    /// Whether all its carts may be long to send, and keep much memory alive meanwhile.
    pub fn is_large(&self) -> bool {
        let json_bytes: usize = self.named().iter().flatten().map(Group::json_bytes).sum();
        self.index().is_some() || json_bytes > LARGE_BYTES
    }

    /// `None` if the subject has no group.
    pub(super) fn version(&self, subject: &Subject) -> Option<Version> {
        let Some(index) = self.index() else {
            return Version::of(self.named().iter().flatten().map(|group| (0, group.revision())));
        };
        if subject.keys.listed() == [""] {
            return Version::of(std::iter::once((0, index.groups.revision())));
        }
        let stretches = bounds_of(subject).flat_map(|bounds| index.stretches(bounds));
        // An answer finds its leaves again by their numbers, which a change to other leaves may shift.
        Version::of(stretches.map(|(number, stretch, _)| (number, stretch.revision)))
    }
}

impl Version {
    fn of(parts: impl Iterator<Item = (usize, Revision)>) -> Option<Self> {
        parts
            .map(|(number, revision)| revision.digest(number as u64))
            .reduce(u128::wrapping_add)
            .map(Self)
    }
}

/// For a subject that gives the starts of its keys.
pub(super) fn bounds_of(subject: &Subject) -> impl Iterator<Item = Bounds> {
    subject.keys.listed().iter().map(|start| Bounds::starting_with(start))
}
