//! An answer, ready to send.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::chunk::{Chunk, Text};
use super::pieces::{Pieces, Source};
use super::render::Renderer;
use crate::cache::compress::{self, Encoding, Gzip};
use crate::cache::held::Shared;
use crate::cache::packed::PackedCart;
use crate::cache::scope::Version;
use crate::query::{Fields, Span, Spans};

/// A list up to this size is one buffer, which is sent with one system call. A larger one goes in pieces.
pub(super) const MAX_JOINED_BYTES: usize = 256 << 10;
/// A longer body is compressed on a thread of its own, and is refused if memory is short.
pub const LARGE_BYTES: usize = 128 << 10;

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
    pub(super) version: Option<Version>,
    spans: Spans,
}

enum Body {
    Whole {
        plain: Bytes,
        /// What `plain` points into, if that was joined.
        joined: Option<Shared<Vec<u8>>>,
        gzip: OnceLock<Bytes>,
        zstd: OnceLock<Bytes>,
    },
    InPieces {
        sources: Shared<Vec<Source>>,
        /// Set once the chunks that are kept have been deflated.
        gzip: OnceLock<()>,
        zstd: OnceLock<Shared<Vec<u8>>>,
    },
}

impl Drop for Body {
    fn drop(&mut self) {
        match self {
            Self::Whole { joined, .. } => joined.iter().for_each(Shared::retire),
            Self::InPieces { sources, zstd, .. } => {
                sources.retire();
                zstd.get().into_iter().for_each(Shared::retire);
            }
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
fn join(chunks: &mut [Chunk]) -> (Bytes, Option<Shared<Vec<u8>>>) {
    if let [Chunk { text: Some(only), .. }] = chunks {
        return (only.plain.clone(), None);
    }
    let parts: Vec<&[u8]> = texts(chunks).map(|text| &text.plain[..]).collect();
    let joined = Shared::new(parts.concat());
    let plain = Bytes::from_owner(joined.clone());
    let mut rest = plain.clone();
    for text in chunks.iter_mut().filter_map(|chunk| chunk.text.as_mut()) {
        *text = text.moved_to(rest.split_to(text.plain.len()));
    }
    (plain, Some(joined))
}

fn gzip_whole(chunks: &[Chunk]) -> Bytes {
    let count = texts(chunks).count();
    let mut gzip = Gzip::default();
    let add = |(nth, text): (usize, &Text)| gzip.add(text.deflated(), nth == count);
    let parts: Vec<Bytes> = (1..).zip(texts(chunks)).map(add).collect();
    parts.concat().into()
}

impl Answer {
    pub(super) fn new(mut chunks: Vec<Chunk>, version: Option<Version>) -> Self {
        let mut digest = 0_u128;
        let mut length = 0;
        let mut spans = Spans::ANY;
        for chunk in &chunks {
            digest = digest.wrapping_add(chunk.digest);
            length += chunk.length;
            spans.narrow(chunk.spans);
        }
        let body = if length > MAX_JOINED_BYTES && chunks.len() > 1 {
            Body::InPieces {
                sources: Shared::new(Source::of_each(&chunks)),
                gzip: OnceLock::new(),
                zstd: OnceLock::new(),
            }
        } else {
            let (plain, joined) = join(&mut chunks);
            Body::Whole {
                plain,
                joined,
                gzip: OnceLock::new(),
                zstd: OnceLock::new(),
            }
        };
        Self {
            etag: format!("W/\"{digest:032x}\"").into(),
            length,
            body,
            chunks,
            version,
            spans,
        }
    }

    /// The answer of `/get/by-id`. It is one buffer, however large.
    pub fn of_cart(cart: &PackedCart, fields: Option<&Fields>) -> Self {
        let json = match fields {
            Some(fields) => fields.keep.project(cart.text(&mut Vec::new())).into_bytes(),
            None => cart.json(),
        };
        Self::new(vec![Chunk::plain(json)], None)
    }

    pub(super) fn is_right_for(&self, version: Version, span: Span) -> bool {
        self.version == Some(version) && self.spans.contains(span)
    }

    /// Whether its chunks point into one buffer, which any one of them would keep alive.
    pub(super) fn is_joined(&self) -> bool {
        matches!(self.body, Body::Whole { .. })
    }

    pub fn is_encoded(&self, encoding: Encoding) -> bool {
        match (&self.body, encoding) {
            (Body::Whole { gzip, .. }, Encoding::Gzip) => gzip.get().is_some(),
            (Body::Whole { zstd, .. }, Encoding::Zstd) => zstd.get().is_some(),
            (Body::InPieces { gzip, .. }, Encoding::Gzip) => gzip.get().is_some(),
            (Body::InPieces { zstd, .. }, Encoding::Zstd) => zstd.get().is_some(),
        }
    }

    /// Compresses what can be kept, unless that has been done. Waits if another thread is doing it.
    pub(super) fn encode(&self, encoding: Encoding, renderer: &Arc<Renderer>) {
        match (&self.body, encoding) {
            (Body::Whole { .. }, _) => _ = self.in_one(Some(encoding)),
            (Body::InPieces { gzip, .. }, Encoding::Gzip) => {
                gzip.get_or_init(|| texts(&self.chunks).for_each(|text| _ = text.deflated()));
            }
            (Body::InPieces { zstd, .. }, Encoding::Zstd) => {
                let plain = self.pieces(None, renderer.clone());
                zstd.get_or_init(|| Shared::new(compress::zstd(plain, self.length)));
            }
        }
    }

    /// The body, if it is one buffer. A long list is only once it has been encoded with zstd.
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
            (Body::InPieces { zstd, .. }, Some(Encoding::Zstd)) => zstd.get().cloned().map(Bytes::from_owner),
            (Body::InPieces { .. }, _) => None,
        }
    }

    /// The body that `in_one` does not give. `renderer` must be right for the answer.
    pub fn pieces(&self, encoding: Option<Encoding>, renderer: Arc<Renderer>) -> Pieces {
        let (Body::InPieces { sources, .. }, None | Some(Encoding::Gzip)) = (&self.body, encoding) else {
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
            Body::InPieces { zstd, .. } => zstd.get().map_or(0, |frame| frame.len()),
        };
        let texts: usize = texts(&self.chunks).map(Text::size).sum();
        ANSWER_OVERHEAD_BYTES + self.chunks.len() * CHUNK_OVERHEAD_BYTES + texts + encoded
    }
}
