//! What takes a client from its cursor to the present.

use std::collections::HashSet;
use std::time::Duration;

use super::cursor::Cursor;
use super::departure::ids_of;
use super::journal::Journal;
use crate::cache::held::Charge;
use crate::cache::packed::PackedCart;
use crate::cache::scope::Scope;
use crate::cache::selector::{Selector, passes};
use crate::query::Span;
use crate::wire::Reason;

/// An allowance for a removal, with its id.
const REMOVAL_BYTES: usize = 96;

/// A cursor that the journal reaches.
pub struct Past {
    pub cursor: Cursor,
    pub journal: Journal,
    pub window: Duration,
}

/// The removals go first: a cart whose versions have started again is in both.
#[derive(Default)]
pub struct Difference {
    pub removals: Vec<(Box<[u8]>, Reason)>,
    /// In the order of their ids.
    pub upserts: Vec<PackedCart>,
    _held: Charge,
}

impl Difference {
    /// It looks at every cart of the scope, but reads only those that have changed.
    pub(in crate::cache) fn of(past: &Past, selector: &Selector, scope: &Scope) -> Self {
        let Past {
            cursor,
            journal,
            window,
        } = past;
        let query = &selector.query;
        let cutoff = cursor.time - query.filter.within.unwrap_or(*window);
        let then = query.filter.span(cutoff, cursor.as_of);
        let is_written = |cart: &PackedCart| !cursor.position.has(cart.stamp());
        let has_crossed = |cart: &PackedCart| has_crossed(cart, then, selector.span);
        let departures = journal.news_for(Some(&query.subject), cursor, cutoff);
        let departed = ids_of(&departures);
        let is_changed = |cart: &PackedCart| is_written(cart) || has_crossed(cart) || departed.contains(cart.id());
        let changed = scope.carts_where(&query.subject, is_changed);

        let mut difference = Self::default();
        let mut removed = HashSet::new();
        for departure in departures {
            if departure.is_removal_beside(&changed, &cursor.position) && removed.insert(departure.id()) {
                difference.removals.push((departure.id().into(), departure.reason));
            }
        }
        let mut buffer = Vec::new();
        for cart in &changed {
            let passes = passes(cart, selector.conditions(), &mut buffer);
            if passes && selector.span.contains(cart.updated_at()) {
                difference.upserts.push(cart.clone());
            } else if (passes || is_written(cart)) && removed.insert(cart.id()) {
                difference.removals.push((cart.id().into(), Reason::Unmatched));
            }
        }
        let bytes = difference.removals.len() * REMOVAL_BYTES + size_of_val(&difference.upserts[..]);
        difference._held.set(bytes);
        difference
    }
}

/// Whether the time alone may have brought the cart into the span, or out of it.
fn has_crossed(cart: &PackedCart, then: Span, now: Span) -> bool {
    let time = cart.updated_at();
    (then.from..now.from).contains(&time) || (then.before..now.before).contains(&time)
}
