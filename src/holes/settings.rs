//! `[holes]`. It is no part of the rules, so a restart may change it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub max_refused: Share,
    /// The indexes whose field may be absent from any number of states.
    pub optional: BTreeSet<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            max_refused: Share { percent: 5.0 },
            optional: BTreeSet::new(),
        }
    }
}

/// From 0 to 100%.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    percent: f64,
}

impl Share {
    pub(super) fn is_exceeded_by(self, part: i64, whole: i64) -> bool {
        100.0 * part as f64 > self.percent * whole as f64
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.percent)
    }
}

impl Serialize for Share {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

/// A bare 0.5 could be a half, or half a percent.
impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer).unwrap_or_default();
        let number = text.trim().strip_suffix('%').map(str::trim);
        match number.and_then(|number| number.parse().ok()) {
            Some(percent @ 0.0..=100.0) => Ok(Self { percent }),
            _ => Err(de::Error::custom(
                "it must be a percentage from 0 to 100, in quotes and with its sign, such as \"5%\"",
            )),
        }
    }
}
