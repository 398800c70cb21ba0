//! What librdkafka tells a client besides records.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

/// A drain ends after this many events even if more keep coming.
const MAX_DRAINED: usize = 100_000;

#[derive(Default)]
pub(super) struct Inbox {
    last_error: Mutex<Option<String>>,
    /// The last poll served an event that it does not return.
    served_event: AtomicBool,
}

impl Inbox {
    /// A request that fails only says that it timed out. Why (a wrong password, an untrusted
    /// certificate) arrives apart from it.
    pub fn take_last_error(&self) -> Option<String> {
        self.last_error.lock().take()
    }

    /// Every callback must call this.
    pub fn note_event(&self) {
        self.served_event.store(true, Ordering::Relaxed);
    }

    /// Serves the client's main queue until it is empty, and returns its errors. `poll` also returns
    /// `None` after each log line or commit, and stopping there would let them delay rebalances.
    pub fn drain<C: ConsumerContext>(&self, client: &BaseConsumer<C>) -> Vec<KafkaError> {
        let mut errors = Vec::new();
        for _ in 0..MAX_DRAINED {
            match client.poll(Duration::ZERO) {
                Some(event) => errors.extend(event.err()),
                None if self.served_event.swap(false, Ordering::Relaxed) => {}
                None => break,
            }
        }
        errors
    }
}

impl ClientContext for Inbox {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        self.note_event();
        tracing::debug!(facility, "librdkafka: {message}");
    }

    fn stats_raw(&self, _: &[u8]) {
        self.note_event();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {reason}");
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            // What follows is how long it took, which would make each retry look like a new cause.
            *self.last_error.lock() = reason.split(" (after ").next().map(str::to_owned);
        }
    }
}

impl ConsumerContext for Inbox {}
