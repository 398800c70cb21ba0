//! What a read or a watch is about, and what the cache holds for that.

use super::answer::LARGE_BYTES;
use super::group::Group;
use super::index::Index;
use super::sorted::Revision;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    /// The index's place in the rules.
    pub index: usize,
    /// `None` is every group.
    pub key: Option<String>,
}

impl Subject {
    /// Empty for every group, since no key is.
    pub(super) fn key_bytes(&self) -> &[u8] {
        self.key.as_deref().unwrap_or("").as_bytes()
    }
}

/// What the cache held for a subject. It never changes: while a reader has it, the writer changes a copy.
#[derive(Clone)]
pub enum Scope {
    /// No cart has the key.
    Nothing,
    Group(Group),
    Index(Index),
}

impl Scope {
    /// Whether all its carts may be long to send, and keep much memory alive meanwhile.
    pub fn is_large(&self) -> bool {
        match self {
            Self::Nothing => false,
            Self::Group(group) => group.json_bytes() > LARGE_BYTES,
            Self::Index(_) => true,
        }
    }

    pub(super) fn revision(&self) -> Option<Revision> {
        match self {
            Self::Nothing => None,
            Self::Group(group) => Some(group.revision()),
            Self::Index(index) => Some(index.groups.revision()),
        }
    }
}
