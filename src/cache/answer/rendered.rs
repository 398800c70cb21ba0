//! An answer, ready to send.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::chunk::{Chunk, Text};
use super::pieces::{Pieces, Source};
use super::render::Renderer;
use crate::cache::compress::{self, Encoding, Gzip};
use crate::cache::cutoffs::Cutoffs;
use crate::cache::held::Shared;
use crate::cache::packed::PackedCart;
use crate::cache::sorted::Revision;
use crate::time::Time;

/// A list up to this size is one buffer, which is sent with one system call. A larger one goes in pieces.
pub const LARGE_BYTES: usize = 256 << 10;

/// Generous allowances for what an answer and a chunk take beside their bytes.
const ANSWER_OVERHEAD_BYTES: usize = 1024;
const CHUNK_OVERHEAD_BYTES: usize = 320;

pub struct Answer {
    /// From the uncompressed content alone, so it is the same on every pod. Weak, as all encodings share it.
    pub etag: Bytes,
    /// Before compression.
    pub length: usize,
    body: Body,
    pub(super) chunks: Vec<Chunk>,
    /// The state that it was rendered from.
    pub(super) revision: Option<Revision>,
    cutoffs: Cutoffs,
}

enum Body {
    Whole {
        plain: Bytes,
        gzip: OnceLock<Bytes>,
        zstd: OnceLock<Bytes>,
    },
    Large {
        sources: Shared<Vec<Source>>,
        /// Set once the chunks that are kept have been deflated.
        gzip: OnceLock<()>,
        zstd: OnceLock<Shared<Vec<u8>>>,
    },
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Self::Large { sources, zstd, .. } = self {
            sources.retire();
            zstd.get().inspect(|frame| frame.retire());
        }
    }
}

impl AsRef<[u8]> for Shared<Vec<u8>> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

fn texts(chunks: &[Chunk]) -> impl Iterator<Item = &Text> {
    let kept = chunks.iter().filter_map(|chunk| chunk.text.as_deref());
    kept.filter(|text| !text.plain.is_empty())
}

/// Makes one buffer of all the texts, and has the chunks point into that, so that the text is held once.
fn join(chunks: &mut [Chunk]) -> Bytes {
    if let [Chunk { text: Some(only), .. }] = chunks {
        return only.plain.clone();
    }
    let parts: Vec<&[u8]> = texts(chunks).map(|text| &text.plain[..]).collect();
    let joined = Bytes::from(parts.concat());
    let mut rest = joined.clone();
    for text in chunks.iter_mut().filter_map(|chunk| chunk.text.as_mut()) {
        *text = text.moved_to(rest.split_to(text.plain.len()));
    }
    joined
}

fn gzip_whole(chunks: &[Chunk]) -> Bytes {
    let count = texts(chunks).count();
    let mut gzip = Gzip::default();
    let add = |(nth, text): (usize, &Text)| gzip.add(text.deflated(), nth == count);
    let parts: Vec<Bytes> = (1..).zip(texts(chunks)).map(add).collect();
    parts.concat().into()
}

impl Answer {
    pub(super) fn new(mut chunks: Vec<Chunk>, revision: Option<Revision>) -> Self {
        let mut digest = 0_u128;
        let mut length = 0;
        let mut cutoffs = Cutoffs::ANY;
        for chunk in &chunks {
            digest = digest.wrapping_add(chunk.digest);
            length += chunk.length;
            cutoffs.narrow(chunk.cutoffs);
        }
        let body = if length > LARGE_BYTES && chunks.len() > 1 {
            Body::Large {
                sources: Shared::new(Source::of_each(&chunks)),
                gzip: OnceLock::new(),
                zstd: OnceLock::new(),
            }
        } else {
            Body::Whole {
                plain: join(&mut chunks),
                gzip: OnceLock::new(),
                zstd: OnceLock::new(),
            }
        };
        Self {
            etag: format!("W/\"{digest:032x}\"").into(),
            length,
            body,
            chunks,
            revision,
            cutoffs,
        }
    }

    /// The answer of `/get/by-id`. It is one buffer, however large.
    pub fn of_cart(cart: &PackedCart) -> Self {
        Self::new(vec![Chunk::plain(cart.json())], None)
    }

    pub(super) fn is_right_for(&self, revision: Revision, cutoff: Time) -> bool {
        self.revision == Some(revision) && self.cutoffs.contains(cutoff)
    }

    pub fn is_encoded(&self, encoding: Encoding) -> bool {
        match (&self.body, encoding) {
            (Body::Whole { gzip, .. }, Encoding::Gzip) => gzip.get().is_some(),
            (Body::Whole { zstd, .. }, Encoding::Zstd) => zstd.get().is_some(),
            (Body::Large { gzip, .. }, Encoding::Gzip) => gzip.get().is_some(),
            (Body::Large { zstd, .. }, Encoding::Zstd) => zstd.get().is_some(),
        }
    }

    /// Compresses what can be kept, unless that has been done. Waits if another thread is doing it.
    pub(super) fn encode(&self, encoding: Encoding, renderer: &Arc<Renderer>) {
        match (&self.body, encoding) {
            (Body::Whole { .. }, _) => _ = self.in_one(Some(encoding)),
            (Body::Large { gzip, .. }, Encoding::Gzip) => {
                gzip.get_or_init(|| texts(&self.chunks).for_each(|text| _ = text.deflated()));
            }
            (Body::Large { zstd, .. }, Encoding::Zstd) => {
                let plain = self.pieces(None, renderer.clone());
                zstd.get_or_init(|| Shared::new(compress::zstd(plain, self.length)));
            }
        }
    }

    /// The body, if it is one buffer. A large list is only once it has been encoded with zstd.
    pub fn in_one(&self, encoding: Option<Encoding>) -> Option<Bytes> {
        match (&self.body, encoding) {
            (Body::Whole { plain, .. }, None) => Some(plain.clone()),
            (Body::Whole { gzip, .. }, Some(Encoding::Gzip)) => {
                Some(gzip.get_or_init(|| gzip_whole(&self.chunks)).clone())
            }
            (Body::Whole { plain, zstd, .. }, Some(Encoding::Zstd)) => {
                let frame = || compress::zstd([plain.clone()].into_iter(), self.length).into();
                Some(zstd.get_or_init(frame).clone())
            }
            (Body::Large { zstd, .. }, Some(Encoding::Zstd)) => zstd.get().cloned().map(Bytes::from_owner),
            (Body::Large { .. }, _) => None,
        }
    }

    /// The body that `in_one` does not give. `renderer` must be right for the answer.
    pub fn pieces(&self, encoding: Option<Encoding>, renderer: Arc<Renderer>) -> Pieces {
        let (Body::Large { sources, .. }, None | Some(Encoding::Gzip)) = (&self.body, encoding) else {
            unreachable!("that body is one buffer");
        };
        Pieces {
            sources: sources.clone(),
            renderer,
            gzip: encoding.map(|_| Gzip::default()),
            sent: 0,
        }
    }

    /// The memory that it holds on to.
    pub(super) fn size(&self) -> usize {
        let length = |buffer: &OnceLock<Bytes>| buffer.get().map_or(0, Bytes::len);
        let encoded = match &self.body {
            Body::Whole { gzip, zstd, .. } => length(gzip) + length(zstd),
            Body::Large { zstd, .. } => zstd.get().map_or(0, |frame| frame.len()),
        };
        let texts: usize = texts(&self.chunks).map(Text::size).sum();
        ANSWER_OVERHEAD_BYTES + self.chunks.len() * CHUNK_OVERHEAD_BYTES + texts + encoded
    }
}
