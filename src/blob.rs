//! The envelope of every stored blob: one byte that names the format, then the value in postcard,
//! in a zstd frame if its type asks for one.
//!
//! Postcard records no field names. Any change to a stored type, or to a type inside one, needs a
//! new `FORMAT` and a way to read the old one.

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("a stored value has format {0}, which only a later release reads")]
    Newer(u8),
    #[error("a stored value is damaged ({0})")]
    Damaged(String),
}

fn damaged(error: impl ToString) -> BlobError {
    BlobError::Damaged(error.to_string())
}

pub trait Blob: Serialize + DeserializeOwned {
    const FORMAT: u8;
    const COMPRESSED: bool;

    fn to_blob(&self) -> Vec<u8> {
        let mut blob = postcard::to_extend(self, vec![Self::FORMAT]).expect("stored types have known lengths");
        if Self::COMPRESSED {
            // Blobs are small only while traffic is light, and then there is time to try harder.
            let level = if blob.len() < 32 << 10 { 6 } else { 1 };
            let frame = zstd::bulk::compress(&blob[1..], level).expect("compressing in memory cannot fail");
            blob.splice(1.., frame);
        }
        blob
    }

    fn from_blob(blob: &[u8]) -> Result<Self, BlobError> {
        match blob {
            [format, ..] if *format > Self::FORMAT => Err(BlobError::Newer(*format)),
            [format, body @ ..] if *format == Self::FORMAT => {
                if Self::COMPRESSED {
                    postcard::from_bytes(&zstd::decode_all(body).map_err(damaged)?).map_err(damaged)
                } else {
                    postcard::from_bytes(body).map_err(damaged)
                }
            }
            _ => Err(damaged("it names no format")),
        }
    }
}
