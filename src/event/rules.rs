//! The settings that decide what is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A name, or a dotted path into nested objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Field(String);

impl TryFrom<String> for Field {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        if path
            .split('.')
            .any(|name| name.is_empty() || name.trim() != name || name.contains('\0'))
        {
            return Err(format!("{path:?} is not a field: give a name, or names joined by dots"));
        }
        Ok(Self(path))
    }
}

impl Field {
    pub fn path(&self) -> &str {
        &self.0
    }

    /// The member of a state that is the field, or that it lies within.
    pub(super) fn column(&self) -> &str {
        self.0.split('.').next().unwrap_or_default()
    }

    /// What requests and answers call the field.
    pub fn parameter(&self) -> String {
        self.0.replace('.', "_")
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What surrounds a state in an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Json,
    Debezium,
}

/// `[events]` and `[indexes]`. Lists are sets, so their order in a file makes no difference.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub format: Format,
    pub id: Field,
    pub version: Field,
    pub updated_at: Field,
    pub deleted: Field,
    pub keep: Option<BTreeSet<Field>>,
    pub sum: BTreeSet<Field>,
    pub timezone: Option<String>,
    pub transform: Option<String>,
    /// Not recorded, nor is `message`: as in a registry, a schema may evolve.
    #[serde(skip_serializing)]
    pub schema: Option<PathBuf>,
    #[serde(skip_serializing)]
    pub message: Option<String>,
    pub filter: BTreeMap<Field, BTreeSet<String>>,
    #[serde(skip)]
    pub indexes: BTreeMap<String, Field>,
}

impl Default for Rules {
    fn default() -> Self {
        let field = |name: &str| Field(name.to_owned());
        Self {
            format: Format::Json,
            id: field("cart_id"),
            version: field("version"),
            updated_at: field("updated_at"),
            deleted: field("deleted"),
            keep: None,
            sum: BTreeSet::new(),
            timezone: None,
            transform: None,
            schema: None,
            message: None,
            filter: BTreeMap::new(),
            indexes: BTreeMap::from([("warehouse".to_owned(), field("warehouse_id"))]),
        }
    }
}

impl Rules {
    /// The fields that are stored, or `None` for all.
    pub(super) fn kept(&self) -> Option<impl Iterator<Item = &Field>> {
        let always = [&self.id, &self.version, &self.updated_at]
            .into_iter()
            .chain(self.indexes.values());
        Some(always.chain(&self.sum).chain(self.keep.as_ref()?))
    }

    /// Whether the filter or `deleted` reads this member of a state.
    pub(super) fn removes_by(&self, column: &str) -> bool {
        let mut fields = self.filter.keys().chain([&self.deleted]);
        fields.any(|field| field.column() == column)
    }

    /// The rules as the schema records them: a JSON object from each setting's name to its value.
    pub fn record(&self) -> serde_json::Map<String, serde_json::Value> {
        let serde_json::Value::Object(events) = serde_json::json!(self) else {
            unreachable!("a struct is an object")
        };
        let events = events
            .into_iter()
            .map(|(name, value)| (format!("events.{name}"), value));
        let indexes = self
            .indexes
            .iter()
            .map(|(name, field)| (format!("indexes.{name}"), field.path().into()));
        events.chain(indexes).filter(|(_, value)| !value.is_null()).collect()
    }
}
