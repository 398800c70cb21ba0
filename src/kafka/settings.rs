//! Which topic to read, and how to reach it.

use std::sync::Arc;

use serde::Deserialize;

use super::sign_in::{Credentials, SignIn};
use crate::secrets::Renewed;

/// Where to read a topic from when Postgres has no position for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Retention,
    Earliest,
}

/// `[kafka]`, checked. Its properties may hold passwords, so it has no `Debug`.
#[derive(Clone)]
pub struct Settings {
    pub brokers: String,
    pub topic: String,
    pub group_prefix: String,
    pub start: Start,
    pub credentials: Credentials,
    /// A client keeps the one that it was made with, so one from before a renewal must be replaced.
    pub sign_in: Arc<Renewed<SignIn>>,
}
