//! Which topic to read, and how to reach it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use super::token::{TokenCommand, Tokens};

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
    pub properties: BTreeMap<String, String>,
    pub token_command: Option<TokenCommand>,
    /// What the last two give, if they ask for OAUTHBEARER.
    pub tokens: Option<Arc<Tokens>>,
}
