//! The model: the rules of docs/events.md, by the plainest code, with the whole history in hand.

use std::collections::BTreeMap;

use cart_replica::time::Time;

use super::histories::{Sent, Served, Stated};

#[derive(Clone, Copy)]
struct Told<'a> {
    sent: &'a Sent,
    state: &'a Stated,
}

impl Told<'_> {
    fn time(self) -> Time {
        self.state.time.unwrap_or(self.sent.time)
    }

    fn is_reached_by(self, null: &Sent) -> bool {
        match &self.sent.key {
            Some(key) if *key != self.state.id => null.key == self.sent.key && null.source == self.sent.source,
            _ => null.key.as_ref() == Some(&self.state.id),
        }
    }
}

/// One cart's states, and the null values that are about it.
struct Story<'a> {
    states: Vec<Told<'a>>,
    nulls: Vec<&'a Sent>,
}

impl Story<'_> {
    fn is_before_a_null(&self, told: Told) -> bool {
        let is_later = |null: &Sent| null.source == told.sent.source && null.offset > told.sent.offset;
        self.nulls.iter().any(|null| told.is_reached_by(null) && is_later(null))
    }

    fn is_older_than_a_null_elsewhere(&self, told: Told) -> bool {
        let times = |own: bool| {
            let nulls = self
                .nulls
                .iter()
                .filter(move |null| (null.source == told.sent.source) == own);
            nulls.filter(move |null| told.is_reached_by(null)).map(|null| null.time)
        };
        times(false).any(|time| time >= told.time() && times(true).all(|own| own < time))
    }

    /// Whether it follows all of its source's null values under some key.
    fn follows_a_null(&self, told: Told) -> bool {
        let own = || self.nulls.iter().filter(|null| null.source == told.sent.source);
        own().any(|null| own().all(|other| other.key != null.key || other.offset < told.sent.offset))
    }

    fn may_be_a_copy(&self, told: Told) -> bool {
        let mut no_older = self.states.iter().filter(|other| other.time() >= told.time());
        no_older.any(|&other| {
            (self.is_before_a_null(other) && other.state.version >= told.state.version)
                || (self.is_older_than_a_null_elsewhere(other) && other.state.version > told.state.version)
        })
    }

    fn stands(&self, told: Told) -> bool {
        let is_removed = self.is_before_a_null(told) || self.is_older_than_a_null_elsewhere(told);
        let is_surely_new = told.state.is_from_debezium && self.follows_a_null(told);
        !is_removed && (is_surely_new || !self.may_be_a_copy(told))
    }

    fn served(&self) -> Option<Served> {
        let rank = |told: &&Told| {
            (
                told.state.version,
                told.state.served.is_none(),
                told.sent.source,
                told.sent.offset,
            )
        };
        let standing = self.states.iter().filter(|&&told| self.stands(told));
        standing.max_by_key(rank)?.state.served.clone()
    }
}

/// The carts to serve, by id.
pub fn model(history: &[Sent]) -> BTreeMap<String, Served> {
    let mut carts = BTreeMap::<&str, Vec<Told>>::new();
    for sent in history {
        if let Some(state) = &sent.state {
            carts.entry(&state.id).or_default().push(Told { sent, state });
        }
    }
    let served = |(id, states): (&str, Vec<Told>)| {
        let is_about_it =
            |null: &&Sent| null.key.as_deref() == Some(id) || states.iter().any(|told| told.is_reached_by(null));
        let nulls = history
            .iter()
            .filter(|sent| sent.state.is_none())
            .filter(is_about_it)
            .collect();
        Some((id.to_owned(), Story { states, nulls }.served()?))
    };
    carts.into_iter().filter_map(served).collect()
}

/// The body of `/get` for these carts.
pub fn listing<'a>(parameter: &str, key: &str, carts: impl Iterator<Item = &'a Served>) -> String {
    let carts: Vec<_> = carts.map(|cart| cart.json.as_str()).collect();
    format!(
        r#"{{"{parameter}":"{key}","count":{},"carts":[{}]}}"#,
        carts.len(),
        carts.join(",")
    )
}
