//! Why a group looks empty.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::json;

use super::report::Report;
use crate::event::{IndexFields, State, keys_of};
use crate::postgres::store::{self, Stored};
use crate::postgres::{Error, Result, Tx};
use crate::time::{Time, span};

const MAX_SIMILAR_KEYS: usize = 10;

/// What the store holds of one group, and of those that could be mistaken for it.
#[derive(Default)]
struct Census {
    active: usize,
    expired: usize,
    removed: usize,
    newest: Option<Time>,
    /// These two count active carts.
    with_no_key: usize,
    by_similar_key: BTreeMap<String, usize>,
}

impl Census {
    fn add(&mut self, stored: &Stored, index: &IndexFields, key: &str, cutoff: Time) -> Result<()> {
        let entry = stored
            .entry
            .as_ref()
            .map_err(|damaged| Error::Rejected(damaged.to_string()))?;
        let cart = entry.decisive().and_then(State::cart);
        let keys = match cart {
            Some(cart) => keys_of(&cart.json, index),
            None => Vec::from_iter(stored.last_key(index).map(Cow::Owned)),
        };
        let is_active = entry.served().is_ok_and(|cart| cart.updated_at >= cutoff);
        if keys.iter().any(|its| its == key) {
            match entry.served() {
                Ok(_) if is_active => self.active += 1,
                Ok(_) => self.expired += 1,
                Err(_) => self.removed += 1,
            }
            self.newest = self.newest.max(cart.map(|cart| cart.updated_at));
        } else if is_active {
            self.with_no_key += usize::from(keys.is_empty());
            for other in keys.iter().filter(|other| are_similar(other, key)) {
                if self.by_similar_key.len() < MAX_SIMILAR_KEYS || self.by_similar_key.contains_key(&**other) {
                    *self.by_similar_key.entry(other.to_string()).or_default() += 1;
                }
            }
        }
        Ok(())
    }

    /// Sentences about the carts that have no key, or a similar one.
    fn where_else(&self) -> impl Iterator<Item = String> {
        let no_key = format!(
            "{} active have no key in this index: the field is null or absent.",
            self.with_no_key
        );
        let similar = |(other, carts): (&String, &usize)| {
            format!("Keys are compared exactly, and {:?} has {carts} active.", shown(other))
        };
        (self.with_no_key > 0)
            .then_some(no_key)
            .into_iter()
            .chain(self.by_similar_key.iter().map(similar))
    }
}

pub(super) async fn explain(tx: &mut Tx, index: &IndexFields, key: &str, cutoff: Time, now: Time) -> Result<Report> {
    let mut census = Census::default();
    store::scan_all(tx, |stored| census.add(&stored, index, key, cutoff)).await?;
    let Census {
        active,
        expired,
        removed,
        newest,
        ..
    } = census;

    let key = shown(key);
    let counts = format!("{key} has {active} active, {expired} expired and {removed} removed in the store.");
    let mut summary = vec![counts];
    if let Some(newest) = newest {
        summary.push(format!("Its newest state is {} old.", span(now.since(newest))));
    }
    if active == 0 {
        summary.extend(census.where_else());
    }
    Ok(Report {
        summary,
        subject: json!({
            "key": key,
            "active": active,
            "expired": expired,
            "removed": removed,
            "newest_event": newest.map(|time| time.to_string()),
        }),
        ..Report::default()
    })
}

fn shown(key: &str) -> String {
    key.replace(IndexFields::JOINT, " / ")
}

fn are_similar(one: &str, other: &str) -> bool {
    let gists = |key: &str| Vec::from_iter(key.split(IndexFields::JOINT).map(gist));
    gists(one) == gists(other)
}

/// What people take for the same key: `42`, `W042` and ` w-42`, or `Riverside` and `riverside`.
fn gist(key: &str) -> String {
    let digits: String = key.chars().filter(char::is_ascii_digit).collect();
    let letters = key.chars().filter(|letter| letter.is_alphanumeric());
    match digits.trim_start_matches('0') {
        "" => letters.flat_map(char::to_lowercase).collect(),
        number => number.to_owned(),
    }
}
