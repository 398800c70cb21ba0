//! One piece of an answer.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use flate2::Crc;
use xxhash_rust::xxh3::xxh3_128;

use crate::cache::cutoffs::Cutoffs;
use crate::cache::sorted::Revision;

/// A chunk's text as deflate blocks that can stand anywhere in a gzip stream.
pub(super) struct Deflated {
    pub blocks: Bytes,
    pub crc: Crc,
}

/// The leaf that a chunk was rendered from, and how.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub leaf: Revision,
    /// Items come before it, so its text starts with a comma.
    pub follows_items: bool,
}

#[derive(Clone)]
pub(super) struct Chunk {
    pub text: Bytes,
    /// How many carts or groups it lists.
    pub items: usize,
    /// The sum of its items' hashes. Added up over an answer, it does not depend on where the chunks are cut.
    pub digest: u128,
    /// `None` if it does not come from a leaf.
    pub origin: Option<Origin>,
    /// The cutoffs that give this same text.
    pub cutoffs: Cutoffs,
    /// Made when a client first wants it, for every answer that has this chunk.
    pub deflated: Arc<OnceLock<Deflated>>,
}

impl Chunk {
    /// Text that is no part of a list of items.
    pub fn plain(text: impl Into<Bytes>) -> Self {
        let text = text.into();
        Self {
            digest: xxh3_128(&text),
            text,
            items: 0,
            origin: None,
            cutoffs: Cutoffs::ANY,
            deflated: Arc::default(),
        }
    }
}

/// Makes a chunk of one leaf's items.
pub(super) struct ChunkBuilder {
    origin: Origin,
    text: Vec<u8>,
    items: usize,
    digest: u128,
    pub cutoffs: Cutoffs,
}

impl ChunkBuilder {
    pub fn new(origin: Origin, expected_bytes: usize) -> Self {
        Self {
            origin,
            text: Vec::with_capacity(expected_bytes),
            items: 0,
            digest: 0,
            cutoffs: Cutoffs::ANY,
        }
    }

    pub fn add_item(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if self.origin.follows_items || self.items > 0 {
            self.text.push(b',');
        }
        let start = self.text.len();
        write(&mut self.text);
        self.digest = self.digest.wrapping_add(xxh3_128(&self.text[start..]));
        self.items += 1;
    }

    pub fn finish(self) -> Chunk {
        Chunk {
            text: self.text.into_boxed_slice().into(),
            items: self.items,
            digest: self.digest,
            origin: Some(self.origin),
            cutoffs: self.cutoffs,
            deflated: Arc::default(),
        }
    }
}
