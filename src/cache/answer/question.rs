//! What a client asks, and how much work it may be to answer.

use std::time::Duration;

use crate::cache::scope::{Scope, Subject};

/// Rendering this much from scratch takes a few tenths of a millisecond.
const LIGHT_LIST_BYTES: usize = 512 << 10;
const LIGHT_GROUPS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// The carts themselves. Only a subject with a key has this form.
    List,
    /// Counts and sums.
    Count,
}

/// Requests that differ in nothing else share their answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub form: Form,
    pub subject: Subject,
    pub within: Option<Duration>,
}

impl Question {
    /// Whether rendering the answer could keep a thread from its other clients.
    pub fn is_heavy(&self, scope: &Scope) -> bool {
        match scope {
            Scope::Nothing => false,
            Scope::Group(group) => self.form == Form::List && group.json_bytes() > LIGHT_LIST_BYTES,
            Scope::Index(index) => index.groups.len() > LIGHT_GROUPS,
        }
    }
}
