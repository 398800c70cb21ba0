//! From a scope to an answer.

use std::collections::HashMap;
use std::sync::Arc;

use super::chunk::{Chunk, ChunkBuilder, Origin};
use super::page::PageEnd;
use super::question::{Form, Question};
use super::rendered::Answer;
use crate::cache::group::Group;
use crate::cache::index::Index;
use crate::cache::packed::PackedCart;
use crate::cache::scope::{Scope, bounds_of};
use crate::cache::selector::Selector;
use crate::cache::sorted::{Item, Revision, Stretch};
use crate::cache::totals::Totals;
use crate::query::{Spans, Subject};
use crate::wire::{GroupCount, ListFrame, Names};

/// All that one answer depends on.
pub struct Renderer {
    pub(super) names: Arc<Names>,
    pub(super) question: Question,
    pub(super) scope: Scope,
    pub(super) selector: Selector,
    /// A later renderer has a later view.
    pub(super) made: Revision,
}

/// An answer's chunks so far.
struct Row<'a> {
    renderer: &'a Renderer,
    chunks: Vec<Chunk>,
    /// The earlier answer's that are still right.
    reusable: HashMap<&'a Origin, &'a Chunk>,
    /// How much more text may be kept. `None` once it is used up.
    room: Option<usize>,
}

impl Row<'_> {
    /// Adds a chunk for each stretch, and returns how many items they list. `listed` came before them in their list.
    fn add_items(&mut self, section: usize, stretches: impl Iterator<Item = (usize, Stretch)>, listed: usize) -> usize {
        let mut items = 0;
        for (leaf, stretch) in stretches {
            let follows_items = listed + items > 0;
            let origin = Origin {
                section,
                stretch,
                follows_items,
            };
            let room_after = |chunk: &Chunk| self.room?.checked_sub(chunk.length);
            let mut chunk = match self.reusable.get(&origin) {
                Some(&known) if known.text.is_some() || room_after(known).is_none() => known.clone(),
                _ => self.renderer.chunk(leaf, origin),
            };
            chunk.leaf = leaf;
            self.room = room_after(&chunk);
            if self.room.is_none() {
                chunk.text = None;
            }
            items += chunk.items;
            self.chunks.push(chunk);
        }
        items
    }
}

/// Text that stands around the items.
fn frame(spans: Spans, write: impl FnOnce(&mut Vec<u8>)) -> Chunk {
    let mut text = Vec::new();
    write(&mut text);
    Chunk {
        spans,
        ..Chunk::plain(text)
    }
}

impl Renderer {
    fn subject(&self) -> &Subject {
        &self.question.query.subject
    }

    /// The answer keeps at most `max_kept` bytes of text. An `earlier` one to the question only saves time.
    pub(super) fn render(&self, earlier: Option<&Answer>, max_kept: usize) -> Answer {
        let earlier_chunks = earlier.map_or(&[][..], |answer| &answer.chunks);
        let still_right = earlier_chunks
            .iter()
            .filter(|chunk| chunk.spans.contains(self.selector.span));
        let mut row = Row {
            renderer: self,
            chunks: Vec::with_capacity(earlier_chunks.len()),
            reusable: still_right
                .filter_map(|chunk| Some((chunk.origin.as_ref()?, chunk)))
                .collect(),
            room: Some(max_kept),
        };
        match (&self.scope, self.question.form) {
            (Scope::Index(index), _) => self.count_under(index, &mut row),
            (_, Form::Count) => row.chunks.push(self.count_named()),
            (_, Form::List) => self.list(&mut row),
        }
        let answer = Answer::new(row.chunks, self.scope.version(self.subject()));
        if !answer.is_joined() && earlier.is_some_and(Answer::is_joined) {
            // Or it would keep the earlier one's whole buffer for the sake of a few chunks.
            return self.render(None, max_kept);
        }
        answer
    }

    fn named_groups(&self) -> impl Iterator<Item = (&[u8], Option<&Group>)> {
        let keys = self.subject().keys.listed().iter().map(String::as_bytes);
        keys.zip(self.scope.named().iter().map(Option::as_ref))
    }

    /// Whether the answer is `{"groups":[…]}`.
    fn has_groups(&self) -> bool {
        !matches!(self.scope, Scope::One(_))
    }

    fn totals(&self, group: Option<&Group>) -> Totals {
        group.map_or_else(|| self.selector.zero(), |group| self.selector.totals(group))
    }

    fn write_count(&self, key: &[u8], totals: &Totals, out: &mut Vec<u8>) {
        let count = GroupCount {
            index: self.subject().index,
            key,
            count: totals.count,
            sums: &totals.sums,
        };
        count.write(&self.names, out);
    }

    /// What comes before the named group at this place.
    fn write_lead(&self, section: usize, out: &mut Vec<u8>) {
        if section > 0 {
            out.push(b',');
        } else if self.has_groups() {
            ListFrame::Groups.write_start(&self.names, out);
        }
    }

    fn count_named(&self) -> Chunk {
        let mut text = Vec::new();
        let mut spans = Spans::ANY;
        for (section, (key, group)) in self.named_groups().enumerate() {
            let totals = self.totals(group);
            spans.narrow(totals.spans);
            self.write_lead(section, &mut text);
            self.write_count(key, &totals, &mut text);
        }
        if self.has_groups() {
            text.extend_from_slice(ListFrame::END);
        }
        Chunk {
            spans,
            ..Chunk::plain(text)
        }
    }

    fn count_under(&self, index: &Index, row: &mut Row) {
        row.chunks.push(frame(Spans::ANY, |out| self.write_lead(0, out)));
        let mut listed = 0;
        for (section, bounds) in bounds_of(self.subject()).enumerate() {
            let stretches = index.stretches(bounds).map(|(leaf, stretch, _)| (leaf, stretch));
            listed += row.add_items(section, stretches, listed);
        }
        row.chunks.push(Chunk::plain(ListFrame::END));
    }

    fn list(&self, row: &mut Row) {
        let PageEnd { bounds, next } = PageEnd::find(&self.selector, &self.scope);
        let index = self.subject().index;
        for (section, (key, group)) in self.named_groups().enumerate() {
            let start = row.chunks.len();
            let stretches = group.into_iter().flat_map(|group| group.stretches(bounds.clone()));
            let mut count = row.add_items(section, stretches.map(|(leaf, stretch, _)| (leaf, stretch)), 0);
            // A page's count, and so its end too, depends on the carts that it does not list.
            let mut spans = Spans::ANY;
            if !self.question.query.page.is_whole() {
                Totals { count, spans, .. } = self.totals(group);
            }
            let lead = frame(spans, |out| {
                if section > 0 {
                    out.extend_from_slice(ListFrame::END);
                }
                self.write_lead(section, out);
                ListFrame::Carts { index, key, count }.write_start(&self.names, out);
            });
            row.chunks.insert(start, lead);
        }
        row.chunks.push(frame(Spans::ANY, |out| {
            if self.has_groups() {
                out.extend_from_slice(ListFrame::END);
            }
            ListFrame::write_end(next, out);
        }));
    }

    /// Renders some items of the leaf with this number.
    pub(super) fn chunk(&self, leaf: usize, origin: Origin) -> Chunk {
        const IS_THERE: &str = "the origin is in this scope";
        if let Some(index) = self.scope.index() {
            let (revision, groups) = index.groups.leaf(leaf).expect(IS_THERE);
            assert!(revision == origin.stretch.revision, "{IS_THERE}");
            return build(origin, groups, |group, chunk| self.add_count(group, chunk));
        }
        let group = self.scope.named()[origin.section].as_ref();
        let (_, carts) = group.and_then(|group| group.leaf(leaf)).expect(IS_THERE);
        let mut buffer = Vec::new();
        build(origin, carts, |cart, chunk| self.add_cart(cart, &mut buffer, chunk))
    }

    fn add_count(&self, group: &Group, chunk: &mut ChunkBuilder) {
        let totals = self.selector.totals(group);
        chunk.spans.narrow(totals.spans);
        if totals.count > 0 {
            chunk.add_item(|out| self.write_count(group.key(), &totals, out));
        }
    }

    fn add_cart(&self, cart: &PackedCart, buffer: &mut Vec<u8>, chunk: &mut ChunkBuilder) {
        if self.selector.selects(cart, &mut chunk.spans, buffer) {
            chunk.add_item(|out| self.selector.write_json(cart, buffer, out));
        }
    }
}

fn build<T: Item>(origin: Origin, leaf: &[T], mut add: impl FnMut(&T, &mut ChunkBuilder)) -> Chunk {
    let items = &leaf[origin.stretch.items.clone()];
    let expected_bytes = items.iter().map(|item| item.rendered_bytes() + 1).sum();
    let mut chunk = ChunkBuilder::new(origin, expected_bytes);
    for item in items {
        add(item, &mut chunk);
    }
    chunk.finish()
}
