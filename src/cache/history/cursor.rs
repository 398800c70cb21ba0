//! How far a client has got.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::position::Position;
use crate::time::Time;

/// A later release that writes cursors otherwise takes another.
const FORMAT: u64 = 1;

/// The client has at least this state. It may have seen later changes too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub position: Position,
    /// Expiry is no write. The client has been told of all before this time, and the position is no older.
    pub time: Time,
    /// Nor is becoming idle, which goes by this.
    pub as_of: Time,
}

impl Cursor {
    /// Text that is safe in a URL. `fingerprint` stands for the query, and no other can read the text.
    pub fn to_text(&self, fingerprint: u64) -> String {
        let short = Self {
            position: self.position.shortened(),
            ..*self
        };
        let mut bytes = postcard::to_stdvec(&short).expect("it has a known length");
        bytes.extend(checksum(&bytes, fingerprint));
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    pub fn from_text(text: &str, fingerprint: u64) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (body, given) = bytes.split_last_chunk()?;
        (*given == checksum(body, fingerprint)).then(|| postcard::from_bytes(body).ok())?
    }
}

fn checksum(body: &[u8], fingerprint: u64) -> [u8; 8] {
    xxh3_64_with_seed(body, fingerprint ^ FORMAT).to_le_bytes()
}
