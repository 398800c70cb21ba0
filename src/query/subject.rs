//! Which groups a query is about.

/// Some groups of one index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    /// The index's place in the rules.
    pub index: usize,
    pub keys: Keys,
}

/// Each list is in order, and has no key twice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Keys {
    One(String),
    /// These groups, the empty ones too.
    Each(Vec<String>),
    /// The groups whose keys start with one of these. Each is empty, or some values with a joint after the last.
    Under(Vec<String>),
}

impl Keys {
    /// The keys, or their starts.
    pub fn listed(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Each(keys) | Self::Under(keys) => keys,
        }
    }
}
