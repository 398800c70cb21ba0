//! A cart's index keys and sum fields, read from its kept document.

use std::borrow::Cow;

use super::cart::Cart;
use super::json::Raw;
use super::rules::Rules;
use super::scalar;

/// What the indexes and the sums take from one cart. The cart is already stored, so nothing is
/// refused here: a value that cannot be used is in no group, or adds nothing.
#[derive(Debug, PartialEq, Eq)]
pub struct Derived<'a> {
    /// In the order of the rules' indexes.
    pub keys: Vec<Option<Cow<'a, str>>>,
    /// The text of each number to add up, in the order of the rules' sum fields.
    pub addends: Vec<Option<Cow<'a, str>>>,
}

impl<'a> Derived<'a> {
    pub fn new(cart: &'a Cart, rules: &Rules) -> Self {
        let document = Raw(&cart.json).object();
        let value = |field| document.as_ref()?.find_present(field).ok()?;
        let key = |field| scalar::key(field, value(field)?).ok();
        let addend = |field| scalar::addend(field, value(field)?).ok();
        Self {
            keys: rules.indexes.values().map(key).collect(),
            addends: rules.sum.iter().map(addend).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{cart, decoder, stored, with};

    #[test]
    fn a_stored_cart_gives_keys_and_sums_for_rules_that_it_was_not_stored_under() {
        let members = r#""zone":{"id":42.0},"tags":["a"],"user":null,"total":"1.50","weight":"heavy""#;
        let cart = stored(&with(cart("c1", 1, r"\u00e9"), members));
        let later = decoder(
            "events.sum = ['total', 'weight']
             indexes = { a = 'warehouse_id', b = 'zone.id', c = 'tags', d = 'user', e = 'absent' }",
        );
        let derived = Derived::new(&cart, later.rules());
        assert_eq!(derived.keys, [Some("é".into()), Some("42".into()), None, None, None]);
        assert_eq!(derived.addends, [Some("1.50".into()), None]);
    }
}
