//! What `check` prints of one record.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::cli::keys::keys;
use crate::config::Config;
use crate::event::{Content, Event, Refusal, Road};
use crate::time::Time;

#[derive(Default, Serialize)]
pub(super) struct Line {
    /// The record's number.
    pub event: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Value>,
    pub result: &'static str,
    /// What its dead letter would say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// All of them, if there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faults: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Box<RawValue>>,
}

impl Line {
    fn with_result(result: &'static str) -> Self {
        Self {
            result,
            ..Self::default()
        }
    }

    pub fn refused(faults: Vec<Refusal>) -> Self {
        let faults: Vec<String> = faults.into_iter().map(|fault| fault.0).collect();
        Self {
            cause: faults.first().cloned(),
            faults: (faults.len() > 1).then_some(faults),
            ..Self::with_result("refused")
        }
    }

    fn of(event: Event, config: &Config, now: Time) -> Self {
        let state = event.state();
        let content = state.map(|state| &state.content);
        let cart = state.and_then(|state| state.cart());
        Self {
            id: Some(event.id.clone()),
            version: state.map(|state| state.version.0),
            updated_at: cart.map(|cart| format!("{:.9}", cart.updated_at)),
            keys: cart.map(|cart| keys(cart, config.rules())),
            kept: cart.and_then(|cart| serde_json::from_str(&cart.json).ok()),
            ..Self::with_result(result(content, now - config.cache.window))
        }
    }
}

/// `None` is a null value.
pub(super) fn result(content: Option<&Content>, cutoff: Time) -> &'static str {
    match content {
        None | Some(Content::Deleted) => "deleted",
        Some(Content::Filtered) => "filtered",
        Some(Content::Cart { cart, .. }) if cart.updated_at < cutoff => "expired",
        Some(Content::Cart { .. }) => "active",
    }
}

/// One for each state that the record gives, and always at least one.
pub(super) fn lines(config: &Config, road: &Road, now: Time) -> Vec<Line> {
    match road.read() {
        Err(_) => vec![Line::refused(road.faults())],
        Ok(reading) if reading.is_ignored() => vec![Line::with_result("ignored")],
        Ok(reading) if reading.events.is_empty() => vec![Line::with_result("deleted")],
        Ok(reading) => reading
            .events
            .into_iter()
            .map(|event| Line::of(event, config, now))
            .collect(),
    }
}
