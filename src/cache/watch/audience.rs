//! The watchers that have one subject and one filter, and what a change or the time means for them.

use std::cell::OnceCell;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::edge::Edge;
use super::log::Log;
use crate::cache::packed::PackedCart;
use crate::cache::reader::Cache;
use crate::cache::selector::text_passes;
use crate::query::{Query, Span};
use crate::time::Time;
use crate::wire::Reason;

/// A cart that is unpacked once, however many audiences have conditions.
pub(super) struct Candidate<'a> {
    cart: &'a PackedCart,
    json: OnceCell<String>,
}

impl<'a> Candidate<'a> {
    pub fn new(cart: &'a PackedCart) -> Self {
        let json = OnceCell::new();
        Self { cart, json }
    }

    fn json(&self) -> &str {
        self.json.get_or_init(|| self.cart.text(&mut Vec::new()).to_owned())
    }
}

pub(super) struct Audience {
    /// The first watcher's. Those of the others may list other fields.
    pub query: Arc<Query>,
    pub log: Arc<Mutex<Log>>,
    pub news: watch::Sender<()>,
    /// For `within`. Without one, carts leave the span as they leave the cache.
    from: Edge,
    /// For `idle`.
    before: Edge,
}

impl Audience {
    pub fn new(query: Arc<Query>, now: Time, as_of: Time) -> Self {
        let span = span_at(&query, now, as_of);
        Self {
            query,
            log: Arc::default(),
            news: watch::Sender::default(),
            from: Edge::new(span.from),
            before: Edge::new(span.before),
        }
    }

    /// What the log has been brought up to.
    pub fn span(&self) -> Span {
        Span {
            from: self.from.at,
            before: self.before.at,
        }
    }

    fn passes(&self, candidate: &Candidate) -> bool {
        let conditions = &self.query.filter.conditions;
        conditions.is_empty() || text_passes(candidate.json(), candidate.cart, conditions)
    }

    fn selects(&self, candidate: &Candidate) -> bool {
        self.span().contains(candidate.cart.updated_at()) && self.passes(candidate)
    }

    /// Takes those of a cart's two states that are in the subject. Returns whether its watchers have news.
    pub fn hear(&mut self, old: Option<&Candidate>, new: Option<&Candidate>, why_it_left: Reason) -> bool {
        for edge in [&mut self.from, &mut self.before] {
            old.inspect(|old| edge.remove(old.cart));
            new.inspect(|new| edge.add(new.cart));
        }
        let reason = if new.is_some() { Reason::Unmatched } else { why_it_left };
        match (old.filter(|old| self.selects(old)), new.filter(|new| self.selects(new))) {
            (old, Some(new)) => self.log.lock().append(new.cart, old.is_some(), None),
            (Some(old), None) => self.log.lock().append(old.cart, true, Some(reason)),
            (None, None) => return false,
        }
        true
    }

    /// Removes the carts that are older than `within` by now.
    pub fn advance_within(&mut self, now: Time, cache: &Cache) {
        let subject = &self.query.subject;
        let from = span_at(&self.query, now, Time::MIN).from;
        let mut crossed = self.from.move_to(from, subject, || cache.scope(subject).content);
        crossed.retain(|cart| cart.updated_at() < self.before.at);
        self.tell_of(&crossed, Some(Reason::Unmatched));
    }

    /// Sends the carts that have become idle.
    pub fn advance_idle(&mut self, as_of: Time, cache: &Cache) {
        let subject = &self.query.subject;
        let before = span_at(&self.query, Time::MIN, as_of).before;
        let mut crossed = self.before.move_to(before, subject, || cache.scope(subject).content);
        crossed.retain(|cart| cart.updated_at() >= self.from.at);
        self.tell_of(&crossed, None);
    }

    fn tell_of(&self, crossed: &[PackedCart], removed: Option<Reason>) {
        for cart in crossed.iter().filter(|cart| self.passes(&Candidate::new(cart))) {
            self.log.lock().append(cart, removed.is_some(), removed);
        }
        if !crossed.is_empty() {
            self.news.send_replace(());
        }
    }
}

fn span_at(query: &Query, now: Time, as_of: Time) -> Span {
    let cutoff = query.filter.within.map_or(Time::MIN, |within| now - within);
    query.filter.span(cutoff, as_of)
}
