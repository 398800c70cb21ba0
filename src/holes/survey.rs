//! Evidence for an index that is added to a schema which already has carts. Without it, a misspelt field would
//! give counts of 0 until enough new states had come.

use super::evidence::Evidence;
use super::streak::{Stamp, Streak};
use crate::event::{Cart, Field, Raw};
use crate::time::Time;

/// Takes the stored carts, in any order, for the states so far.
pub struct Survey<'a>(Vec<(&'a Field, Streak)>);

impl<'a> Survey<'a> {
    /// For those of the fields that the evidence says nothing of.
    pub fn new(index_fields: &'a [Field], known: &Evidence) -> Self {
        let new_fields = index_fields
            .iter()
            .filter(|field| !known.absences.contains_key(field.path()));
        Self(new_fields.map(|field| (field, Streak::default())).collect())
    }

    pub fn add(&mut self, cart: &Cart, now: Time) {
        let stamp = Stamp {
            placed: cart.updated_at.min(now),
            ..Stamp::default()
        };
        for (field, absences) in &mut self.0 {
            absences.add(stamp, !Raw(&cart.json).lacks(field));
        }
    }

    pub fn finish(self) -> Evidence {
        let mut evidence = Evidence::default();
        for (field, absences) in self
            .0
            .into_iter()
            .filter(|(_, absences)| *absences != Streak::default())
        {
            evidence.absences.insert(field.path().to_owned(), absences);
        }
        evidence
    }
}
