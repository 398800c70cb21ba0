//! Expires carts while nobody reads, so that watchers hear of it and memory is freed, and logs when
//! the pod goes stale. It does no I/O, so an outage does not stop it.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::supervisor::{Job, Pause};

pub struct Sweeper {
    shared: Arc<Shared>,
    stale: bool,
}

impl Sweeper {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, stale: false }
    }
}

impl Job for Sweeper {
    const NAME: &str = "sweeper";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        let shared = &self.shared;
        drop(shared.cache.view(shared.clock.now()));
        shared.metrics.watchers.set(shared.cache.watches() as i64);

        let stale = shared.is_ready()
            && shared
                .staleness()
                .is_none_or(|age| age > shared.config.cache.max_staleness);
        match (std::mem::replace(&mut self.stale, stale), stale) {
            (false, true) => tracing::warn!("stale: reads get 503 until the pod has caught up"),
            (true, false) if shared.is_ready() => tracing::info!("fresh again"),
            _ => {}
        }
        Ok(Pause::up_to(Duration::from_millis(100)))
    }
}
