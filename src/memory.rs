//! Gives freed memory back to the system. The allocators do so only while they are busy, so a pod
//! would otherwise keep for good what its largest backlog took.

use std::time::Duration;

use tokio::time::sleep;

/// Spawn it on each thread: mimalloc lets only a page's own thread hand it in.
pub async fn hand_in() {
    loop {
        sleep(Duration::from_secs(1)).await;
        mimalloc::collect(false);
    }
}

/// Spawn it on a thread of its own: after a backlog it blocks for a while.
pub async fn give_back() {
    loop {
        sleep(Duration::from_secs(2)).await;
        mimalloc::collect(true);
        // librdkafka's prefetched records come from the C library's heap.
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: it takes no pointer, and locks each arena while it works on it.
        unsafe {
            nix::libc::malloc_trim(0);
        }
    }
}
