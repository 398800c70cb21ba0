//! The version guard: what a cart is, given any set of its events.
//!
//! A null value *removes* the states that came before it. A removed state *covers* those whose version is no
//! higher and whose time is no later, since they may be its copies. Of the other states, the highest wins.
//!
//! [`Entry::apply`] is commutative and idempotent, so an entry depends on which events it has seen and never on
//! their order or number. A null value may be worked last, so an entry keeps each state that one could still
//! leave as the winner. While versions and times rise together, that is a single state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cart::Cart;
use super::change::{Change, Removal};
use super::null::{KeyHash, Null, NullsByKey};
use super::outcome::Outcome;
use super::reading::Reading;
use super::record::{Place, Source};
use super::state::{Content, Fact, State, Version};
use crate::time::Time;

/// It takes as many falling versions with rising times to reach these. Past them, the order of work can
/// decide what a later null value leaves.
const MAX_STATES: usize = 16;
const MAX_TRACES: usize = 32;

/// A state without its content: enough to tell what removes it, and what it then covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Trace {
    version: Version,
    time: Time,
    place: Place,
    foreign_key: Option<KeyHash>,
}

impl Trace {
    fn of(state: &State) -> Self {
        Self {
            version: state.version,
            time: state.time,
            place: state.place,
            foreign_key: state.foreign_key,
        }
    }

    /// Whether the same null values are about both, and offsets order them.
    fn came_the_same_way(self, other: Self) -> bool {
        self.place.source == other.place.source && self.foreign_key == other.foreign_key
    }

    /// Whether whatever `other` could cover is covered by this one too, or else loses to it.
    fn supersedes(self, other: Self) -> bool {
        let is_copy = (self.version, self.time) == (other.version, other.time) && self.came_the_same_way(other);
        let is_higher = self.version > other.version && is_surely_no_earlier(self.time, other.time);
        is_higher || (is_copy && self.place < other.place)
    }
}

fn is_surely_no_earlier(time: Time, other: Time) -> bool {
    time >= other && time != State::UNKNOWN_TIME
}

/// Whether `other` can never win again: it loses to `state`, and is covered or removed once that is removed.
fn supersedes(state: &State, other: &State) -> bool {
    let came_the_same_way = Trace::of(state).came_the_same_way(Trace::of(other));
    let shares_its_fate = match other.is_from_log {
        true => state.is_from_log && came_the_same_way && state.place > other.place,
        false => came_the_same_way || state.version > other.version,
    };
    shares_its_fate && state.rank() > other.rank() && is_surely_no_earlier(state.time, other.time)
}

/// All that the store remembers of one cart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Those that no other supersedes, in the order of their ranks.
    states: Vec<State>,
    /// Of the other states, those that could still cover one. In order.
    traces: Vec<Trace>,
    /// One for each source and target, in their order.
    nulls: Vec<Null>,
}

impl Entry {
    /// Each cart's entry, as the store would have it after these records.
    pub fn of_all(readings: &[Reading]) -> BTreeMap<String, Self> {
        let events = || readings.iter().flat_map(|reading| &reading.events);
        let nulls: NullsByKey = readings.iter().filter_map(|reading| reading.null_by_key).collect();
        let mut entries = BTreeMap::<String, Self>::new();
        for event in events().chain(&nulls.events_for(events())) {
            entries.entry(event.id.clone()).or_default().apply(&event.fact);
        }
        entries
    }

    pub fn apply(&mut self, fact: &Fact) -> Outcome {
        match fact {
            Fact::State(state) => self.apply_state(state),
            Fact::Null(null) => self.apply_null(*null),
        }
    }

    fn apply_state(&mut self, state: &State) -> Outcome {
        let had_winner = self.winner().is_some();
        let outcome = Outcome::of(state, self.decisive());
        self.add(state);
        let brings_it_back = !had_winner && self.winner().is_some();
        if brings_it_back { Outcome::Applied } else { outcome }
    }

    fn add(&mut self, state: &State) {
        let Err(at) = self.states.binary_search_by_key(&state.rank(), State::rank) else {
            return;
        };
        if self.states.iter().any(|known| supersedes(known, state)) {
            self.traces.push(Trace::of(state));
        } else {
            // It is rare to have a second, and a write holds many entries.
            self.states.reserve_exact(1);
            self.states.insert(at, state.clone());
            let superseded = self.states.extract_if(..at, |known| supersedes(state, known));
            self.traces.extend(superseded.map(|known| Trace::of(&known)));
        }
        self.drop_needless_traces();
        if self.states.len() > MAX_STATES {
            self.drop_oldest_loser();
        }
    }

    fn drop_needless_traces(&mut self) {
        let is_needed = |trace: &Trace| !self.all_traces().any(|other| other.supersedes(*trace));
        let mut needed: Vec<Trace> = self.traces.iter().copied().filter(is_needed).collect();
        needed.sort_unstable();
        needed.dedup();
        needed.drain(..needed.len().saturating_sub(MAX_TRACES));
        self.traces = needed;
    }

    fn drop_oldest_loser(&mut self) {
        let winner = self.winner().map(State::rank);
        let below_highest = self.states[..self.states.len() - 1].iter().enumerate();
        let losers = below_highest.filter(|(_, state)| Some(state.rank()) != winner);
        if let Some((at, _)) = losers.min_by_key(|(_, state)| (state.time, state.place)) {
            self.states.remove(at);
        }
    }

    fn all_traces(&self) -> impl Iterator<Item = Trace> {
        self.states.iter().map(Trace::of).chain(self.traces.iter().copied())
    }

    fn apply_null(&mut self, null: Null) -> Outcome {
        let slot = |null: &Null| (null.place.source, null.target);
        match self.nulls.binary_search_by_key(&slot(&null), slot) {
            Ok(at) if self.nulls[at] == null => return Outcome::Duplicate,
            Ok(at) => self.nulls[at].absorb(null),
            Err(at) => self.nulls.insert(at, null),
        }
        match self.served() {
            Ok(_) => Outcome::Stale,
            Err(_) => Outcome::Applied,
        }
    }

    /// Within a source, offsets tell which came first. Between sources only times can.
    fn remover_of(&self, state: Trace) -> Option<&Null> {
        let nulls = || self.nulls.iter().filter(|null| null.is_about(state.foreign_key));
        let by_offset = |null: &&Null| null.place.source == state.place.source && !null.precedes(state.place);
        // A partition that is read again has the same null values, and what follows them there is not removed.
        let is_outlived = |null: &Null| nulls().any(|own| own.precedes(state.place) && own.time >= null.time);
        let by_time = |null: &&Null| state.time <= null.time && !is_outlived(null);
        nulls().find(by_offset).or_else(|| nulls().find(by_time))
    }

    /// The null value that has removed a state of which this one may be a copy.
    fn coverer_of(&self, state: &State) -> Option<&Null> {
        if state.is_from_log && self.nulls.iter().any(|null| null.precedes(state.place)) {
            return None;
        }
        let no_older = |other: &Trace| other.version >= state.version && other.time >= state.time;
        self.all_traces().filter(no_older).find_map(|other| {
            let null = self.remover_of(other)?;
            if other.time == State::UNKNOWN_TIME && state.time > null.time {
                return None;
            }
            // A copy that came another way says nothing against the state that it is a copy of.
            (other.version > state.version || null.place.source == other.place.source).then_some(null)
        })
    }

    fn null_against(&self, state: &State) -> Option<&Null> {
        if self.nulls.is_empty() {
            return None;
        }
        self.remover_of(Trace::of(state)).or_else(|| self.coverer_of(state))
    }

    /// The highest state that is neither removed nor covered.
    pub fn winner(&self) -> Option<&State> {
        self.states.iter().rfind(|state| self.null_against(state).is_none())
    }

    /// The winner, or if null values have left none, the latest state.
    pub fn decisive(&self) -> Option<&State> {
        self.winner()
            .or_else(|| self.states.iter().max_by_key(|state| state.time))
    }

    /// If there is no winner, a null value that is the reason.
    pub fn nulled_by(&self) -> Option<&Null> {
        match self.decisive() {
            Some(state) => self.null_against(state),
            None => self.nulls.last(),
        }
    }

    pub fn states(&self) -> &[State] {
        &self.states
    }

    /// Its states and its null values.
    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        let states = self.states.iter().cloned().map(Fact::State);
        states.chain(self.nulls.iter().copied().map(Fact::Null))
    }

    /// The states that could still matter, and that reading the topic again would not bring. In the order of their ranks.
    pub(super) fn only_posted(&self) -> impl Iterator<Item = &State> {
        let is_posted = |state: &State| state.place.source == Source::Post;
        let is_copy = move |state: &State| {
            let mut from_kafka = self.states.iter().filter(|other| !is_posted(other));
            from_kafka.any(|other| other.version == state.version && other.content == state.content)
        };
        let posted = self
            .states
            .iter()
            .filter(move |state| is_posted(state) && !state.is_made_up());
        posted.filter(move |state| self.null_against(state).is_none() && !is_copy(state))
    }

    /// When a Debezium delete was last posted for it.
    pub(super) fn posted_null_time(&self) -> Option<Time> {
        let posted = self.nulls.iter().filter(|null| null.place.source == Source::Post);
        posted.map(|null| null.time).max()
    }

    pub fn has_nulls(&self) -> bool {
        !self.nulls.is_empty()
    }

    /// The cart to serve while it is in the window, or why there is none.
    pub fn served(&self) -> Result<&Cart, Removal> {
        match self.winner().map(|winner| &winner.content) {
            Some(Content::Cart { cart, .. }) => Ok(cart),
            Some(Content::Filtered) => Err(Removal::Filtered),
            Some(Content::Deleted) | None => Err(Removal::Deleted),
        }
    }

    /// What makes a cache agree with this entry.
    pub fn change(&self, id: &str) -> Change {
        match self.served() {
            Ok(cart) => Change::Upsert(cart.clone()),
            Err(removal) => Change::Remove(id.to_owned(), removal),
        }
    }

    /// Whether the cart is served with a lower version than it was. Watchers must then be told first that it went.
    pub fn restarts(&self, earlier: &Self) -> bool {
        let served_version = |entry: &Self| {
            entry
                .winner()
                .filter(|state| state.cart().is_some())
                .map(|state| state.version)
        };
        let versions = served_version(self).zip(served_version(earlier));
        versions.is_some_and(|(now, before)| now < before)
    }
}

#[cfg(test)]
mod tests;
