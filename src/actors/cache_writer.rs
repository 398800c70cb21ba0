//! Makes every change to the cache, opens watches, and expires carts. It does no I/O, so an outage
//! does not stop it.

use std::sync::Arc;
use std::time::Duration;

use prometheus::IntGauge;

use super::messages::{Apply, NeedsLoad, OpenWatch, Replace, SetHoles, ShuttingDown, Vouch};
use crate::cache;
use crate::diagnosis::Readiness;
use crate::runtime::{Delivery, Job, Pause, Receive};
use crate::time::Clock;
use crate::wire::End;

/// Only watchers wait for this. A read leaves out an expired cart by itself.
const EXPIRE_EVERY: Duration = Duration::from_millis(100);

pub struct CacheWriter {
    pub writer: cache::Writer,
    pub clock: Arc<Clock>,
    pub max_staleness: Duration,
    pub readiness: Readiness,
    pub watchers: IntGauge,
}

#[derive(Default)]
pub struct State {
    /// A panic may have lost changes, so after one only a full load is taken.
    is_loaded: bool,
    is_stale: bool,
}

impl State {
    fn check_loaded(&self) -> Result<(), NeedsLoad> {
        if self.is_loaded { Ok(()) } else { Err(NeedsLoad) }
    }
}

impl CacheWriter {
    /// Makes the pod ready once it is fresh and its schema is fit, and from then on logs when it goes stale.
    fn note_freshness(&self, state: &mut State) {
        let staleness = self.writer.cache().staleness();
        if staleness.is_some_and(|age| age <= self.max_staleness) {
            if !self.writer.cache().holes().keeps_unready() && self.readiness.mark_fresh() {
                tracing::info!("ready");
            }
            if std::mem::take(&mut state.is_stale) {
                tracing::info!("fresh again");
            }
        } else if self.readiness.is_ready() && !state.is_stale {
            state.is_stale = true;
            tracing::warn!("stale: reads get 503 until the pod has caught up");
        }
    }
}

impl Receive<Replace> for CacheWriter {
    fn receive(&mut self, state: &mut State, delivery: Delivery<Replace>) {
        let Replace(loaded, freshness, holes) = delivery.message;
        self.writer.replace(loaded, freshness, holes);
        state.is_loaded = true;
        self.note_freshness(state);
        delivery.reply.send(());
    }
}

impl Receive<Apply> for CacheWriter {
    fn receive(&mut self, state: &mut State, delivery: Delivery<Apply>) {
        let Apply(changes) = delivery.message;
        if state.is_loaded {
            self.writer.apply(&changes, self.clock.now());
        }
        delivery.reply.send(state.check_loaded());
    }
}

impl Receive<SetHoles> for CacheWriter {
    fn receive(&mut self, _: &mut State, delivery: Delivery<SetHoles>) {
        let SetHoles(holes) = delivery.message;
        self.writer.set_holes(holes);
        delivery.reply.send(());
    }
}

impl Receive<Vouch> for CacheWriter {
    fn receive(&mut self, state: &mut State, delivery: Delivery<Vouch>) {
        let Vouch(freshness) = delivery.message;
        if state.is_loaded {
            self.writer.advance(freshness);
            self.note_freshness(state);
        }
        delivery.reply.send(state.check_loaded());
    }
}

impl Receive<OpenWatch> for CacheWriter {
    fn receive(&mut self, _: &mut State, delivery: Delivery<OpenWatch>) {
        let OpenWatch(query) = delivery.message;
        delivery.reply.send(self.writer.watch(query, self.clock.now()));
    }
}

impl Receive<ShuttingDown> for CacheWriter {
    fn receive(&mut self, _: &mut State, _: Delivery<ShuttingDown>) {
        self.writer.end_watches(End::Shutdown);
    }
}

impl Job for CacheWriter {
    const NAME: &str = "cache_writer";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        self.writer.expire(self.clock.now());
        self.watchers.set(self.writer.tidy() as i64);
        self.note_freshness(state);
        Ok(Pause::exactly(EXPIRE_EVERY))
    }
}
