//! Where a page of carts ends.

use crate::cache::packed::PackedCart;
use crate::cache::scope::Scope;
use crate::cache::selector::Selector;
use crate::cache::sorted::Bounds;
use crate::query::Spans;

/// A page is a stretch of ids, the same in each of the subject's groups.
pub(super) struct PageEnd<'a> {
    pub bounds: Bounds,
    /// Its last id, if more carts follow.
    pub next: Option<&'a [u8]>,
}

impl<'a> PageEnd<'a> {
    pub fn find(selector: &Selector, scope: &'a Scope) -> Self {
        let page = &selector.query.page;
        let mut bounds = Bounds {
            from: page
                .after
                .as_ref()
                .map_or(Vec::new(), |id| Bounds::successor(id.as_bytes())),
            before: None,
        };
        let Some(limit) = page.limit else {
            return Self { bounds, next: None };
        };
        // One more than the page takes tells whether it is the last.
        let wanted = limit.get().saturating_add(1);
        let mut ids: Vec<&[u8]> = Vec::new();
        let mut buffer = Vec::new();
        let mut spans = Spans::ANY;
        for group in scope.named().iter().flatten() {
            let carts = group.carts(bounds.clone());
            let selected = carts.filter(|cart| selector.selects(cart, &mut spans, &mut buffer));
            ids.extend(selected.map(PackedCart::id).take(wanted));
            ids.sort();
            ids.dedup();
            ids.truncate(wanted);
            // So that the further groups are read no further than they can matter.
            bounds.before = ids.get(limit.get()).map(|first_of_next| first_of_next.to_vec());
        }
        let next = bounds.before.is_some().then(|| ids[limit.get() - 1]);
        Self { bounds, next }
    }
}
