//! Which database to use, and what may be done to it.

use super::url::Url;

/// `[postgres]`, checked.
#[derive(Clone)]
pub struct Settings {
    pub url: Url,
    /// Only letters, digits, `_` and `-`, so it can stand in SQL between quotes of either kind.
    pub schema: String,
    pub pool_size: usize,
}

/// Who opens the schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates and migrates it.
    Pod,
    /// Works only with a schema that a pod has made.
    Tool,
}
