//! Sends long bodies so that no client, however fast or slow, holds up the others or fills the pod's memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::cache::{Cache, LARGE_BYTES, Pieces, held_bytes};
use crate::runtime::{Offload, Turnstile};

/// For all the pieces of long bodies that have been made, and that their sockets have not yet taken.
const ROOM_BYTES: usize = 32 << 20;
/// So many large responses may begin although the budget is spent, or one very slow client could keep all out.
const PASSES: usize = 2;
/// When all watchers come back at once, only so many fill their sockets at a time. The others queue.
const LARGE_OPENINGS: usize = 256;
/// Longer than a client may stall.
const MAX_STANDSTILL: Duration = Duration::from_secs(35);
/// A client that reads quickly never fills its socket, and so would never give way by itself.
const BYTES_BETWEEN_YIELDS: usize = 128 << 10;
/// Pieces that are ready are joined up to this size, which saves more in system calls than the copy costs.
const WRITE_BYTES: usize = 96 << 10;
/// A body of unknown length is copied into its connection's buffer, which never shrinks again.
const SLICE_BYTES: usize = 5 << 10;

/// One for the whole pod.
#[derive(Clone)]
pub struct Sending {
    cache: Cache,
    pub(super) offload: Offload,
    room: Arc<Semaphore>,
    passes: Arc<Semaphore>,
    openings: Turnstile,
}

/// A share of the room, a pass or a place, or leave to go on with none.
#[derive(Default)]
pub(super) struct Permit(Option<OwnedSemaphorePermit>);

impl Permit {
    /// The same bytes. The permit is given back once the last of them has been sent.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        match self.0 {
            Some(permit) => Bytes::from_owner(Permitted { bytes, _permit: permit }),
            None => bytes,
        }
    }
}

struct Permitted {
    bytes: Bytes,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Permitted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub(super) fn overloaded() -> Problem {
    Problem::overloaded("clients that read slowly hold all the memory that the pod has for large answers")
}

impl Sending {
    pub fn new(cache: Cache, offload: Offload) -> Self {
        let room = Arc::new(Semaphore::new(ROOM_BYTES));
        let passes = Arc::new(Semaphore::new(PASSES));
        Self {
            cache,
            offload,
            room,
            passes,
            openings: Turnstile::new(LARGE_OPENINGS, MAX_STANDSTILL),
        }
    }

    /// The memory that is kept only for responses under way.
    pub(super) fn bytes(&self) -> usize {
        held_bytes() + ROOM_BYTES - self.room.available_permits()
    }

    /// Lets another large answer begin, if there is memory for it. It keeps the permit until it is sent.
    pub(super) fn admit(&self) -> Result<Permit, Problem> {
        if self.room.available_permits() == 0 {
            return Err(overloaded());
        }
        self.admit_view()
    }

    /// For a response that keeps a view, and so may come to hold memory.
    fn admit_view(&self) -> Result<Permit, Problem> {
        if !self.cache.is_over_budget() {
            return Ok(Permit::default());
        }
        let pass = self.passes.clone().try_acquire_owned().map_err(|_| overloaded())?;
        Ok(Permit(Some(pass)))
    }

    /// The same for a watch's opening, once its turn has come. A stream takes none of the room.
    pub(super) async fn admit_opening(&self) -> Result<[Permit; 2], Problem> {
        let place = self.openings.enter().await.ok_or_else(overloaded)?;
        Ok([Permit(Some(place)), self.admit_view()?])
    }

    /// Waits its turn. Those who have the room either read on, or are closed.
    pub(super) async fn room_for(&self, bytes: usize) -> Permit {
        let room = self.room.clone().acquire_many_owned(bytes.min(ROOM_BYTES) as u32);
        Permit(room.await.ok())
    }

    /// A large answer's body. `ticket` is what admitted it.
    pub(super) fn answer(&self, pieces: Pieces, ticket: Permit) -> impl Stream<Item = Result<Bytes, Problem>> + use<> {
        let next = async |(sending, pieces, ticket): (Self, Pieces, Permit)| {
            let Some(length) = pieces.next_length() else {
                return Ok(None);
            };
            let room = sending.room_for(length.max(WRITE_BYTES)).await;
            let (piece, mut pieces) = sending.make_next(pieces, length).await?;
            let piece = piece.map(|first| with_ready_ones(first, &mut pieces));
            Ok(piece.map(|piece| (room.attach(piece), (sending, pieces, ticket))))
        };
        paced(stream::try_unfold((self.clone(), pieces, ticket), next))
    }

    /// The head has been sent, so it is too late to give up for want of a thread.
    async fn make_next(&self, mut pieces: Pieces, length: usize) -> Result<(Option<Bytes>, Pieces), Problem> {
        if !pieces.is_next_ready() {
            if length > LARGE_BYTES {
                let thread = self.offload.reserve_patiently().await;
                return Ok(thread.run(move || (pieces.next(), pieces)).await?);
            }
            tokio::task::yield_now().await;
        }
        Ok((pieces.next(), pieces))
    }
}

fn with_ready_ones(first: Bytes, pieces: &mut Pieces) -> Bytes {
    let mut length = first.len();
    let mut parts = vec![first];
    while pieces.next_length().is_some_and(|next| length + next <= WRITE_BYTES)
        && pieces.is_next_ready()
        && let Some(next) = pieces.next()
    {
        length += next.len();
        parts.push(next);
    }
    match &parts[..] {
        [only] => only.clone(),
        _ => parts.concat().into(),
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
