//! The body of every error.

use serde::{Deserialize, Serialize};

/// `application/problem+json`
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// Only for the kinds that a client may want to tell from others with their status.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<ProblemKind>,
    /// The status's standard name.
    pub title: String,
    pub status: u16,
    /// The cause, in a sentence.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<RefusedEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProblemKind {
    /// The read meets a hole.
    Incomplete,
}

/// One fault in a posted body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedEvent {
    /// Counted from 1.
    pub event: u64,
    pub cause: String,
}
