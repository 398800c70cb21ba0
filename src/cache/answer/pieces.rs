//! A large answer on its way to one client.
//!
//! It keeps no text alive. Each chunk comes from the kept answers while they have it, and is otherwise
//! rendered again from the view, whose carts the cache mostly still shares.

use std::sync::{Arc, Weak};

use bytes::Bytes;

use super::chunk::{Chunk, Origin, Text};
use super::render::Renderer;
use crate::cache::compress::Gzip;
use crate::cache::held::Shared;

/// Where to get one chunk that is not empty.
pub(super) enum Source {
    /// What stands around the items.
    Frame(Arc<Text>),
    Leaf {
        text: Weak<Text>,
        length: usize,
        number: usize,
        origin: Origin,
    },
}

impl Source {
    pub fn of_each(chunks: &[Chunk]) -> Vec<Self> {
        let source = |chunk: &Chunk| match &chunk.origin {
            None => chunk.text.clone().map(Self::Frame),
            Some(origin) => (chunk.length > 0).then(|| Self::Leaf {
                text: chunk.text.as_ref().map(Arc::downgrade).unwrap_or_default(),
                length: chunk.length,
                number: chunk.leaf,
                origin: origin.clone(),
            }),
        };
        let mut sources = Vec::with_capacity(chunks.len());
        sources.extend(chunks.iter().filter_map(source));
        sources
    }

    fn kept_text(&self) -> Option<Arc<Text>> {
        match self {
            Self::Frame(text) => Some(text.clone()),
            Self::Leaf { text, .. } => text.upgrade(),
        }
    }

    fn text(&self, renderer: &Renderer) -> Arc<Text> {
        let again = || match self {
            Self::Frame(_) => None,
            Self::Leaf { number, origin, .. } => renderer.chunk(*number, origin.clone()).text,
        };
        self.kept_text().or_else(again).expect("a new chunk has its text")
    }
}

/// Gives the body piece by piece, plain or as gzip.
pub struct Pieces {
    pub(super) sources: Shared<Vec<Source>>,
    pub(super) renderer: Arc<Renderer>,
    pub(super) gzip: Option<Gzip>,
    pub(super) sent: usize,
}

impl Pieces {
    /// The length of the next one's text.
    pub fn next_length(&self) -> Option<usize> {
        Some(match self.sources.get(self.sent)? {
            Source::Frame(text) => text.plain.len(),
            Source::Leaf { length, .. } => *length,
        })
    }

    /// Whether the next one needs neither rendering nor compressing.
    pub fn is_next_ready(&self) -> bool {
        let text = self.sources.get(self.sent).and_then(Source::kept_text);
        text.is_some_and(|text| self.gzip.is_none() || text.is_deflated())
    }
}

impl Iterator for Pieces {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let text = self.sources.get(self.sent)?.text(&self.renderer);
        self.sent += 1;
        Some(match &mut self.gzip {
            None => text.plain.clone(),
            Some(gzip) => gzip.add(text.deflated(), self.sent == self.sources.len()),
        })
    }
}
