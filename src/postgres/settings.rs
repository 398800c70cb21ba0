//! Which database to use, and what may be done to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::event::Decoder;

/// `[postgres]`, checked.
#[derive(Clone)]
pub struct Settings {
    /// One of these two is there. The text may hold a password.
    pub url: Option<String>,
    pub url_file: Option<PathBuf>,
    /// It takes the place of any in the URL.
    pub password_file: Option<PathBuf>,
    /// Only letters, digits, `_` and `-`, so it can stand in SQL between quotes of either kind.
    pub schema: String,
    pub pool_size: usize,
}

/// Who opens the schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Creates and migrates it.
    Pod,
    /// Creates it, and never migrates it.
    ToolThatCreates,
    /// Works only with a schema that a pod has made.
    Tool,
}

/// The settings, beside `[postgres]`, that opening a schema takes.
#[derive(Clone)]
pub struct Purpose {
    pub access: Access,
    /// Its rules must not conflict with the schema's.
    pub decoder: Arc<Decoder>,
    /// The fingerprint of where the records' schemas come from.
    pub catalog: Option<i64>,
    /// A migration takes it that earlier pods had the same.
    pub topic: Option<String>,
    /// Likewise.
    pub retention: Duration,
}
