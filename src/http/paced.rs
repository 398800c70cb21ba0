//! Keeps a long response from holding up the other clients of its thread.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};

/// A client that reads quickly never fills its socket, and so would never give way by itself.
const BYTES_BETWEEN_YIELDS: usize = 128 << 10;

/// The same parts, giving way now and then.
pub(super) fn paced(parts: impl Stream<Item = Bytes>) -> impl Stream<Item = Result<Bytes, Infallible>> {
    let mut since_yield = 0;
    parts.then(move |part| {
        let yields = since_yield >= BYTES_BETWEEN_YIELDS;
        if yields {
            since_yield = 0;
        }
        since_yield += part.len();
        async move {
            if yields {
                tokio::task::yield_now().await;
            }
            Ok(part)
        }
    })
}
