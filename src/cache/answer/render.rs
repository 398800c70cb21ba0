//! From a scope to an answer.

use std::collections::HashMap;
use std::sync::Arc;

use super::chunk::{Chunk, ChunkBuilder, Origin};
use super::question::{Form, Question};
use super::rendered::Answer;
use crate::cache::group::Group;
use crate::cache::packed::PackedCart;
use crate::cache::scope::Scope;
use crate::cache::sorted::{Item, Revision};
use crate::cache::timeline::Totals;
use crate::time::Time;
use crate::wire::{GroupCount, ListFrame, Names};

/// All that one answer depends on.
pub struct Renderer {
    pub(super) names: Arc<Names>,
    pub(super) question: Question,
    pub(super) scope: Scope,
    pub(super) cutoff: Time,
}

/// The items of one leaf.
#[derive(Clone, Copy)]
enum Items<'a> {
    Carts(&'a [PackedCart]),
    Groups(&'a [Group]),
}

impl Renderer {
    /// The answer keeps at most `max_kept` bytes of text. An `earlier` one to the question only saves time.
    pub(super) fn render(&self, earlier: Option<&Answer>, max_kept: usize) -> Answer {
        let chunks = match (&self.scope, self.question.form) {
            (Scope::Nothing, Form::Count) => self.one_count(&Totals::zero(self.names.sum_fields())),
            (Scope::Group(group), Form::Count) => self.one_count(&self.totals(group)),
            (Scope::Index(_), _) | (_, Form::List) => self.framed(self.chunks(earlier, max_kept)),
        };
        let answer = Answer::new(chunks, self.scope.revision());
        if !answer.is_joined() && earlier.is_some_and(Answer::is_joined) {
            // Or it would keep the earlier one's whole buffer for the sake of a few chunks.
            return self.render(None, max_kept);
        }
        answer
    }

    fn totals(&self, group: &Group) -> Totals {
        group.totals(self.cutoff, self.names.sum_fields())
    }

    fn write_count(&self, key: &[u8], totals: &Totals, out: &mut Vec<u8>) {
        let count = GroupCount {
            index: self.question.subject.index,
            key,
            count: totals.count,
            sums: &totals.sums,
        };
        count.write(&self.names, out);
    }

    fn one_count(&self, totals: &Totals) -> Vec<Chunk> {
        let mut text = Vec::new();
        self.write_count(self.question.subject.key_bytes(), totals, &mut text);
        vec![Chunk {
            cutoffs: totals.cutoffs,
            ..Chunk::plain(text)
        }]
    }

    fn framed(&self, mut chunks: Vec<Chunk>) -> Vec<Chunk> {
        let frame = match self.scope {
            Scope::Index(_) => ListFrame::Groups,
            Scope::Nothing | Scope::Group(_) => ListFrame::Carts {
                index: self.question.subject.index,
                key: self.question.subject.key_bytes(),
                count: chunks.iter().map(|chunk| chunk.items).sum(),
            },
        };
        let mut start = Vec::new();
        frame.write_start(&self.names, &mut start);
        chunks.insert(0, Chunk::plain(start));
        chunks.push(Chunk::plain(ListFrame::END));
        chunks
    }

    fn leaf(&self, number: usize) -> Option<(Revision, Items<'_>)> {
        match &self.scope {
            Scope::Nothing => None,
            Scope::Group(group) => group
                .leaf(number)
                .map(|(revision, carts)| (revision, Items::Carts(carts))),
            Scope::Index(index) => {
                let (revision, groups) = index.groups.leaf(number)?;
                Some((revision, Items::Groups(groups)))
            }
        }
    }

    /// A chunk for each leaf: the earlier answer's if that is still right, or else a new one.
    fn chunks(&self, earlier: Option<&Answer>, max_kept: usize) -> Vec<Chunk> {
        let reusable = self.reusable_chunks(earlier);
        let mut chunks = Vec::with_capacity(earlier.map_or(0, |earlier| earlier.chunks.len()));
        let mut follows_items = false;
        let mut length = 0;
        while let Some((leaf, items)) = self.leaf(chunks.len()) {
            let origin = Origin { leaf, follows_items };
            let mut chunk = match reusable.get(&origin) {
                Some(&known) if known.text.is_some() || length + known.length > max_kept => known.clone(),
                _ => self.chunk(origin, items),
            };
            length += chunk.length;
            if length > max_kept {
                chunk.text = None;
            }
            follows_items |= chunk.items > 0;
            chunks.push(chunk);
        }
        chunks
    }

    fn reusable_chunks<'a>(&self, earlier: Option<&'a Answer>) -> HashMap<Origin, &'a Chunk> {
        let earlier = earlier.map_or(&[][..], |answer| &answer.chunks);
        let still_right = earlier.iter().filter(|chunk| chunk.cutoffs.contains(self.cutoff));
        still_right.filter_map(|chunk| Some((chunk.origin?, chunk))).collect()
    }

    /// The chunk that the answer has for the leaf with this number.
    pub(super) fn chunk_again(&self, number: usize, follows_items: bool) -> Chunk {
        let (leaf, items) = self.leaf(number).expect("the answer was rendered from this scope");
        self.chunk(Origin { leaf, follows_items }, items)
    }

    fn chunk(&self, origin: Origin, items: Items) -> Chunk {
        match items {
            Items::Carts(carts) => build(origin, carts, |cart, chunk| {
                if chunk.cutoffs.admit(self.cutoff, cart.updated_at()) {
                    chunk.add_item(|out| cart.write_json(out));
                }
            }),
            Items::Groups(groups) => build(origin, groups, |group, chunk| {
                let totals = self.totals(group);
                chunk.cutoffs.narrow(totals.cutoffs);
                if totals.count > 0 {
                    chunk.add_item(|out| self.write_count(group.key(), &totals, out));
                }
            }),
        }
    }
}

fn build<T: Item>(origin: Origin, items: &[T], add: impl Fn(&T, &mut ChunkBuilder)) -> Chunk {
    let expected_bytes = items.iter().map(|item| item.rendered_bytes() + 1).sum();
    let mut chunk = ChunkBuilder::new(origin, expected_bytes);
    for item in items {
        add(item, &mut chunk);
    }
    chunk.finish()
}
