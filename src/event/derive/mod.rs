//! A cart's groups, and what it adds to the sums.

mod lines;

use std::borrow::Cow;
use std::collections::BTreeSet;

use self::lines::{Line, lines};
use super::cart::Cart;
use super::decimal::Decimal;
use super::field::{Field, IndexFields};
use super::json::{Object, Raw};
use super::refusal::Refusal;
use super::rules::Rules;
use super::scalar;

/// A cart's place in one group.
#[derive(Debug, PartialEq, Eq)]
pub struct Membership<'a> {
    pub key: Cow<'a, str>,
    /// What it adds to each sum in this group, or nothing if that is the same as for the whole cart.
    pub addends: Vec<Decimal>,
}

/// What the indexes and the sums take from one cart. The cart is already stored, so nothing is
/// refused here: a value that cannot be used is in no group, or adds nothing.
#[derive(Debug, PartialEq, Eq)]
pub struct Derived<'a> {
    /// For each of the rules' indexes, in the order of the keys.
    pub memberships: Vec<Vec<Membership<'a>>>,
    /// In the order of the rules' sum fields.
    pub addends: Vec<Decimal>,
    pub has_unusable_value: bool,
}

impl<'a> Derived<'a> {
    pub fn new(cart: &'a Cart, rules: &Rules) -> Self {
        let document = Raw(&cart.json).object().unwrap_or(Object(Vec::new()));
        let mut fault = None;
        let in_index = |index| memberships(&document, index, &rules.sum, &mut fault);
        let memberships = rules.indexes.values().map(in_index).collect();
        let addends = rules
            .sum
            .iter()
            .map(|field| addend(&document, field, &mut fault))
            .collect();
        Self {
            memberships,
            addends,
            has_unusable_value: fault.is_some(),
        }
    }
}

/// A document's keys in one index, in their order.
pub fn keys_of<'a>(json: &'a str, index: &IndexFields) -> Vec<Cow<'a, str>> {
    let document = Raw(json).object().unwrap_or(Object(Vec::new()));
    let memberships = memberships(&document, index, &BTreeSet::new(), &mut None);
    memberships.into_iter().map(|membership| membership.key).collect()
}

/// `fault` takes the first reason for which a value could not be used, unless it has one already.
pub(super) fn memberships<'a>(
    document: &Object<'a>,
    index: &IndexFields,
    sums: &BTreeSet<Field>,
    fault: &mut Option<Refusal>,
) -> Vec<Membership<'a>> {
    if let Some(key) = plain_key(document, index) {
        let addends = Vec::new();
        return vec![Membership { key, addends }];
    }
    let membership = |Line { values, addends }| Membership {
        key: values.join(IndexFields::JOINT).into(),
        addends,
    };
    let lines = lines(document, &index.0, &Vec::from_iter(sums), fault);
    let mut memberships: Vec<Membership> = lines.into_iter().map(membership).collect();
    memberships.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    memberships
}

/// A shortcut for the usual case: each field has a value that can be used, and no array is on the way.
fn plain_key<'a>(document: &Object<'a>, index: &IndexFields) -> Option<Cow<'a, str>> {
    let mut values = index.0.iter().map(|field| plain_value(document, field));
    let first = values.next()??;
    values.try_fold(first, |key, value| Some(key + IndexFields::JOINT + value?))
}

/// Stands for the values of a field that lies in an array, or cannot be read plainly for another reason.
pub const NOT_PLAIN: &str = "\u{1}";

/// A document's value in each of the fields: `None` if it has none, and otherwise that or [`NOT_PLAIN`].
pub(super) fn values_in(document: &Object, fields: &[Field]) -> Vec<Option<String>> {
    let value = |field| match document
        .find(field)
        .and_then(|value| value.map_or(Ok(None), |value| scalar::group_key(field, value)))
    {
        Ok(value) => value.map(Cow::into_owned),
        Err(_) => Some(NOT_PLAIN.to_owned()),
    };
    fields.iter().map(value).collect()
}

/// The same for a stored cart.
pub fn values_of(cart: &Cart, fields: &[Field]) -> Vec<Option<String>> {
    values_in(&Raw(&cart.json).object().unwrap_or(Object(Vec::new())), fields)
}

fn plain_value<'a>(document: &Object<'a>, field: &Field) -> Option<Cow<'a, str>> {
    let value = document.find(field).ok()??;
    scalar::group_key(field, value).ok()?
}

/// What the whole cart adds to one sum.
pub(super) fn addend(document: &Object, field: &Field, fault: &mut Option<Refusal>) -> Decimal {
    let plain = || scalar::addend(field, document.find(field).ok()??).ok();
    plain().unwrap_or_else(|| lines(document, &[], &[field], fault)[0].addends[0])
}

#[cfg(test)]
mod tests;
