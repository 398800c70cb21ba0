//! Threads that give freed memory back to the system. The allocators do so only while they are
//! busy, so a process would otherwise keep for good what its largest backlog took.

use std::time::Duration;

use actix::{Arbiter, ArbiterHandle};
use tokio::runtime::{Builder, Handle};
use tokio::time::sleep;

const HAND_IN_EVERY: Duration = Duration::from_secs(1);
const RELEASE_EVERY: Duration = Duration::from_secs(2);

/// A thread for actors to run on.
pub fn new_thread() -> ArbiterHandle {
    let thread = Arbiter::new().handle();
    thread.spawn(hand_in_freed_memory());
    thread
}

/// A thread for connections, on which no actor can run and so none can block them.
pub fn new_io_thread(name: &str) -> std::io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = std::thread::Builder::new().name(name.to_owned());
    thread.spawn(move || runtime.block_on(hand_in_freed_memory()))?;
    Ok(handle)
}

/// Runs for ever. Every thread needs it: mimalloc lets only a page's own thread hand it in.
pub async fn hand_in_freed_memory() {
    loop {
        sleep(HAND_IN_EVERY).await;
        mimalloc::collect(false);
    }
}

/// Call it once, from the main thread.
pub fn keep_releasing_memory() {
    actix::spawn(hand_in_freed_memory());
    // On a thread of its own: after a backlog it blocks for a while.
    Arbiter::new().spawn(async {
        loop {
            sleep(RELEASE_EVERY).await;
            mimalloc::collect(true);
            // C libraries have a heap of their own.
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            // SAFETY: it takes no pointer, and locks each arena while it works on it.
            unsafe {
                nix::libc::malloc_trim(0);
            }
        }
    });
}
