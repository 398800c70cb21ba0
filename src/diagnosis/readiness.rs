//! Whether the pod should get traffic.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A pod is ready from when it is first fresh until it starts to shut down. One that goes stale
/// stays ready: an outage hits all pods, and their 503s say more than no pod at all.
#[derive(Clone, Default)]
pub struct Readiness {
    was_fresh: Arc<AtomicBool>,
    draining: Arc<AtomicBool>,
}

impl Readiness {
    pub fn is_ready(&self) -> bool {
        self.was_fresh.load(Ordering::Relaxed) && !self.is_draining()
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Ordering::Relaxed)
    }

    /// Returns whether this is the first time.
    pub fn mark_fresh(&self) -> bool {
        !self.was_fresh.swap(true, Ordering::Relaxed)
    }

    pub fn start_draining(&self) {
        self.draining.store(true, Ordering::Relaxed);
    }
}
