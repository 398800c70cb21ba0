//! The bodies of `/get` and `/count`. The same carts always give the same bytes.

use std::borrow::Cow;
use std::time::Duration;

use super::carts::{Carts, Group};
use super::listing::Listing;
use super::packed::PackedCart;
use super::sum::Totals;
use crate::event::{Rules, quote};
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    List,
    Count,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    pub shape: Shape,
    pub index: usize,
    /// `None` counts every group.
    pub key: Option<String>,
    pub within: Option<Duration>,
}

pub struct Rendered {
    pub listing: Listing,
    /// The last moment before one of its carts leaves the question's `within`.
    pub good_until: Time,
}

/// The member names of answers, each already in quotes.
pub struct Names {
    pub(super) id: String,
    pub(super) indexes: Vec<String>,
    list: String,
    sums: Vec<String>,
}

impl Names {
    pub fn new(rules: &Rules, list_name: &str) -> Self {
        Self {
            id: quote(rules.id.parameter()),
            indexes: rules.indexes.values().map(|field| quote(field.parameter())).collect(),
            list: quote(list_name),
            sums: rules.sum.iter().map(|field| quote(field.path())).collect(),
        }
    }

    /// `earlier` is the last answer to the question, or an empty one.
    pub(super) fn render(&self, carts: &Carts, question: &Question, now: Time, earlier: &Listing) -> Rendered {
        let index = question.index;
        let mut within = Within {
            span: question.within,
            now,
            good_until: Time::MAX,
        };
        let group = |key: &str| carts.group(index, key);
        let listing = match (&question.key, question.shape) {
            (Some(key), Shape::List) => {
                let members: Vec<_> = group(key)
                    .into_iter()
                    .flat_map(Group::carts)
                    .filter(|cart| within.admits(cart))
                    .collect();
                self.list(index, key.as_bytes(), &members, earlier)
            }
            (Some(key), Shape::Count) => self
                .count(index, key.as_bytes(), &within.totals(group(key), self.sums.len()))
                .into(),
            (None, _) => {
                let totals = carts
                    .groups(index)
                    .map(|(key, group)| (key, within.totals(Some(group), self.sums.len())));
                let counts = totals
                    .filter(|(_, totals)| totals.count > 0)
                    .map(|(key, totals)| self.count(index, key, &totals));
                format!(r#"{{"groups":[{}]}}"#, counts.collect::<Vec<_>>().join(",")).into()
            }
        };
        Rendered {
            listing,
            good_until: within.good_until,
        }
    }

    pub(super) fn list(&self, index: usize, key: &[u8], carts: &[&PackedCart], earlier: &Listing) -> Listing {
        let head = format!(
            r#"{{{}:{},"count":{},{}:["#,
            self.indexes[index],
            quote(key),
            carts.len(),
            self.list
        );
        Listing::new(&head, carts, earlier)
    }

    fn count(&self, index: usize, key: &[u8], totals: &Totals) -> String {
        let sums: Vec<_> = self
            .sums
            .iter()
            .zip(&totals.sums)
            .map(|(name, sum)| format!("{name}:{sum}"))
            .collect();
        format!(
            r#"{{{}:{},"count":{},"sum":{{{}}}}}"#,
            self.indexes[index],
            quote(key),
            totals.count,
            sums.join(",")
        )
    }
}

/// A window narrower than the cache's, or none.
struct Within {
    span: Option<Duration>,
    now: Time,
    good_until: Time,
}

impl Within {
    fn admits(&mut self, cart: &PackedCart) -> bool {
        let leaves = self.span.map_or(Time::MAX, |span| cart.updated_at() + span);
        if leaves >= self.now {
            self.good_until = self.good_until.min(leaves);
        }
        leaves >= self.now
    }

    fn totals<'a>(&mut self, group: Option<&'a Group>, sums: usize) -> Cow<'a, Totals> {
        if let (Some(group), None) = (group, self.span) {
            return Cow::Borrowed(&group.totals);
        }
        let mut totals = Totals::new(sums);
        group
            .into_iter()
            .flat_map(Group::carts)
            .filter(|cart| self.admits(cart))
            .for_each(|cart| totals.add(cart));
        Cow::Owned(totals)
    }
}
