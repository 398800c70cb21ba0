//! Compressed answers.
//!
//! Each is one gzip member or one zstd frame, because several common clients read no further than
//! the first. Deflate blocks can be compressed apart and joined, so with gzip a change costs a chunk.
//! Zstd's cannot, so with zstd it costs the whole answer.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};

use super::body::Body;
use super::chunk::{Chunk, Deflated};

/// RFC 1952: the magic number, deflate, no flags, no time, no hint, an unknown system.
const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// RFC 1951: a block with fixed codes that is empty, and is the last.
const LAST_DEFLATE_BLOCK: &[u8] = &[3, 0];
const END_OF_SYNC_FLUSH: &[u8] = &[0, 0, 0xff, 0xff];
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
    let mut compressor = Compress::new(Compression::fast(), false);
    let mut parts = vec![Bytes::from_static(GZIP_HEADER)];
    let mut crc = Crc::new();
    for chunk in chunks.iter().filter(|chunk| !chunk.text.is_empty()) {
        let deflated = match chunk.deflated.get() {
            Some(known) => known,
            None => {
                let new = deflate(&mut compressor, &chunk.text)?;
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

/// A sync flush ends the blocks on a whole byte without ending the stream, and a reset forgets the text.
fn deflate(compressor: &mut Compress, text: &[u8]) -> io::Result<Deflated> {
    // More room than any text needs: a flush that runs out of room may stop short without saying so.
    let mut blocks = Vec::with_capacity(2 * text.len() + 1024);
    compressor.compress_vec(text, &mut blocks, FlushCompress::Sync)?;
    assert!(compressor.total_in() == text.len() as u64 && blocks.ends_with(END_OF_SYNC_FLUSH));
    compressor.reset();
    let mut crc = Crc::new();
    crc.update(text);
    Ok(Deflated {
        blocks: Bytes::copy_from_slice(&blocks),
        crc,
    })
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// A compressor flushes differently when its buffers fill just at the end.
    #[test]
    fn chunks_of_any_size_that_hardly_compress_join_into_one_gzip_stream() {
        let rng = &mut fastrand::Rng::with_seed(1);
        let noise: Vec<u8> = (0..250_000).map(|_| rng.alphanumeric() as u8).collect();
        for length in (0..noise.len()).step_by(1500) {
            let chunks = [Chunk::plain(noise[..length].to_vec()), Chunk::plain("end")];
            let gzip = encode(&chunks, Encoding::Gzip).parts().concat();
            let mut text = Vec::new();
            let read = flate2::read::GzDecoder::new(&gzip[..]).read_to_end(&mut text);
            assert!(read.is_ok() && text == [&noise[..length], b"end"].concat(), "{length}");
        }
    }
}
