//! The bodies of `/get`, `/count` and `POST /events`.
//!
//! Those of reads write themselves, because their members are named by the settings, and because
//! carts and sums must keep their digits.

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::names::{Names, write_text_member};
use super::sum::Sum;

/// What stands around the items of a list, which commas separate.
pub enum ListFrame<'a> {
    /// `{"warehouse_id":"w1","count":2,"carts":[`…`]}`
    Carts { index: usize, key: &'a [u8], count: usize },
    /// `{"groups":[`…`]}`
    Groups,
}

impl ListFrame<'_> {
    pub const END: &'static [u8] = b"]}";

    /// `next` is the `after` of the following page, if there is one.
    pub fn write_end(next: Option<&[u8]>, out: &mut Vec<u8>) {
        out.push(b']');
        if let Some(next) = next {
            out.push(b',');
            write_text_member(r#""next""#, next, out);
        }
        out.push(b'}');
    }

    pub fn write_start(&self, names: &Names, out: &mut Vec<u8>) {
        match *self {
            Self::Carts { index, key, count } => {
                out.push(b'{');
                names.write_key(index, key, out);
                _ = write!(out, r#""count":{count},{}:["#, names.list);
            }
            Self::Groups => out.extend_from_slice(br#"{"groups":["#),
        }
    }
}

/// `{"warehouse_id":"w1","count":2,"sum":{"total":31.40}}`
pub struct GroupCount<'a> {
    /// The index's place in the rules.
    pub index: usize,
    pub key: &'a [u8],
    pub count: usize,
    /// In the order of the rules' sum fields.
    pub sums: &'a [Sum],
}

impl GroupCount<'_> {
    pub fn write(&self, names: &Names, out: &mut Vec<u8>) {
        out.push(b'{');
        names.write_key(self.index, self.key, out);
        _ = write!(out, r#""count":{},"sum":{{"#, self.count);
        for (nth, (name, sum)) in names.sums.iter().zip(self.sums).enumerate() {
            if nth > 0 {
                out.push(b',');
            }
            _ = write!(out, "{name}:{sum}");
        }
        out.extend_from_slice(b"}}");
    }
}

/// How many posted events were queued.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub accepted: u64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Decimal;
    use crate::model::decoder;

    #[test]
    fn a_count_quotes_its_key_and_names_and_keeps_its_decimals() {
        let decoder = decoder("events.sum = ['a\"b', 'load.kg']\nindexes.zone = 'position.zone'");
        let count = GroupCount {
            index: 0,
            key: b"\"\n",
            count: 2,
            sums: &[Sum::new(-Decimal::ONE / 20, 3), Sum::default()],
        };
        let mut out = Vec::new();
        count.write(&Names::new(decoder.rules(), "carts"), &mut out);
        assert_eq!(
            str::from_utf8(&out).unwrap(),
            r#"{"position_zone":"\"\n","count":2,"sum":{"a\"b":-0.050,"load.kg":0}}"#
        );
    }
}
