//! Which groups a query is about.

use serde::{Deserialize, Serialize};

/// The most that a mirror may name.
pub const MAX_FOLLOWED_KEYS: usize = 1000;

/// Some groups of one index.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    /// The index's place in the rules.
    pub index: usize,
    pub keys: Keys,
}

/// Each list is in order, and has no key twice.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Keys {
    One(String),
    /// These groups, the empty ones too.
    Each(Vec<String>),
    /// The groups whose keys start with one of these. Each is empty, or some values with a joint after the last.
    Under(Vec<String>),
}

impl Keys {
    /// For keys that come from elsewhere than a grammar.
    pub fn is_sound(&self) -> bool {
        let listed = self.listed();
        let is_apart =
            |one: &String, next: &String| one < next && !(matches!(self, Self::Under(_)) && next.starts_with(one));
        listed.len() <= MAX_FOLLOWED_KEYS && listed.is_sorted_by(is_apart)
    }

    pub fn include(&self, key: &[u8]) -> bool {
        let listed = self.listed();
        let last_not_after = listed[..listed.partition_point(|listed| listed.as_bytes() <= key)].last();
        last_not_after.is_some_and(|listed| match self {
            Self::One(_) | Self::Each(_) => key == listed.as_bytes(),
            Self::Under(_) => key.starts_with(listed.as_bytes()),
        })
    }

    /// The keys, or their starts.
    pub fn listed(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Each(keys) | Self::Under(keys) => keys,
        }
    }
}
