//! From a scope to an answer.

use std::collections::HashMap;
use std::sync::Arc;

use super::chunk::{Chunk, ChunkBuilder, Origin};
use super::question::{Form, Question};
use super::rendered::Answer;
use crate::cache::group::{Group, Scope};
use crate::cache::packed::PackedCart;
use crate::cache::sorted::{Item, Leaf};
use crate::cache::timeline::Totals;
use crate::time::Time;
use crate::wire::{GroupCount, ListFrame, Names};

/// Renders one answer.
pub(super) struct Renderer<'a> {
    pub names: &'a Names,
    pub question: &'a Question,
    pub cutoff: Time,
    /// An earlier answer to the question. It changes only how long rendering takes.
    pub earlier: Option<&'a Answer>,
}

impl Renderer<'_> {
    pub fn render(&self, scope: &Scope) -> Answer {
        let chunks = match (scope, self.question.form) {
            (Scope::Nothing, Form::List) => self.list_of_carts(&[]),
            (Scope::Nothing, Form::Count) => self.one_count(&Totals::zero(self.names.sum_fields())),
            (Scope::Group(group), Form::List) => self.list_of_carts(group.carts.leaves()),
            (Scope::Group(group), Form::Count) => self.one_count(&self.totals(group)),
            (Scope::Index(index), _) => self.list_of_counts(index.groups.leaves()),
        };
        Answer::new(chunks, scope.revision())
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
        count.write(self.names, out);
    }

    fn one_count(&self, totals: &Totals) -> Vec<Chunk> {
        let mut text = Vec::new();
        self.write_count(self.question.subject.key_bytes(), totals, &mut text);
        vec![Chunk {
            cutoffs: totals.cutoffs,
            ..Chunk::plain(text)
        }]
    }

    fn list_of_carts(&self, leaves: &[Leaf<PackedCart>]) -> Vec<Chunk> {
        let chunks = self.chunks(leaves, |cart, chunk| {
            if chunk.cutoffs.admit(self.cutoff, cart.updated_at()) {
                chunk.add_item(|out| cart.write_json(out));
            }
        });
        let frame = ListFrame::Carts {
            index: self.question.subject.index,
            key: self.question.subject.key_bytes(),
            count: chunks.iter().map(|chunk| chunk.items).sum(),
        };
        self.framed(&frame, chunks)
    }

    fn list_of_counts(&self, leaves: &[Leaf<Arc<Group>>]) -> Vec<Chunk> {
        let chunks = self.chunks(leaves, |group, chunk| {
            let totals = self.totals(group);
            chunk.cutoffs.narrow(totals.cutoffs);
            if totals.count > 0 {
                chunk.add_item(|out| self.write_count(group.key(), &totals, out));
            }
        });
        self.framed(&ListFrame::Groups, chunks)
    }

    fn framed(&self, frame: &ListFrame, mut chunks: Vec<Chunk>) -> Vec<Chunk> {
        let mut start = Vec::new();
        frame.write_start(self.names, &mut start);
        chunks.insert(0, Chunk::plain(start));
        chunks.push(Chunk::plain(ListFrame::END));
        chunks
    }

    /// A chunk for each leaf: the earlier answer's if that is still right, or else a new one.
    fn chunks<T: Item>(&self, leaves: &[Leaf<T>], add: impl Fn(&T, &mut ChunkBuilder)) -> Vec<Chunk> {
        let reusable = self.reusable_chunks();
        let mut chunks = Vec::with_capacity(leaves.len() + 2);
        let mut follows_items = false;
        for leaf in leaves {
            let origin = Origin {
                leaf: leaf.revision(),
                follows_items,
            };
            let chunk = reusable.get(&origin).copied().cloned().unwrap_or_else(|| {
                let expected_bytes = leaf.items().iter().map(|item| item.rendered_bytes() + 1).sum();
                let mut chunk = ChunkBuilder::new(origin, expected_bytes);
                for item in leaf.items() {
                    add(item, &mut chunk);
                }
                chunk.finish()
            });
            follows_items |= chunk.items > 0;
            chunks.push(chunk);
        }
        chunks
    }

    fn reusable_chunks(&self) -> HashMap<Origin, &Chunk> {
        let earlier = self.earlier.map_or(&[][..], |answer| &answer.chunks);
        let still_right = earlier.iter().filter(|chunk| chunk.cutoffs.contains(self.cutoff));
        still_right.filter_map(|chunk| Some((chunk.origin?, chunk))).collect()
    }
}
