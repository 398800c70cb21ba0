//! What a client asks of `/get`, `/count` or `/watch`. Pure: no I/O and no clock.
//!
//! A [`Query`] has a [`Subject`], which is some groups of one index, and a [`Filter`] for their carts.
//! A [`Grammar`] reads one from a URL.

mod condition;
mod grammar;
mod parameters;
mod span;
mod subject;

#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::time::Duration;

pub use condition::{Condition, Operator};
pub use grammar::{Grammar, Verb};
pub use parameters::{Parameter, WrongParameter, parameters};
pub use span::{Span, Spans};
pub use subject::{Keys, MAX_FOLLOWED_KEYS, Subject};

use crate::event::{Field, Keep};
use crate::time::Time;

/// Requests that mean the same give equal queries, and so share their answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub subject: Subject,
    pub filter: Filter,
    /// `None` is whole carts.
    pub fields: Option<Fields>,
    pub page: Page,
    /// Only for a watch: it ties a cursor to the query.
    pub fingerprint: u64,
    /// An allowance for the memory that it takes.
    pub bytes: usize,
}

/// Which carts pass.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    pub conditions: Vec<Condition>,
    /// `None` is the whole window.
    pub within: Option<Duration>,
    pub idle: Option<Duration>,
}

impl Filter {
    /// Whether every active cart passes.
    pub fn passes_all(&self) -> bool {
        self.conditions.is_empty() && self.within.is_none() && self.idle.is_none()
    }

    /// `idle` is measured back from the as-of time, so that a stale pod calls no cart abandoned.
    pub fn span(&self, cutoff: Time, as_of: Time) -> Span {
        let last_admitted = self.idle.map_or(Time::MAX, |idle| as_of - idle);
        Span {
            from: cutoff,
            before: last_admitted + Duration::from_nanos(1),
        }
    }
}

/// The parts of each cart to show.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fields {
    pub listed: Vec<Field>,
    /// Those, and the id.
    pub keep: Keep,
}

/// A stretch of the carts, in the order of their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Page {
    pub after: Option<String>,
    pub limit: Option<NonZeroUsize>,
}

impl Page {
    pub fn is_whole(&self) -> bool {
        self.after.is_none() && self.limit.is_none()
    }
}

impl Query {
    /// Whether answering it takes reading each cart's JSON.
    pub fn reads_carts(&self) -> bool {
        !self.filter.conditions.is_empty() || self.fields.is_some()
    }
}
