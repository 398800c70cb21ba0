//! Which database to use, and what may be done to it.

use std::time::Duration;

use super::url::Url;
use crate::event::Rules;

/// `[postgres]`, checked.
#[derive(Clone)]
pub struct Settings {
    pub url: Url,
    /// Only letters, digits, `_` and `-`, so it can stand in SQL between quotes of either kind.
    pub schema: String,
    pub pool_size: usize,
}

/// Who opens the schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates and migrates it.
    Pod,
    /// Works only with a schema that a pod has made.
    Tool,
}

/// The settings, beside `[postgres]`, that opening a schema takes.
#[derive(Clone)]
pub struct Purpose {
    pub access: Access,
    /// The schema must have the same.
    pub rules: Rules,
    /// The fingerprint of where the records' schemas come from.
    pub catalog: Option<i64>,
    /// A migration takes it that earlier pods had the same.
    pub topic: Option<String>,
    /// Likewise.
    pub retention: Duration,
}
