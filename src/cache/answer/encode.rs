//! Compressed answers.
//!
//! Each is one gzip member or one zstd frame, because several common clients read no further than
//! the first. Deflate blocks can be compressed apart and joined, so with gzip a change costs a chunk.
//! Zstd's cannot, so with zstd it costs the whole answer.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

use super::body::Body;
use super::chunk::{Chunk, Deflated};

/// RFC 1952: the magic number, deflate, no flags, no time, no hint, an unknown system.
const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// RFC 1951: a block with fixed codes that is empty, and is the last.
const LAST_DEFLATE_BLOCK: &[u8] = &[3, 0];
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Gzip,
    Zstd,
}

pub(super) fn encode(chunks: &[Chunk], encoding: Encoding) -> Body {
    let parts = match encoding {
        Encoding::Gzip => gzip(chunks),
        Encoding::Zstd => zstd(chunks),
    };
    Body::new(parts.expect("compressing in memory cannot fail"))
}

fn gzip(chunks: &[Chunk]) -> io::Result<Vec<Bytes>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    let mut parts = vec![Bytes::from_static(GZIP_HEADER)];
    let mut crc = Crc::new();
    for chunk in chunks.iter().filter(|chunk| !chunk.text.is_empty()) {
        let deflated = match chunk.deflated.get() {
            Some(known) => known,
            None => {
                let new = deflate(&mut encoder, &chunk.text)?;
                chunk.deflated.get_or_init(|| new)
            }
        };
        parts.push(deflated.blocks.clone());
        crc.combine(&deflated.crc);
    }
    let trailer = [
        LAST_DEFLATE_BLOCK,
        &crc.sum().to_le_bytes(),
        &crc.amount().to_le_bytes(),
    ];
    parts.push(trailer.concat().into());
    Ok(parts)
}

/// A flush ends the blocks on a whole byte without ending the stream, and a reset forgets the text.
fn deflate(encoder: &mut DeflateEncoder<Vec<u8>>, text: &[u8]) -> io::Result<Deflated> {
    encoder.write_all(text)?;
    encoder.flush()?;
    let blocks = Bytes::copy_from_slice(encoder.get_ref());
    encoder.reset(Vec::new())?;
    let mut crc = Crc::new();
    crc.update(text);
    Ok(Deflated { blocks, crc })
}

fn zstd(chunks: &[Chunk]) -> io::Result<Vec<Bytes>> {
    let length: usize = chunks.iter().map(|chunk| chunk.text.len()).sum();
    let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
    encoder.set_pledged_src_size(Some(length as u64))?;
    for chunk in chunks {
        encoder.write_all(&chunk.text)?;
    }
    Ok(vec![encoder.finish()?.into_boxed_slice().into()])
}
