//! How the commands print a cart's keys.

use serde_json::{Map, Value, json};

use crate::event::{Cart, IndexFields, Rules, keys_of};

/// By index: null, the one value of a plain key, or else a list of keys. A key of several fields is a list itself.
pub(super) fn keys(cart: &Cart, rules: &Rules) -> Map<String, Value> {
    let in_index = |index: &IndexFields| match (&keys_of(&cart.json, index)[..], index.0.len()) {
        ([], _) => Value::Null,
        ([only], 1) => json!(only),
        (keys, 1) => json!(keys),
        (keys, _) => keys
            .iter()
            .map(|key| Value::from_iter(key.split(IndexFields::JOINT)))
            .collect(),
    };
    rules
        .indexes
        .iter()
        .map(|(name, index)| (name.clone(), in_index(index)))
        .collect()
}
