//! The member names that the settings give to answers.

use crate::event::{Rules, quote};

/// Each is already a JSON string, in its quotes.
pub struct Names {
    pub(super) id: String,
    /// The name of each index's key, in the order of the rules.
    pub(super) keys: Vec<String>,
    pub(super) list: String,
    pub(super) sums: Vec<String>,
}

impl Names {
    pub fn new(rules: &Rules, list_name: &str) -> Self {
        Self {
            id: quote(rules.id.parameter()),
            keys: rules.indexes.values().map(|field| quote(field.parameter())).collect(),
            list: quote(list_name),
            sums: rules.sum.iter().map(|field| quote(field.path())).collect(),
        }
    }

    /// How many sums a count has.
    pub fn sum_fields(&self) -> usize {
        self.sums.len()
    }
}

/// Appends `name:"text"`.
pub(super) fn write_text_member(name: &str, text: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(name.as_bytes());
    out.push(b':');
    serde_json::to_writer(out, &String::from_utf8_lossy(text)).expect("writing to memory cannot fail");
}
