//! Real servers and processes for the tests and the benchmark. Everything stays on loopback, and
//! ends with the process that started it.

pub mod cluster;
pub mod kafka;
pub mod pod;
pub mod postgres;
pub mod process;
pub mod proxy;
pub mod registry;
pub mod request;

use std::fmt::Debug;
use std::net::TcpListener;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// A free port with a free one after it. They lie below the range that the system gives to
/// clients, so a server can be restarted on them.
pub fn port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(..6000)));
    loop {
        let port = 20_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 6000 * 2;
        if [port, port + 1]
            .iter()
            .all(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        {
            return port;
        }
    }
}

pub fn unique_name() -> String {
    format!("test_{:012x}", fastrand::u64(..1 << 48))
}

/// Tries until it succeeds. The deadline is there to end a failing test, not to time a passing one.
#[track_caller]
pub fn eventually_within<T, E: Debug>(seconds: u64, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if Instant::now() > deadline => panic!("still, after {seconds} s: {last:?}"),
            Err(_) => std::thread::sleep(Duration::from_millis(25)),
        }
    }
}

#[track_caller]
pub fn eventually<T, E: Debug>(attempt: impl FnMut() -> Result<T, E>) -> T {
    eventually_within(90, attempt)
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(|| holds().then_some(()).ok_or_else(|| format!("waiting until {what}")));
}

#[track_caller]
pub fn until_eq<T: PartialEq<W> + Debug, W: Debug>(mut actual: impl FnMut() -> T, wanted: W) {
    eventually(|| {
        Some(actual())
            .filter(|actual| *actual != wanted)
            .map_or(Ok(()), |actual| Err(format!("{actual:?} is not {wanted:?}")))
    });
}
