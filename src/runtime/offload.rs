//! Runs heavy work away from a thread that has others to serve.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

#[derive(Debug, thiserror::Error)]
pub enum OffloadError {
    #[error("no thread came free within {0:?}")]
    Busy(Duration),
    #[error("the work panicked")]
    Panicked,
}

/// Its clones share a number of threads. Further work waits for one, in the order of its arrival.
#[derive(Clone)]
pub struct Offload {
    threads: Arc<Semaphore>,
    max_wait: Duration,
}

/// The right to one of the threads.
pub struct Reservation(Arc<OwnedSemaphorePermit>);

impl Offload {
    pub fn new(threads: usize, max_wait: Duration) -> Self {
        let threads = Arc::new(Semaphore::new(threads));
        Self { threads, max_wait }
    }

    /// For work that is best decided only once it can start.
    pub async fn reserve(&self) -> Result<Reservation, OffloadError> {
        let waiting = tokio::time::timeout(self.max_wait, self.reserve_patiently());
        waiting.await.map_err(|_| OffloadError::Busy(self.max_wait))
    }

    /// Waits however long it takes.
    pub async fn reserve_patiently(&self) -> Reservation {
        let thread = self.threads.clone().acquire_owned().await;
        Reservation(Arc::new(thread.expect("the semaphore is never closed")))
    }

    /// Light work is done sooner where it is.
    pub async fn run_if<T: Send + 'static>(
        &self,
        is_heavy: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, OffloadError> {
        if is_heavy {
            self.reserve().await?.run(work).await
        } else {
            Ok(work())
        }
    }
}

impl Reservation {
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, OffloadError> {
        let thread = self.0.clone();
        let running = tokio::task::spawn_blocking(move || {
            // Held here, because the work goes on even if its caller gives up.
            let _thread = thread;
            work()
        });
        running.await.map_err(|_| OffloadError::Panicked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_heavy_work_needs_a_thread_and_it_waits_for_one_only_so_long() {
        let here = std::thread::current().id();
        let thread = || std::thread::current().id();
        let offload = Offload::new(1, Duration::from_millis(10));
        assert_ne!(offload.run_if(true, thread).await.unwrap(), here);
        let _taken = offload.reserve().await.unwrap();
        assert!(matches!(offload.run_if(true, thread).await, Err(OffloadError::Busy(_))));
        assert_eq!(offload.run_if(false, thread).await.unwrap(), here);
    }
}
