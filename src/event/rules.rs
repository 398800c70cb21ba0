//! The settings that decide what is stored, and how it is grouped and added up.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::field::{Field, IndexFields};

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
    pub indexes: BTreeMap<String, IndexFields>,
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
            indexes: BTreeMap::from([("warehouse".to_owned(), IndexFields(vec![field("warehouse_id")]))]),
        }
    }
}

impl Rules {
    /// The fields of all the indexes, each once.
    pub fn index_fields(&self) -> Vec<Field> {
        let fields: BTreeSet<&Field> = self.indexes.values().flat_map(|index| &index.0).collect();
        fields.into_iter().cloned().collect()
    }

    /// The fields that are stored, or `None` for all.
    pub(super) fn kept(&self) -> Option<impl Iterator<Item = &Field>> {
        let always = [&self.id, &self.version, &self.updated_at]
            .into_iter()
            .chain(self.indexes.values().flat_map(|index| &index.0));
        Some(always.chain(&self.sum).chain(self.keep.as_ref()?))
    }

    /// Whether the filter or `deleted` reads this member of a state.
    pub(super) fn removes_by(&self, column: &str) -> bool {
        let mut fields = self.filter.keys().chain([&self.deleted]);
        fields.any(|field| field.column() == column)
    }
}
