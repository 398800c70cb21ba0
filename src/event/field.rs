//! How the settings and the requests name the parts of a state.

use std::borrow::Borrow;
use std::fmt;

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A name, or a dotted path into nested objects and arrays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Field(pub(super) String);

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
        first_name(&self.0).0
    }

    pub fn last_name(&self) -> &str {
        self.0.rsplit('.').next().unwrap_or_default()
    }

    /// What requests and answers call the field.
    pub fn parameter(&self) -> String {
        self.0.replace('.', "_")
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A path's first name, and the rest of it.
pub(super) fn first_name(path: &str) -> (&str, &str) {
    path.split_once('.').unwrap_or((path, ""))
}

/// The fields of one index. A group's *key* is their values, joined by [`IndexFields::JOINT`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexFields(pub Vec<Field>);

impl IndexFields {
    /// No value holds it, and it sorts first, so keys are in the order of their first values.
    pub const JOINT: &str = "\0";

    /// `None` unless each field has a value.
    pub fn key_from<V: Borrow<str>>(&self, value: impl FnMut(&Field) -> Option<V>) -> Option<String> {
        let values: Option<Vec<V>> = self.0.iter().map(value).collect();
        Some(values?.join(Self::JOINT))
    }

    pub fn parameters(&self) -> Vec<String> {
        self.0.iter().map(Field::parameter).collect()
    }
}

/// One field is written without a list around it.
impl Serialize for IndexFields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [only] => only.serialize(serializer),
            all => all.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for IndexFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrList;

        impl<'de> de::Visitor<'de> for OneOrList {
            type Value = Vec<Field>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a field, or a list of fields")
            }

            fn visit_str<E: de::Error>(self, path: &str) -> Result<Vec<Field>, E> {
                Field::deserialize(path.into_deserializer()).map(|field| vec![field])
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Vec<Field>, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
            }
        }

        deserializer.deserialize_any(OneOrList).map(Self)
    }
}
