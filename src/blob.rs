//! The envelope of every stored blob: one byte that names the format, then the value in postcard,
//! in a zstd frame if its type asks for one.
//!
//! Postcard records no field names. Any change to a released type, or to a type inside one, needs a
//! new [`FORMAT`], and a case in [`Blob::from_earlier`] that reads the old one.

use std::borrow::Cow;
use std::cmp::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The format that this release writes.
pub const FORMAT: u8 = 2;

/// Why a blob cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum BlobError {
    #[error("a stored value has format {0}, which only a later release reads")]
    Newer(u8),
    #[error("a stored value is damaged ({0})")]
    Damaged(String),
}

impl BlobError {
    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// A value that is stored in Postgres.
pub trait Blob: Serialize + DeserializeOwned {
    const COMPRESSED: bool;

    /// Reads the uncompressed body of a blob that an earlier release wrote.
    fn from_earlier(format: u8, body: &[u8]) -> Result<Self, BlobError>;

    fn to_blob(&self) -> Vec<u8> {
        let mut blob = postcard::to_extend(self, vec![FORMAT]).expect("stored types have known lengths");
        if Self::COMPRESSED {
            let frame = compress(&blob[1..]).expect("compressing in memory cannot fail");
            blob.splice(1.., frame);
        }
        blob
    }

    fn from_blob(blob: &[u8]) -> Result<Self, BlobError> {
        let Some((&format, body)) = blob.split_first() else {
            return Err(BlobError::damaged("it names no format"));
        };
        let uncompressed = || match Self::COMPRESSED {
            true => zstd::decode_all(body).map(Cow::Owned).map_err(BlobError::damaged),
            false => Ok(Cow::Borrowed(body)),
        };
        match format.cmp(&FORMAT) {
            Ordering::Less => Self::from_earlier(format, &uncompressed()?),
            Ordering::Equal => postcard::from_bytes(&uncompressed()?).map_err(BlobError::damaged),
            Ordering::Greater => Err(BlobError::Newer(format)),
        }
    }
}

/// Higher levels gain about a fiftieth. Ids and numbers are full of short matches that cost more than they save.
fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(1)?;
    compressor.set_parameter(zstd::zstd_safe::CParameter::MinMatch(6))?;
    compressor.compress(bytes)
}
