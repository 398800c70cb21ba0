//! One piece of an answer.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use crate::cache::compress::Deflated;
use crate::cache::sorted::Stretch;
use crate::query::Spans;

/// A chunk's bytes.
pub(super) struct Text {
    pub plain: Bytes,
    /// Made when a client first wants it, for every answer that has this chunk.
    deflated: Arc<OnceLock<Deflated>>,
}

impl Text {
    fn new(plain: Bytes) -> Arc<Self> {
        let deflated = Arc::default();
        Arc::new(Self { plain, deflated })
    }

    /// The same, with its bytes in another buffer.
    pub fn moved_to(&self, plain: Bytes) -> Arc<Self> {
        let deflated = self.deflated.clone();
        Arc::new(Self { plain, deflated })
    }

    pub fn is_deflated(&self) -> bool {
        self.deflated.get().is_some()
    }

    pub fn deflated(&self) -> &Deflated {
        self.deflated.get_or_init(|| Deflated::new(&self.plain))
    }

    pub fn size(&self) -> usize {
        self.plain.len() + self.deflated.get().map_or(0, |deflated| deflated.blocks.len())
    }
}

/// The items that a chunk was rendered from, and how.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    /// Which of the subject's keys they belong to.
    pub section: usize,
    pub stretch: Stretch,
    /// Items come before it, so its text starts with a comma.
    pub follows_items: bool,
}

#[derive(Clone)]
pub(super) struct Chunk {
    /// `None` if its answer had no room to keep it.
    pub text: Option<Arc<Text>>,
    pub length: usize,
    /// How many carts or groups it lists.
    pub items: usize,
    /// The sum of its items' hashes. Added up over an answer, it does not depend on where the chunks are cut.
    pub digest: u128,
    /// `None` if it does not come from a leaf.
    pub origin: Option<Origin>,
    /// The number of that leaf, in its answer's scope.
    pub leaf: usize,
    /// The spans that give this same text.
    pub spans: Spans,
}

impl Chunk {
    /// Text that is no part of a list of items.
    pub fn plain(text: impl Into<Bytes>) -> Self {
        let text: Bytes = text.into();
        Self {
            digest: xxh3_128(&text),
            length: text.len(),
            text: Some(Text::new(text)),
            items: 0,
            origin: None,
            leaf: 0,
            spans: Spans::ANY,
        }
    }
}

/// Makes a chunk of one leaf's items.
pub(super) struct ChunkBuilder {
    origin: Origin,
    text: Vec<u8>,
    items: usize,
    digest: u128,
    pub spans: Spans,
}

impl ChunkBuilder {
    pub fn new(origin: Origin, expected_bytes: usize) -> Self {
        Self {
            origin,
            text: Vec::with_capacity(expected_bytes),
            items: 0,
            digest: 0,
            spans: Spans::ANY,
        }
    }

    pub fn add_item(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.origin.follows_items || self.items > 0 {
            self.text.push(b',');
        }
        let start = self.text.len();
        write(&mut self.text);
        // Or two carts could swap their groups, and leave the sum as it was.
        let seed = self.origin.section as u64;
        self.digest = self.digest.wrapping_add(xxh3_128_with_seed(&self.text[start..], seed));
        self.items += 1;
    }

    pub fn finish(self) -> Chunk {
        Chunk {
            length: self.text.len(),
            text: Some(Text::new(self.text.into_boxed_slice().into())),
            items: self.items,
            digest: self.digest,
            origin: Some(self.origin),
            leaf: 0,
            spans: self.spans,
        }
    }
}
