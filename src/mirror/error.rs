//! Why a mirror gives no answer.

use std::time::Duration;

/// Why a mirror gives no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its state is older than its bound allows, or it has none yet.
    #[error("{}{}", how_stale(*age), trouble.as_ref().map_or(String::new(), |trouble| format!("; {trouble}")))]
    Stale {
        /// The age of its as-of time, if it has one.
        age: Option<Duration>,
        /// Why it last failed to follow an upstream, unless it follows one now.
        trouble: Option<String>,
    },
    /// The replica knows that the answer would lack carts. The text says why, and what to do.
    #[error("the answer would be incomplete. {0}")]
    Incomplete(String),
    /// A setting or a question is wrong, or is about carts that the mirror does not follow.
    #[error("{0}")]
    Wrong(String),
}

impl Error {
    pub(super) fn stale(age: Option<Duration>) -> Self {
        Self::Stale { age, trouble: None }
    }

    pub(super) fn wrong(cause: impl ToString) -> Self {
        Self::Wrong(cause.to_string())
    }
}

fn how_stale(age: Option<Duration>) -> String {
    match age {
        Some(age) => format!("the mirror is stale: its state is {:.1}s old", age.as_secs_f64()),
        None => "the mirror does not have the whole window yet".to_owned(),
    }
}
