//! Sends long bodies so that no client, however fast or slow, holds up the others or fills the pod's memory.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::cache::{Cache, Pieces, held_bytes};
use crate::runtime::Offload;

/// Longer text is rendered and compressed on another thread.
pub(super) const LIGHT_BYTES: usize = 128 << 10;
/// For all the pieces of long bodies that have been made, and that their sockets have not yet taken.
const ROOM_BYTES: usize = 32 << 20;
/// A client that reads quickly never fills its socket, and so would never give way by itself.
const BYTES_BETWEEN_YIELDS: usize = 128 << 10;
/// A body of unknown length is copied into its connection's buffer, which never shrinks again.
const SLICE_BYTES: usize = 5 << 10;

/// One for the whole pod.
#[derive(Clone)]
pub struct Sending {
    cache: Cache,
    pub(super) offload: Offload,
    room: Arc<Semaphore>,
}

/// A share of the room.
pub(super) struct Room(OwnedSemaphorePermit);

impl Room {
    /// The same bytes. The room is free again once the last of them has been sent.
    pub fn fill(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Filled { bytes, _room: self.0 })
    }
}

struct Filled {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Filled {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn overloaded() -> Problem {
    Problem::unavailable("clients that read slowly hold all the memory that the pod has for large answers")
}

impl Sending {
    pub fn new(cache: Cache, offload: Offload) -> Self {
        let room = Arc::new(Semaphore::new(ROOM_BYTES));
        Self { cache, offload, room }
    }

    /// The memory that is kept only for responses under way.
    pub(super) fn bytes(&self) -> usize {
        held_bytes() + ROOM_BYTES - self.room.available_permits()
    }

    /// Whether another long body may begin.
    pub(super) fn admit(&self) -> Result<(), Problem> {
        let is_full = self.cache.is_over_budget() || self.room.available_permits() == 0;
        if is_full { Err(overloaded()) } else { Ok(()) }
    }

    /// Waits its turn. Those who have the room either read on, or are closed.
    pub(super) async fn room_for(&self, bytes: usize) -> Room {
        let permit = self.room.clone().acquire_many_owned(bytes.min(ROOM_BYTES) as u32).await;
        Room(permit.expect("the semaphore is never closed"))
    }

    /// A large answer's body. An error cuts the connection, which tells the client that it is not whole.
    pub(super) fn answer(&self, pieces: Pieces) -> impl Stream<Item = Result<Bytes, Problem>> + use<> {
        let next = async |(sending, mut pieces): (Self, Pieces)| {
            let Some(length) = pieces.next_length() else {
                return Ok(None);
            };
            let room = sending.room_for(length).await;
            let is_ready = pieces.is_next_ready();
            if !is_ready {
                tokio::task::yield_now().await;
            }
            let is_heavy = !is_ready && length > LIGHT_BYTES;
            let (piece, pieces) = sending
                .offload
                .run_if(is_heavy, move || (pieces.next(), pieces))
                .await?;
            Ok(piece.map(|piece| (room.fill(piece), (sending, pieces))))
        };
        paced(stream::try_unfold((self.clone(), pieces), next))
    }
}

/// The same pieces, giving way now and then.
pub(super) fn paced(pieces: impl Stream<Item = Result<Bytes, Problem>>) -> impl Stream<Item = Result<Bytes, Problem>> {
    let mut since_yield = 0;
    pieces.then(move |piece| {
        let yields = since_yield >= BYTES_BETWEEN_YIELDS;
        if yields {
            since_yield = 0;
        }
        since_yield += piece.as_ref().map_or(0, Bytes::len);
        async move {
            if yields {
                tokio::task::yield_now().await;
            }
            piece
        }
    })
}

/// The same bytes, for a body of unknown length.
pub(super) fn sliced(pieces: impl Stream<Item = Result<Bytes, Problem>>) -> impl Stream<Item = Result<Bytes, Problem>> {
    let slices = |mut rest: Bytes| {
        let next = move || (!rest.is_empty()).then(|| Ok(rest.split_to(rest.len().min(SLICE_BYTES))));
        stream::iter(std::iter::from_fn(next))
    };
    pieces.map_ok(slices).try_flatten()
}
