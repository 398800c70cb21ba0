//! Whose a refused record is, as far as can be told.

use std::borrow::Cow;

use crate::event::derive::keys_of;
use crate::event::field::{Field, IndexFields};
use crate::event::json::{Raw, are_twins};
use crate::event::parts::closing_quote;
use crate::event::{key, scalar};
use crate::time::Time;

/// All that could be read of it.
#[derive(Debug, Default)]
pub struct Remains {
    /// The JSON of the states that the road got to.
    pub(in crate::event) documents: Vec<String>,
    /// Its value, after any schema. That need not be valid JSON.
    pub(in crate::event) value: String,
    pub(in crate::event) key: Option<String>,
    pub sent: Time,
}

impl Remains {
    pub fn bytes(&self) -> usize {
        self.documents
            .iter()
            .chain([&self.value])
            .chain(&self.key)
            .map(String::len)
            .sum()
    }

    /// From the best place that has any.
    pub fn ids(&self, field: &Field) -> Vec<String> {
        let mut ids = self.in_value(&IndexFields(vec![field.clone()]));
        if ids.is_empty() {
            ids.extend(self.in_key(field));
        }
        ids
    }

    /// Likewise. A state that can be read and lacks the field has no key, whatever its record's is.
    pub fn keys(&self, index: &IndexFields) -> Vec<String> {
        let mut keys = self.in_value(index);
        if let ([], [], [field]) = (&keys[..], &self.documents[..], &index.0[..]) {
            keys.extend(self.in_key(field));
        }
        keys
    }

    /// The one cart that it is about, if that has the key beyond doubt. A record with several carts may have
    /// other shoppers' too, and its own key or a nested `id` may be equal by chance.
    pub fn cart_with_key(&self, id_field: &Field, index: &IndexFields, key: &str) -> Option<String> {
        let is_named_in_full =
            !self.documents.is_empty() || index.0.iter().all(|field| field.last_name() == field.path());
        let [only] = self.ids(id_field).try_into().ok()?;
        (is_named_in_full && self.in_value(index) == [key]).then_some(only)
    }

    fn in_key(&self, field: &Field) -> Option<String> {
        key::id_in(self.key.as_deref()?, field)
    }

    fn in_value(&self, index: &IndexFields) -> Vec<String> {
        let in_documents = self.documents.iter().flat_map(|json| keys_of(json, index));
        let mut keys: Vec<String> = in_documents.map(Cow::into_owned).collect();
        if keys.is_empty() {
            match &index.0[..] {
                [field] => keys.extend(self.loosely(field).map(Cow::into_owned)),
                _ => keys.extend(index.key_from(|field| self.loosely(field).next())),
            }
        }
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// Whatever follows the field's name, or nearly its name, anywhere in the value. Only in text that
    /// cannot be read does the end of a path stand for all of it.
    fn loosely<'a>(&'a self, field: &Field) -> impl Iterator<Item = Cow<'a, str>> {
        let is_its_name = |name: &str| {
            are_twins(name, field.path()) || (self.documents.is_empty() && are_twins(name, field.last_name()))
        };
        let named = members(&self.value).filter(move |(name, _)| is_its_name(name));
        named.filter_map(|(_, value)| scalar::key(field, value).ok())
    }
}

/// Each name in text that looks like JSON, with the string or the number after it.
fn members(text: &str) -> impl Iterator<Item = (&str, Raw<'_>)> {
    let mut rest = text;
    let strings = std::iter::from_fn(move || {
        let start = rest.find('"')?;
        let end = closing_quote(rest.as_bytes(), start)?;
        let content = &rest[start + 1..end];
        rest = &rest[end + 1..];
        Some((content, rest))
    });
    strings.filter_map(|(name, after)| {
        let value = after.trim_start().strip_prefix(':')?.trim_start();
        let length = match value.starts_with('"') {
            true => closing_quote(value.as_bytes(), 0)? + 1,
            false => value.find(|letter: char| !letter.is_ascii_digit() && !"-.".contains(letter))?,
        };
        Some((name, Raw(&value[..length])))
    })
}
