//! Runs heavy work away from a thread that has others to serve.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinError;

/// Its clones share a number of threads. Further work waits for one, in the order of its arrival.
#[derive(Clone)]
pub struct Offload(Arc<Semaphore>);

impl Offload {
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Semaphore::new(threads)))
    }

    /// Fails if the work panics.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
        let thread = self.0.clone().acquire_owned().await;
        tokio::task::spawn_blocking(move || {
            // Held here, because the work goes on even if its caller gives up.
            let _thread = thread;
            work()
        })
        .await
    }

    /// Light work is done sooner where it is.
    pub async fn run_if<T: Send + 'static>(
        &self,
        is_heavy: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, JoinError> {
        if is_heavy { self.run(work).await } else { Ok(work()) }
    }
}
