//! The signals that ask a process to stop.

use tokio::signal::unix::{self, SignalKind};

pub enum Signal {
    /// SIGTERM, as from an orchestrator.
    Terminate,
    /// SIGINT, as from a keyboard.
    Interrupt,
}

/// They are caught from the moment that this is made.
pub struct Signals {
    terminate: unix::Signal,
    interrupt: unix::Signal,
}

impl Signals {
    pub fn catch() -> std::io::Result<Self> {
        Ok(Self {
            terminate: unix::signal(SignalKind::terminate())?,
            interrupt: unix::signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::Terminate,
            _ = self.interrupt.recv() => Signal::Interrupt,
        }
    }
}
