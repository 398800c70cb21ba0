//! Compression that keeps nothing for a client but a checksum.
//!
//! An answer is one gzip member or one zstd frame, because several common clients read no further than
//! the first. Deflate blocks can be compressed apart and joined, so with gzip a change costs a chunk.
//! Zstd's cannot, so with zstd it costs the whole answer, and a stream needs a frame for each piece.

use std::cell::RefCell;
use std::io::Write;

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};

/// RFC 1952: the magic number, deflate, no flags, no time, no hint, an unknown system.
const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// RFC 1951: a block with fixed codes that is empty, and is the last.
const LAST_DEFLATE_BLOCK: &[u8] = &[3, 0];
const END_OF_SYNC_FLUSH: &[u8] = &[0, 0, 0xff, 0xff];
/// A shorter text, such as the start or the end of a list, would hardly shrink, and a reset of the compressor is slow.
const MIN_COMPRESSED_BYTES: usize = 128;
const ZSTD_LEVEL: i32 = 1;

const CANNOT_FAIL: &str = "compressing in memory cannot fail";

thread_local! {
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new(Compression::fast(), false));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Gzip,
    Zstd,
}

/// Text as deflate blocks that can stand anywhere in a gzip stream.
pub(super) struct Deflated {
    pub blocks: Bytes,
    crc: Crc,
}

impl Deflated {
    pub fn new(text: &[u8]) -> Self {
        let blocks = match text.len() < MIN_COMPRESSED_BYTES {
            true => stored_block(text),
            false => compressed_blocks(text),
        };
        let mut crc = Crc::new();
        crc.update(text);
        Self { blocks, crc }
    }
}

/// RFC 1951: a byte that says "stored, and not the last", the length, its complement, and the text as it is.
fn stored_block(text: &[u8]) -> Bytes {
    let length = text.len() as u16;
    [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), text]
        .concat()
        .into()
}

/// A reset forgets earlier text, and a sync flush ends the blocks on a whole byte without ending the stream.
fn compressed_blocks(text: &[u8]) -> Bytes {
    // More room than any text needs: a flush that runs out of room may stop short without saying so.
    let mut blocks = Vec::with_capacity(2 * text.len() + 1024);
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.reset();
        let outcome = compressor.compress_vec(text, &mut blocks, FlushCompress::Sync);
        outcome.expect(CANNOT_FAIL);
        assert!(compressor.total_in() == text.len() as u64 && blocks.ends_with(END_OF_SYNC_FLUSH));
    });
    Bytes::copy_from_slice(&blocks)
}

/// Joins deflated texts into one gzip member.
#[derive(Default)]
pub(super) struct Gzip {
    crc: Crc,
    has_begun: bool,
}

impl Gzip {
    /// Returns the member's next bytes.
    pub fn add(&mut self, deflated: &Deflated, is_last: bool) -> Bytes {
        self.crc.combine(&deflated.crc);
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        if !is_first && !is_last {
            return deflated.blocks.clone();
        }
        let mut bytes = Vec::new();
        if is_first {
            bytes.extend_from_slice(GZIP_HEADER);
        }
        bytes.extend_from_slice(&deflated.blocks);
        if is_last {
            bytes.extend_from_slice(LAST_DEFLATE_BLOCK);
            bytes.extend(self.crc.sum().to_le_bytes());
            bytes.extend(self.crc.amount().to_le_bytes());
        }
        bytes.into()
    }
}

/// One frame. `length` is that of all the texts.
pub(super) fn zstd(texts: impl Iterator<Item = Bytes>, length: usize) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL).expect(CANNOT_FAIL);
    encoder.set_pledged_src_size(Some(length as u64)).expect(CANNOT_FAIL);
    for text in texts {
        encoder.write_all(&text).expect(CANNOT_FAIL);
    }
    let mut frame = encoder.finish().expect(CANNOT_FAIL);
    frame.shrink_to_fit();
    frame
}

/// Encodes a stream so that each piece can be decoded as soon as it arrives.
pub struct StreamEncoder {
    encoding: Option<Encoding>,
    gzip: Gzip,
}

impl StreamEncoder {
    pub fn new(encoding: Option<Encoding>) -> Self {
        let gzip = Gzip::default();
        Self { encoding, gzip }
    }

    pub fn encode(&mut self, text: Vec<u8>, is_last: bool) -> Bytes {
        match self.encoding {
            None => text.into(),
            Some(Encoding::Gzip) => self.gzip.add(&Deflated::new(&text), is_last),
            Some(Encoding::Zstd) => zstd::bulk::compress(&text, ZSTD_LEVEL).expect(CANNOT_FAIL).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// A compressor flushes differently when its buffers fill just at the end.
    #[test]
    fn texts_of_any_size_that_hardly_compress_join_into_one_gzip_stream() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let noise: Vec<u8> = (0..250_000).map(|_| rng.alphanumeric() as u8).collect();
        for length in (0..=MIN_COMPRESSED_BYTES).chain((1..noise.len()).step_by(1500)) {
            let mut encoder = StreamEncoder::new(Some(Encoding::Gzip));
            let first = encoder.encode(noise[..length].to_vec(), false);
            let gzip = [first, encoder.encode(b"end".to_vec(), true)].concat();
            let mut text = Vec::new();
            let read = flate2::read::GzDecoder::new(&gzip[..]).read_to_end(&mut text);
            assert!(read.is_ok() && text == [&noise[..length], b"end"].concat(), "{length}");
        }
    }
}
