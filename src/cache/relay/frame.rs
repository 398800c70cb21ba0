//! What passes between a cache and those that follow it.
//!
//! A stream is a row of *frames*. Each is its length in four bytes, a byte that says whether it is compressed, and
//! a [`Frame`] in postcard. It is never stored, but pods and followers of different releases meet in a rollout.

use bytes::{Buf, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use crate::blob::{BlobError, compress, decompress};
use crate::cache::history::{Cursor, Horizon, Position};
use crate::cache::update::{Arrival, Update};
use crate::event::Keep;
use crate::query::Subject;
use crate::time::Time;

/// Any change to a type in a request or a frame needs another.
pub const PROTOCOL: u32 = 1;
/// Compressing less than this costs more time than it saves bytes.
const MIN_COMPRESSED_BYTES: usize = 1024;
const LENGTH_BYTES: usize = size_of::<u32>();
/// Far more than any frame has.
const MAX_FRAME_BYTES: usize = 1 << 30;

/// What a follower asks for.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Request {
    /// `None` is all carts, with the journal and checksums.
    pub subject: Option<Subject>,
    /// What it has at least, and at most.
    pub known: Option<(Cursor, Position)>,
}

impl Request {
    pub(in crate::cache) fn cursor(&self) -> Option<&Cursor> {
        self.known.as_ref().map(|(cursor, _)| cursor)
    }

    /// Whether a cache at this position would take the follower back.
    pub fn is_ahead_of(&self, position: &Position) -> bool {
        let is_ahead = |(_, most): &(Cursor, Position)| most.epoch == position.epoch && !position.covers(most);
        self.known.as_ref().is_some_and(is_ahead)
    }
}

/// An [`Arrival`], on its way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Times {
    pub read: Time,
    pub as_of: Option<Time>,
    /// When it was sent, Postgres's clock was no later than this.
    pub now: Time,
}

impl From<&Arrival> for Times {
    fn from(arrival: &Arrival) -> Self {
        Self {
            read: arrival.read.as_of,
            as_of: arrival.freshness.as_ref().map(|freshness| freshness.as_of),
            now: arrival.latest_now(),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Frame {
    /// The updates up to the next arrival are all that there is, and replace what the follower has.
    Load {
        kept: Keep,
        horizon: Horizon,
        times: Times,
    },
    /// They go on from its cursor.
    Resume,
    Update(Update, Option<Times>),
    /// The upstream is alive, and has nothing to say.
    Beat,
}

impl Frame {
    pub fn to_bytes(&self) -> Bytes {
        let plain = postcard::to_stdvec(self).expect("its parts have known lengths");
        let is_compressed = plain.len() >= MIN_COMPRESSED_BYTES;
        let body = if is_compressed { compress(&plain) } else { plain };
        let length = (1 + body.len() as u32).to_le_bytes();
        [&length[..], &[is_compressed.into()], &body].concat().into()
    }

    /// Takes the first frame off what has been received, if all of it is there.
    pub fn take(received: &mut BytesMut) -> Result<Option<Self>, BlobError> {
        let Some(length) = received
            .first_chunk()
            .map(|length| u32::from_le_bytes(*length) as usize)
        else {
            return Ok(None);
        };
        if !(1..=MAX_FRAME_BYTES).contains(&length) {
            return Err(BlobError::damaged("no frame has that length"));
        }
        let Some([is_compressed, body @ ..]) = received.get(LENGTH_BYTES..LENGTH_BYTES + length) else {
            return Ok(None);
        };
        let frame = match is_compressed {
            0 => postcard::from_bytes(body),
            _ => postcard::from_bytes(&decompress(body)?),
        };
        received.advance(LENGTH_BYTES + length);
        frame.map(Some).map_err(BlobError::damaged)
    }
}
