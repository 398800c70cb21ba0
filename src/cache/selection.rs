//! The answer to a query as values, for a reader in this process.

use std::sync::Arc;

use super::cart_list::CartList;
use super::packed::PackedCart;
use super::reader::Cache;
use super::scope::Scope;
use super::selector::Selector;
use super::sorted::Bounds;
use super::totals::Totals;
use crate::query::{Query, Span, Spans};

pub struct Selection {
    selector: Selector,
    scope: Scope,
}

impl Cache {
    /// `scope` must be that of the query's subject.
    pub fn select(&self, query: Arc<Query>, scope: Scope, span: Span) -> Selection {
        let selector = Selector::new(query, span, &self.tallies);
        Selection { selector, scope }
    }
}

impl Selection {
    /// Each group with its key. One that the subject does not name is left out if it is empty.
    pub fn counts(&self) -> impl Iterator<Item = (&[u8], Totals)> {
        let Self { selector, scope } = self;
        let subject = &selector.query.subject;
        let keys = subject.keys.listed().iter().map(String::as_bytes);
        let totals = |group: &Option<_>| {
            group
                .as_ref()
                .map_or_else(|| selector.zero(), |group| selector.totals(group))
        };
        let named = keys.zip(scope.named().iter().map(totals));
        let others = scope.index().into_iter().flat_map(|_| scope.groups(subject));
        let others = others.map(|group| (group.key(), selector.totals(group)));
        named.chain(others.filter(|(_, totals)| totals.count > 0))
    }

    /// Each once, in the order of their ids.
    pub fn carts(&self) -> CartList {
        let Self { selector, scope } = self;
        let mut buffer = Vec::new();
        let mut spans = Spans::ANY;
        let mut is_selected = |cart: &PackedCart| selector.selects(cart, &mut spans, &mut buffer);
        let merged;
        let carts: Vec<&PackedCart> = match scope {
            // One group's are in order already, and are not worth a clone each.
            Scope::One(Some(group)) => group
                .carts(Bounds::default())
                .filter(|cart| is_selected(cart))
                .collect(),
            _ => {
                merged = scope.carts_where(&selector.query.subject, is_selected);
                merged.iter().collect()
            }
        };
        CartList::new(&carts, |cart, out| selector.write_json(cart, &mut buffer, out))
    }
}
