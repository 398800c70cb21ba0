//! The rules as a schema records them when it is made, and how far a pod's may differ from those.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::field::{Field, IndexFields};
use super::keep::Keep;
use super::rules::Rules;

impl Rules {
    /// A JSON object from each setting's name to its value.
    pub fn record(&self) -> Map<String, Value> {
        let Value::Object(events) = json!(self) else {
            unreachable!("a struct is an object")
        };
        let events = events
            .into_iter()
            .map(|(name, value)| (format!("events.{name}"), value));
        let indexes = self
            .indexes
            .iter()
            .map(|(name, fields)| (format!("indexes.{name}"), json!(fields)));
        events.chain(indexes).filter(|(_, value)| !value.is_null()).collect()
    }

    pub fn from_record(record: &Map<String, Value>) -> serde_json::Result<Self> {
        let section = |prefix: &str| {
            let setting =
                |(name, value): (&String, &Value)| Some((name.strip_prefix(prefix)?.to_owned(), value.clone()));
            Value::Object(record.iter().filter_map(setting).collect())
        };
        Ok(Self {
            indexes: Deserialize::deserialize(section("indexes."))?,
            ..Self::deserialize(section("events."))?
        })
    }

    /// Why a pod with these rules cannot use a schema that was made with the `recorded` ones. Empty if it can.
    pub fn conflicts_with(&self, recorded: &Self) -> Vec<String> {
        let kept = Keep::of(recorded.kept());
        let mut conflicts = Vec::new();
        let mut need = |setting: &str, field: &Field| {
            if !kept.covers(field) {
                conflicts.push(format!("`{setting}` needs `{field}`, which is not kept there"));
            }
        };
        for (name, IndexFields(fields)) in &self.indexes {
            fields.iter().for_each(|field| need(&format!("indexes.{name}"), field));
        }
        self.sum.iter().for_each(|field| need("events.sum", field));

        let mut comparable = Self {
            indexes: recorded.indexes.clone(),
            sum: recorded.sum.clone(),
            ..self.clone()
        };
        if self.lists_in_effect(recorded) && recorded.lists_in_effect(self) {
            comparable.keep.clone_from(&recorded.keep);
        }
        conflicts.extend(differences(&comparable.record(), &recorded.record()));
        conflicts
    }

    /// Whether these keep all that the other's `events.keep` lists. A field may move between that and an index.
    fn lists_in_effect(&self, other: &Self) -> bool {
        let kept = Keep::of(self.kept());
        match &other.keep {
            Some(fields) => fields.iter().all(|field| kept.covers(field)),
            None => self.keep.is_none(),
        }
    }
}

fn differences(ours: &Map<String, Value>, recorded: &Map<String, Value>) -> Vec<String> {
    let show = |value: Option<&Value>| value.map_or("unset".to_owned(), Value::to_string);
    let names: BTreeSet<&String> = ours.keys().chain(recorded.keys()).collect();
    let difference = |name: &String| {
        let here = ours.get(name);
        let there = recorded.get(name);
        (here != there).then(|| format!("`{name}` is {} here and {} there", show(here), show(there)))
    };
    names.into_iter().filter_map(difference).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::decoder;

    #[test]
    fn only_indexes_and_sums_over_kept_fields_may_differ_from_the_recorded_rules() {
        let first = decoder("events = { keep = ['user', 'items'], sum = ['total'] }\nindexes.a = ['w', 'zone.id']");
        let recorded = Rules::from_record(&first.rules().record()).unwrap();
        assert_eq!(&recorded, first.rules());
        for (settings, conflict) in [
            (
                "events = { keep = ['user', 'items'], sum = ['items.n'] }\nindexes.b = ['total', 'items.sku']",
                "",
            ),
            ("events.keep = ['items', 'total']\nindexes.b = 'user'", ""),
            (
                "events.keep = ['user', 'items']\nindexes.b = 'zone'",
                "`indexes.b` needs `zone`",
            ),
            (
                "events = { keep = ['user', 'items'], sum = ['kg'] }\nindexes.a = 'w'",
                "`events.sum` needs `kg`",
            ),
            ("events.keep = ['items']\nindexes.a = 'w'", "`events.keep` is"),
            (
                "events.keep = ['user', 'items', 'phone']\nindexes.a = 'w'",
                "`events.keep` is",
            ),
            ("indexes.a = 'w'", "`events.keep` is unset here"),
            (
                "events = { keep = ['user', 'items'], deleted = 'gone' }\nindexes.a = 'w'",
                "`events.deleted` is",
            ),
        ] {
            let conflicts = decoder(settings).rules().conflicts_with(&recorded).join("; ");
            assert!(conflicts.starts_with(conflict), "{settings}: {conflicts}");
            assert_eq!(conflicts.is_empty(), conflict.is_empty(), "{settings}: {conflicts}");
        }
    }
}
