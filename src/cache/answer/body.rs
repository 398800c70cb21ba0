//! The bytes of a response, in parts that other responses share.

use std::sync::Arc;

use bytes::Bytes;

/// A body up to this size is one buffer, which is sent with one system call.
const MAX_JOINED_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub struct Body {
    parts: Arc<[Bytes]>,
    length: usize,
}

impl Body {
    pub(super) fn new(parts: Vec<Bytes>) -> Self {
        let length = parts.iter().map(Bytes::len).sum();
        let parts = match parts.len() > 1 && length <= MAX_JOINED_BYTES {
            true => Arc::from([Bytes::from(parts.concat())]),
            false => Arc::from(parts),
        };
        Self { parts, length }
    }

    pub fn parts(&self) -> &[Bytes] {
        &self.parts
    }

    pub fn length(&self) -> usize {
        self.length
    }

    /// All of it, if it is one buffer.
    pub fn as_one(&self) -> Option<&Bytes> {
        match &*self.parts {
            [only] => Some(only),
            _ => None,
        }
    }
}
