//! A cart's keys in one index, in their order, each with what it adds up there.
//!
//! The separators are bytes that UTF-8 never has. So the usual list, of one key, is just that key, and a long one
//! can be searched by halves.

use std::cmp::Ordering;
use std::io::Write;

use crate::event::{Decimal, Membership};

const BETWEEN_KEYS: u8 = 0xFF;
/// After it comes an addend's text, or nothing if that is the whole cart's.
const BEFORE_ADDEND: u8 = 0xFE;

pub(super) fn key_list(memberships: &[Membership], whole: &[Decimal]) -> Vec<u8> {
    let mut list = Vec::new();
    for Membership { key, addends } in memberships {
        if !list.is_empty() {
            list.push(BETWEEN_KEYS);
        }
        list.extend_from_slice(key.as_bytes());
        let pairs = addends.iter().zip(whole);
        let last_own = pairs.clone().rposition(|(own, whole)| own != whole);
        for (own, whole) in pairs.take(last_own.map_or(0, |last| last + 1)) {
            list.push(BEFORE_ADDEND);
            if own != whole {
                _ = write!(list, "{own}");
            }
        }
    }
    list
}

#[derive(Clone, Copy, PartialEq)]
pub struct KeyList<'a>(pub(super) &'a [u8]);

impl<'a> KeyList<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Each key, and where it starts.
    pub fn iter(self) -> impl Iterator<Item = (usize, &'a [u8])> {
        let later_starts = memchr::memchr_iter(BETWEEN_KEYS, self.0).map(|at| at + 1);
        let starts = (!self.is_empty()).then_some(0).into_iter().chain(later_starts);
        starts.map(move |start| (start, self.key_at(start)))
    }

    pub fn keys(self) -> impl Iterator<Item = &'a [u8]> {
        self.iter().map(|(_, key)| key)
    }

    pub fn key_at(self, start: usize) -> &'a [u8] {
        let rest = &self.0[start..];
        let end = rest.iter().position(|&byte| byte >= BEFORE_ADDEND);
        &rest[..end.unwrap_or(rest.len())]
    }

    /// Where the key starts, if it is there.
    pub fn find(self, key: &[u8]) -> Option<usize> {
        let mut range = 0..self.0.len();
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            let start = memchr::memrchr(BETWEEN_KEYS, &self.0[..middle]).map_or(0, |at| at + 1);
            match self.key_at(start).cmp(key) {
                Ordering::Equal => return Some(start),
                Ordering::Less => range.start = start + self.item_at(start).len() + 1,
                Ordering::Greater => range.end = start,
            }
        }
        None
    }

    /// A key with its addends.
    fn item_at(self, start: usize) -> &'a [u8] {
        let rest = &self.0[start..];
        &rest[..memchr::memchr(BETWEEN_KEYS, rest).unwrap_or(rest.len())]
    }

    /// For each sum, and then for ever: the text of the key's own addend, or `None` for the whole cart's.
    pub(super) fn addends(self, key: &[u8]) -> impl Iterator<Item = Option<&'a [u8]>> + use<'a> {
        let is_only_the_key = self.0.len() == key.len();
        let start = if is_only_the_key { None } else { self.find(key) };
        let item = start.map_or(&[][..], |start| self.item_at(start));
        let texts = item.split(|&byte| byte == BEFORE_ADDEND).skip(1);
        texts
            .map(|text| (!text.is_empty()).then_some(text))
            .chain(std::iter::repeat(None))
    }
}
