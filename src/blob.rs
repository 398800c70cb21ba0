//! The envelope of every stored blob: one byte that names the format, then the value in postcard,
//! in a zstd frame if its type asks for one.
//!
//! Postcard records no field names. Any change to a released type, or to a type inside one, needs a
//! new [`FORMAT`], and a case in [`Blob::from_earlier`] that reads the old one.

use std::borrow::Cow;
use std::cell::RefCell;
use std::cmp::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::CParameter;

/// The format that this release writes.
pub const FORMAT: u8 = 2;

/// Far more than any blob holds. Damage must not make a pod ask for more memory than there is.
const MAX_BODY_BYTES: u64 = 1 << 30;

// Making either takes about as long as its work on a small blob.
thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(new_compressor().expect("its parameters are valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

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

    /// For an earlier format in which no such value was ever stored.
    pub fn impossible_format(format: u8) -> Self {
        Self::Damaged(format!("it cannot have format {format}"))
    }
}

/// A value that is stored in Postgres.
pub trait Blob: Serialize + DeserializeOwned {
    const COMPRESSED: bool;

    /// Reads the uncompressed body of a blob that an earlier release wrote.
    fn from_earlier(format: u8, body: &[u8]) -> Result<Self, BlobError>;

    fn to_blob(&self) -> Vec<u8> {
        let plain = serialize(self).expect("stored types have known lengths");
        if !Self::COMPRESSED {
            return plain;
        }
        [&[FORMAT], &compress(&plain[1..])[..]].concat()
    }

    fn from_blob(blob: &[u8]) -> Result<Self, BlobError> {
        let Some((&format, body)) = blob.split_first() else {
            return Err(BlobError::damaged("it names no format"));
        };
        let uncompressed = || match Self::COMPRESSED {
            true => decompress(body).map(Cow::Owned),
            false => Ok(Cow::Borrowed(body)),
        };
        match format.cmp(&FORMAT) {
            Ordering::Less => Self::from_earlier(format, &uncompressed()?),
            Ordering::Equal => postcard::from_bytes(&uncompressed()?).map_err(BlobError::damaged),
            Ordering::Greater => Err(BlobError::Newer(format)),
        }
    }
}

/// The format's byte, then the value. Measuring it first costs less than growing the buffer.
fn serialize(value: &impl Serialize) -> postcard::Result<Vec<u8>> {
    let length = postcard::serialize_with_flavor(value, postcard::ser_flavors::Size::default())?;
    let mut bytes = Vec::with_capacity(1 + length);
    bytes.push(FORMAT);
    postcard::to_extend(value, bytes)
}

/// Every frame states its length, so it is decoded in one pass, straight into its buffer.
pub(crate) fn decompress(frame: &[u8]) -> Result<Vec<u8>, BlobError> {
    let Ok(Some(length @ ..=MAX_BODY_BYTES)) = zstd::zstd_safe::get_frame_content_size(frame) else {
        return Err(BlobError::damaged("its frame states no possible length"));
    };
    let body = DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(frame, length as usize));
    body.map_err(BlobError::damaged)
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(bytes));
    frame.expect("compressing in memory cannot fail")
}

/// Higher levels gain about a fiftieth. Ids and numbers are full of short matches that cost more than they save.
fn new_compressor() -> std::io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(1)?;
    compressor.set_parameter(CParameter::MinMatch(6))?;
    Ok(compressor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_frame_does_not_spoil_the_next_on_its_thread() {
        let text = Vec::from_iter((0..5000_u32).flat_map(|number| (number % 97).to_le_bytes()));
        let frame = compress(&text);
        assert!(decompress(&frame[..frame.len() - 1]).is_err());
        assert!(decompress(&compress(&text)).unwrap() == text);
    }
}
