//! The version guard: what a cart is, given any set of its events.
//!
//! [`Entry::apply`] is commutative and idempotent, so an entry depends on which events it has
//! seen and never on their order or number.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::cart::Cart;
use super::record::Place;
use super::state::{Content, Fact, Null, State};
use crate::time::Time;

/// How an event compared with what was known of its cart when it was merged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Applied,
    Stale,
    Duplicate,
    /// The same version, with other content.
    Clash,
    /// A lower version, with a later time.
    Regressed,
    /// It could not be read, and so was not merged.
    Refused,
}

impl Outcome {
    pub const ALL: [Self; 6] = [
        Self::Applied,
        Self::Stale,
        Self::Duplicate,
        Self::Clash,
        Self::Regressed,
        Self::Refused,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Stale => "stale",
            Self::Duplicate => "duplicate",
            Self::Clash => "clash",
            Self::Regressed => "regressed",
            Self::Refused => "refused",
        }
    }
}

/// Why an entry has no cart to serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Removal {
    Deleted,
    Filtered,
}

/// What a cache must do about one cart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Upsert(Cart),
    Remove(String, Removal),
}

/// What one write changed: a row of the feed.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    /// The time of the newest event behind them.
    pub newest_event: Time,
    pub carts: Vec<Change>,
}

/// All that the store remembers of one cart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub winner: Option<State>,
    /// Where each source first had the winning version, in the order of sources.
    pub(super) copies: Vec<Place>,
    /// Each source's highest offset and latest time of a null value, in the order of sources.
    pub nulls: Vec<Null>,
}

impl Entry {
    pub fn apply(&mut self, fact: &Fact) -> Outcome {
        match fact {
            Fact::State(state) => self.apply_state(state),
            Fact::Null(null) => self.apply_null(*null),
        }
    }

    fn apply_state(&mut self, state: &State) -> Outcome {
        let Some(winner) = &self.winner else {
            return self.start_version(state);
        };
        match state.version.cmp(&winner.version) {
            Ordering::Greater => self.start_version(state),
            Ordering::Less => match state.updated_at().zip(winner.updated_at()) {
                Some((its_time, winning_time)) if its_time > winning_time => Outcome::Regressed,
                _ => Outcome::Stale,
            },
            Ordering::Equal => {
                let outcome = outcome_of_tie(&state.content, &winner.content);
                if state.rank() > winner.rank() {
                    self.winner = Some(state.clone());
                }
                self.note_copy(state.place);
                outcome
            }
        }
    }

    fn start_version(&mut self, state: &State) -> Outcome {
        self.winner = Some(state.clone());
        self.copies = vec![state.place];
        Outcome::Applied
    }

    fn note_copy(&mut self, place: Place) {
        match self.copies.binary_search_by_key(&place.source, |copy| copy.source) {
            Ok(at) => self.copies[at] = self.copies[at].min(place),
            Err(at) => self.copies.insert(at, place),
        }
    }

    fn apply_null(&mut self, null: Null) -> Outcome {
        let source = null.place.source;
        match self.nulls.binary_search_by_key(&source, |known| known.place.source) {
            Ok(at) if self.nulls[at] == null => return Outcome::Duplicate,
            Ok(at) => {
                let known = &mut self.nulls[at];
                known.place = known.place.max(null.place);
                known.time = known.time.max(null.time);
            }
            Err(at) => self.nulls.insert(at, null),
        }
        match self.served() {
            Ok(_) => Outcome::Stale,
            Err(_) => Outcome::Applied,
        }
    }

    /// The null value that removes the winning state, if one does.
    pub fn nulled_by(&self) -> Option<&Null> {
        let updated_at = self.winner.as_ref()?.updated_at()?;
        // If the null value's own source has the state, offsets tell which came first. Otherwise only times can.
        let removes = |null: &&Null| match self.copies.iter().find(|copy| copy.source == null.place.source) {
            Some(copy) => copy.offset < null.place.offset,
            None => updated_at <= null.time,
        };
        self.nulls.iter().find(removes)
    }

    /// The cart to serve while it is in the window, or why there is none.
    pub fn served(&self) -> Result<&Cart, Removal> {
        match self.winner.as_ref().map(|winner| &winner.content) {
            Some(Content::Cart { cart, .. }) if self.nulled_by().is_none() => Ok(cart),
            Some(Content::Filtered) => Err(Removal::Filtered),
            _ => Err(Removal::Deleted),
        }
    }

    /// What makes a cache agree with this entry.
    pub fn change(&self, id: &str) -> Change {
        match self.served() {
            Ok(cart) => Change::Upsert(cart.clone()),
            Err(removal) => Change::Remove(id.to_owned(), removal),
        }
    }
}

/// The outcome of a state that has the winner's version.
fn outcome_of_tie(content: &Content, winning: &Content) -> Outcome {
    match (content, winning) {
        _ if content == winning => Outcome::Duplicate,
        // A producer may well delete a row without raising its version.
        (Content::Deleted, _) => Outcome::Applied,
        (_, Content::Deleted) => Outcome::Stale,
        _ => Outcome::Clash,
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::event::{Event, Record, Source};
    use crate::model::{self, cart_at, decoder, deleted, seconds, with};

    const KAFKA: Source = Source::Kafka {
        incarnation: 1,
        partition: 0,
    };

    #[test]
    fn the_merge_equals_the_model_in_any_order() {
        for seed in 0..1500 {
            let rng = &mut Rng::with_seed(seed);
            let history = model::history(rng, "c", 2, 1 + seed as usize % 16);
            let one = model::merged(&model::delivered(rng, &history));
            let other = model::merged(&model::delivered(rng, &history));
            let served = one
                .iter()
                .filter_map(|(id, entry)| Some((id.clone(), entry.served().ok()?.json.to_string())));
            let expected = model::model(&history).into_iter().map(|(id, cart)| (id, cart.json));
            assert!(served.eq(expected), "seed {seed}: {history:#?}");
            assert_eq!(one, other, "seed {seed}");
        }
    }

    fn permutations(events: &[Event]) -> Vec<Vec<Event>> {
        if events.is_empty() {
            return vec![Vec::new()];
        }
        let mut orders = Vec::new();
        for first in 0..events.len() {
            for rest in permutations(&[&events[..first], &events[first + 1..]].concat()) {
                orders.push([vec![events[first].clone()], rest].concat());
            }
        }
        orders
    }

    /// What is served after these records, each with its source and time, in every order of work.
    fn in_every_order(records: &[(Source, u64, Option<String>)]) -> Option<String> {
        let mut events = Vec::new();
        for (offset, (source, second, value)) in (0..).zip(records) {
            let record = Record {
                offset,
                time: Some(at(*second)),
                key: Some("c1".into()),
                value: value.clone().map(Into::into),
                ..Record::default()
            };
            events.push(decoder("").decode(*source, &record, at(100)).unwrap().unwrap());
        }
        let served = |order: &Vec<Event>| Some(model::merged(order)["c1"].served().ok()?.json.to_string());
        let mut outcomes: Vec<_> = permutations(&events).iter().map(served).collect();
        outcomes.dedup();
        assert_eq!(outcomes.len(), 1, "the order of work mattered");
        outcomes.remove(0)
    }

    fn at(second: u64) -> Time {
        Time::from_millis(1_772_359_200_000) + seconds(second)
    }

    fn version(version: i64, second: u64) -> Option<String> {
        Some(cart_at("c1", version, "w1", at(second)))
    }

    #[test]
    fn a_null_value_removes_earlier_states_and_their_copies_until_a_higher_version() {
        let copy = [(KAFKA, 0, version(1, 0)), (KAFKA, 1, None), (KAFKA, 2, version(1, 0))];
        assert_eq!(in_every_order(&copy), None);
        let lower = [(KAFKA, 0, version(5, 0)), (KAFKA, 1, None), (KAFKA, 2, version(3, 2))];
        assert_eq!(in_every_order(&lower), None);
        let higher = [(KAFKA, 0, version(1, 0)), (KAFKA, 9, None), (KAFKA, 2, version(2, 2))];
        assert_eq!(in_every_order(&higher), version(2, 2));
    }

    #[test]
    fn a_null_value_is_compared_by_time_with_a_state_that_came_another_way() {
        let older = [(KAFKA, 5, None), (Source::Post, 9, version(1, 4))];
        assert_eq!(in_every_order(&older), None);
        let newer = [(Source::Post, 0, version(1, 6)), (KAFKA, 5, None)];
        assert_eq!(in_every_order(&newer), version(1, 6));
    }

    #[test]
    fn a_cart_that_came_back_after_a_null_value_stays_when_a_copy_comes_another_way() {
        let read_again = Source::Kafka {
            incarnation: 2,
            partition: 0,
        };
        for other in [Source::Post, read_again] {
            let records = [(KAFKA, 5, None), (KAFKA, 6, version(2, 4)), (other, 7, version(2, 4))];
            assert_eq!(in_every_order(&records), version(2, 4));
        }
    }

    #[test]
    fn of_equal_versions_the_later_wins_unless_one_is_a_removal() {
        let first = (KAFKA, 0, version(1, 0));
        let other = (KAFKA, 0, version(1, 0).map(|cart| with(cart, r#""note":1"#)));
        assert_eq!(in_every_order(&[first.clone(), other.clone()]), other.2);
        assert_eq!(in_every_order(&[first.clone(), other, first.clone()]), first.2);
        assert_eq!(in_every_order(&[(KAFKA, 0, Some(deleted("c1", 1))), first]), None);
    }
}
