//! All that one record says.

use super::null::Null;
use super::state::{Event, State};

/// A record that says nothing is *ignored*.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub events: Vec<Event>,
    /// For the carts that came under the record's key, and that the key does not name. Only the store knows them.
    pub null_by_key: Option<Null>,
    /// A misspelt path gives null too, for every record.
    pub transform_gave_null: bool,
}

impl Reading {
    pub fn is_ignored(&self) -> bool {
        self.events.is_empty() && self.null_by_key.is_none()
    }

    /// The states of one record have one offset, so the merge could not tell their order. This keeps the last
    /// of each version.
    pub(super) fn settle_ties(&mut self) {
        fn identity(event: &Event) -> (&str, Option<impl Ord>) {
            (&event.id, event.state().map(State::rank))
        }
        if self.events.len() > 1 {
            self.events.reverse();
            self.events.sort_by(|a, b| identity(a).cmp(&identity(b)));
            self.events
                .dedup_by(|a, b| a.state().is_some() && identity(a) == identity(b));
        }
    }
}
