//! The body of every error.

use serde::{Deserialize, Serialize};

/// `application/problem+json`
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The status's standard name.
    pub title: String,
    pub status: u16,
    /// The cause, in a sentence.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<RefusedEvent>,
}

/// One fault in a posted body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedEvent {
    /// Counted from 1.
    pub event: u64,
    pub cause: String,
}
