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

/// Higher levels gain about a fiftieth. Ids and numbers are full of short matches that cost more than they save.
fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.set_parameter(zstd::zstd_safe::CParameter::MinMatch(6))?;
    compressor.compress(bytes)
}

pub trait Blob: Serialize + DeserializeOwned {
    const FORMAT: u8;
    const COMPRESSED: bool;

    fn to_blob(&self) -> Vec<u8> {
        let mut blob = postcard::to_extend(self, vec![Self::FORMAT]).expect("stored types have known lengths");
        if Self::COMPRESSED {
            let frame = compress(&blob[1..]).expect("compressing in memory cannot fail");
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
