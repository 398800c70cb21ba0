//! Looks at the secrets' files now and then, and at once on SIGHUP.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;

use crate::secrets::Renew;

const LOOK_EVERY: Duration = Duration::from_secs(5);

/// From the moment that this is made, SIGHUP does not end the process.
pub(super) struct Renewal(Signal);

impl Renewal {
    pub fn catch() -> std::io::Result<Self> {
        signal(SignalKind::hangup()).map(Self)
    }

    pub fn start(mut self, secrets: Vec<Arc<dyn Renew>>) {
        actix::spawn(async move {
            loop {
                if timeout(LOOK_EVERY, self.0.recv()).await.is_ok() {
                    tracing::info!("SIGHUP: reading secrets and certificates again. Other settings take a restart");
                }
                let secrets = secrets.clone();
                _ = tokio::task::spawn_blocking(move || secrets.iter().for_each(|secret| renew(&**secret))).await;
            }
        });
    }
}

fn renew(secret: &dyn Renew) {
    let of = secret.name();
    match secret.renew() {
        Ok(false) => {}
        Ok(true) => tracing::info!(of, "took changed files"),
        Err(wrong) => tracing::error!(of, "changed files cannot be used, so the earlier ones stay: {wrong}"),
    }
}
