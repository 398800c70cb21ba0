//! An answer, ready to send.

use std::sync::OnceLock;

use bytes::Bytes;

use super::body::Body;
use super::chunk::Chunk;
use super::encode::{Encoding, encode};
use crate::cache::cutoffs::Cutoffs;
use crate::cache::packed::PackedCart;
use crate::cache::sorted::Revision;
use crate::time::Time;

/// Generous allowances for what an answer and a chunk take beside their bytes.
const ANSWER_OVERHEAD_BYTES: usize = 1024;
const CHUNK_OVERHEAD_BYTES: usize = 256;

pub struct Answer {
    /// From the uncompressed content alone, so it is the same on every pod. Weak, as all encodings share it.
    pub etag: Bytes,
    pub plain: Body,
    gzip: OnceLock<Body>,
    zstd: OnceLock<Body>,
    pub(super) chunks: Vec<Chunk>,
    /// The state that it was rendered from.
    pub(super) revision: Option<Revision>,
    cutoffs: Cutoffs,
}

impl Answer {
    pub(super) fn new(mut chunks: Vec<Chunk>, revision: Option<Revision>) -> Self {
        let mut digest = 0_u128;
        let mut cutoffs = Cutoffs::ANY;
        for chunk in &chunks {
            digest = digest.wrapping_add(chunk.digest);
            cutoffs.narrow(chunk.cutoffs);
        }
        // An empty part would end a stream.
        let texts = chunks.iter().map(|chunk| chunk.text.clone());
        let plain = Body::new(texts.filter(|text| !text.is_empty()).collect());
        if let Some(joined) = plain.as_one() {
            // The chunks point into the one buffer, so that the text is held once.
            let mut rest = joined.clone();
            for chunk in &mut chunks {
                chunk.text = rest.split_to(chunk.text.len());
            }
        }
        Self {
            etag: format!("W/\"{digest:032x}\"").into(),
            plain,
            gzip: OnceLock::new(),
            zstd: OnceLock::new(),
            chunks,
            revision,
            cutoffs,
        }
    }

    /// The answer of `/get/by-id`.
    pub fn of_cart(cart: &PackedCart) -> Self {
        Self::new(vec![Chunk::plain(cart.json())], None)
    }

    pub(super) fn is_right_for(&self, revision: Revision, cutoff: Time) -> bool {
        self.revision == Some(revision) && self.cutoffs.contains(cutoff)
    }

    fn encoding(&self, encoding: Encoding) -> &OnceLock<Body> {
        match encoding {
            Encoding::Gzip => &self.gzip,
            Encoding::Zstd => &self.zstd,
        }
    }

    /// The body in this encoding, if that has been made.
    pub fn encoded(&self, encoding: Encoding) -> Option<Body> {
        self.encoding(encoding).get().cloned()
    }

    /// Compresses the body, unless that has been done. Waits if another thread is doing it.
    pub fn encode(&self, encoding: Encoding) -> Body {
        let body = self.encoding(encoding).get_or_init(|| encode(&self.chunks, encoding));
        body.clone()
    }

    /// The memory that it holds on to.
    pub(super) fn size(&self) -> usize {
        let chunk_size = |chunk: &Chunk| {
            let deflated = chunk.deflated.get().map_or(0, |deflated| deflated.blocks.len());
            CHUNK_OVERHEAD_BYTES + chunk.text.len() + deflated
        };
        // A body in several parts has only the chunks' own bytes.
        let own_bytes = |body: &OnceLock<Body>| body.get().and_then(Body::as_one).map_or(0, Bytes::len);
        let chunks: usize = self.chunks.iter().map(chunk_size).sum();
        ANSWER_OVERHEAD_BYTES + chunks + own_bytes(&self.gzip) + own_bytes(&self.zstd)
    }
}
