//! What each field holds, over all the sampled states.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::envelope::Sampled;
use crate::event::{Field, guess_time};
use crate::time::Time;

const MAX_DEPTH: usize = 3;
/// Maps that are keyed by ids have any number of fields.
const MAX_COLUMNS: usize = 2000;
/// A time with no offset may be this far ahead of UTC.
const A_DAY: Duration = Duration::from_secs(86_400);
/// A number that gives an older time is more likely an id.
const OLDEST: Duration = Duration::from_secs(10 * 365 * 86_400);

/// One field. The counts are of states.
#[derive(Default)]
pub(super) struct Column {
    pub path: String,
    /// Those in which it is not null.
    pub filled: usize,
    /// Its strings and integers.
    pub values: BTreeSet<String>,
    pub strings_and_integers: usize,
    pub integers: usize,
    pub numbers: usize,
    pub times: usize,
    pub times_without_offset: usize,
    /// The sum of its times, in seconds.
    pub lateness: f64,
    /// Those whose record's key has its value.
    pub in_key: usize,
}

impl Column {
    /// Its own name in lower case, without separators.
    pub fn name(&self) -> String {
        letters(self.path.rsplit('.').next().unwrap_or_default())
    }

    /// Whether its path has any of these in it.
    pub fn mentions(&self, words: &[&str]) -> bool {
        let path = letters(&self.path);
        words.iter().any(|word| path.contains(word))
    }

    pub fn depth(&self) -> usize {
        self.path.matches('.').count()
    }

    fn add(&mut self, value: &Value, in_key: &BTreeSet<String>, now: Time) {
        self.filled += usize::from(!value.is_null());
        self.numbers += usize::from(value.is_number());
        if let Some(text) = text_of(value) {
            self.strings_and_integers += 1;
            self.integers += usize::from(text.parse::<u64>().is_ok());
            self.in_key += usize::from(in_key.contains(&text));
            self.values.insert(text);
        }
        let is_likely = |(time, _): &(Time, bool)| (now - OLDEST..now + A_DAY).contains(time);
        if let Some((time, has_offset)) = guess_time(&value.to_string()).filter(is_likely) {
            self.times += 1;
            self.times_without_offset += usize::from(!has_offset);
            self.lateness += time.seconds();
        }
    }
}

fn letters(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

/// The values in a key, be that text, JSON in text, or what a schema decodes.
fn values_in(key: &Value) -> BTreeSet<String> {
    match key {
        Value::Array(elements) => elements.iter().flat_map(values_in).collect(),
        Value::Object(members) => match members.get("payload") {
            Some(payload) => values_in(payload),
            None => members.values().flat_map(values_in).collect(),
        },
        Value::String(text) => {
            serde_json::from_str(text).map_or_else(|_| [text.clone()].into(), |json| values_in(&json))
        }
        other => text_of(other).into_iter().collect(),
    }
}

pub(super) struct Columns {
    by_path: BTreeMap<String, Column>,
    pub states: usize,
    /// Those whose record's key is text or a number.
    pub with_plain_key: usize,
}

impl Columns {
    pub fn of(states: &[Sampled], now: Time) -> Self {
        let has_plain_key =
            |sampled: &&Sampled| text_of(&sampled.key).is_some_and(|key| !key.starts_with(['{', '[', '"']));
        let mut columns = Self {
            by_path: BTreeMap::new(),
            states: states.len(),
            with_plain_key: states.iter().filter(has_plain_key).count(),
        };
        for Sampled { key, state } in states {
            columns.add_members("", state, &values_in(key), now);
        }
        columns
    }

    fn add_members(&mut self, prefix: &str, object: &Value, in_key: &BTreeSet<String>, now: Time) {
        for (name, value) in object.as_object().into_iter().flatten() {
            let path = format!("{prefix}{name}");
            let can_be_named = !name.contains('.') && Field::try_from(path.clone()).is_ok();
            if !can_be_named || (self.by_path.len() == MAX_COLUMNS && !self.by_path.contains_key(&path)) {
                continue;
            }
            let column = self.by_path.entry(path.clone()).or_default();
            column.path.clone_from(&path);
            column.add(value, in_key, now);
            // The parts of a time are no fields of their own.
            if column.depth() + 1 < MAX_DEPTH && column.times == 0 {
                self.add_members(&format!("{path}."), value, in_key, now);
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Column> {
        self.by_path.values()
    }

    /// Whether that many are most of the states. Removals and other kinds of event may lack any field.
    pub fn is_most(&self, states: usize) -> bool {
        2 * states > self.states
    }
}
