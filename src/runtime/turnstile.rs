//! Lets a number of callers in at a time. The others queue for as long as the queue moves.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

/// Its clones share their places.
#[derive(Clone)]
pub struct Turnstile {
    places: Arc<Semaphore>,
    entered: Arc<AtomicU64>,
    max_standstill: Duration,
}

impl Turnstile {
    pub fn new(places: usize, max_standstill: Duration) -> Self {
        Self {
            places: Arc::new(Semaphore::new(places)),
            entered: Arc::default(),
            max_standstill,
        }
    }

    /// A place, until that is dropped. `None` once nobody has got in for `max_standstill`.
    pub async fn enter(&self) -> Option<OwnedSemaphorePermit> {
        let mut place = pin!(self.places.clone().acquire_owned());
        loop {
            let entered = self.entered.load(Ordering::Relaxed);
            if let Ok(place) = timeout(self.max_standstill, &mut place).await {
                self.entered.fetch_add(1, Ordering::Relaxed);
                return place.ok();
            }
            if self.entered.load(Ordering::Relaxed) == entered {
                return None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_queue_may_be_long_but_must_not_stand_still() {
        let turnstile = Turnstile::new(1, Duration::from_secs(10));
        let stay = async |seconds| {
            let place = turnstile.enter().await;
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            place.is_some()
        };
        let got_in = join_all([7, 7, 7, 7, 60, 7].map(stay)).await;
        assert_eq!(got_in, [true, true, true, true, true, false]);
    }
}
