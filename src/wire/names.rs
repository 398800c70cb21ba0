//! The member names that the settings give to answers.

use crate::event::{IndexFields, Rules, quote};

/// Each is already a JSON string, in its quotes.
pub struct Names {
    pub(super) id: String,
    /// The names of each index's keys, in the order of the rules.
    keys: Vec<Vec<String>>,
    pub(super) list: String,
    pub(super) sums: Vec<String>,
}

impl Names {
    pub fn new(rules: &Rules, list_name: &str) -> Self {
        let names_of_keys = |index: &IndexFields| index.parameters().iter().map(quote).collect();
        Self {
            id: quote(rules.id.parameter()),
            keys: rules.indexes.values().map(names_of_keys).collect(),
            list: quote(list_name),
            sums: rules.sum.iter().map(|field| quote(field.path())).collect(),
        }
    }

    /// Appends a member for each value in a group's key, with a comma after it.
    pub(super) fn write_key(&self, index: usize, key: &[u8], out: &mut Vec<u8>) {
        let names = &self.keys[index];
        let values = key.splitn(names.len(), |byte| IndexFields::JOINT.as_bytes().contains(byte));
        for (name, value) in names.iter().zip(values) {
            write_text_member(name, value, out);
            out.push(b',');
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
