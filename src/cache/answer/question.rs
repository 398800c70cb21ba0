//! What a client asks, and how much work it may be to answer.

use std::sync::Arc;

use crate::cache::group::Group;
use crate::cache::scope::Scope;
use crate::query::Query;

/// Doing this much from scratch takes a few tenths of a millisecond: rendering carts, reading their fields,
/// or counting groups.
const LIGHT_LIST_BYTES: usize = 512 << 10;
const LIGHT_READ_BYTES: usize = 128 << 10;
const LIGHT_GROUPS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// The carts themselves. Only a subject that names its groups has this form.
    List,
    /// Counts and sums.
    Count,
}

/// Requests that differ in nothing else share their answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub form: Form,
    pub query: Arc<Query>,
}

impl Question {
    /// Whether rendering the answer could keep a thread from its other clients.
    pub fn is_heavy(&self, scope: &Scope) -> bool {
        let query = &self.query;
        let groups = || scope.groups(&query.subject);
        if groups().nth(LIGHT_GROUPS).is_some() {
            return true;
        }
        let bytes = || groups().map(|group| self.bytes_to_visit(group)).sum::<usize>();
        match self.form {
            _ if query.reads_carts() => bytes() > LIGHT_READ_BYTES,
            Form::List => bytes() > LIGHT_LIST_BYTES,
            Form::Count => false,
        }
    }

    fn bytes_to_visit(&self, group: &Group) -> usize {
        let limit = self.query.page.limit.filter(|_| self.query.filter.passes_all());
        let carts = limit.map_or(group.count(), |limit| group.count().min(limit.get()));
        group.json_bytes() / group.count() * carts
    }

    /// Whether the answer is at least as long as the JSON of all the scope's carts.
    pub fn lists_all(&self) -> bool {
        let query = &self.query;
        self.form == Form::List && query.filter.passes_all() && query.fields.is_none() && query.page.is_whole()
    }
}
