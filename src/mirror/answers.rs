//! What a mirror's questions give.

use std::sync::Arc;

use crate::event::Field;
use crate::time::Time;
use crate::wire::Sum;

/// A result from one state of the mirror.
#[derive(Clone, Debug)]
pub struct Answer<T> {
    /// What was asked for.
    pub value: T,
    /// Every event that was acknowledged before this time is reflected, as with `Replica-As-Of`.
    pub as_of: Time,
}

/// How many carts a group has, and what they add up to.
#[derive(Clone, Debug)]
pub struct Count {
    /// The number of carts.
    pub count: usize,
    pub(super) fields: Arc<[Field]>,
    pub(super) sums: Vec<Sum>,
}

/// Groups in the order of their keys, each with its key's values.
pub type Counts = Vec<(Vec<String>, Count)>;

impl Count {
    /// The exact sum of a field, if `events.sum` lists its path. It displays as a decimal number.
    pub fn sum(&self, path: &str) -> Option<Sum> {
        let place = self.fields.iter().position(|field| field.path() == path)?;
        Some(self.sums[place])
    }
}
