//! What `explain` prints.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Default, Serialize)]
pub(super) struct Report {
    /// The answer in plain sentences, the most telling first.
    pub summary: Vec<String>,
    /// The facts about the cart or the group.
    #[serde(flatten)]
    pub subject: Value,
    /// A cart's kept JSON, untouched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<Box<RawValue>>,
    pub pipeline: Value,
}
