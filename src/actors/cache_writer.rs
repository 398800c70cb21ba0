//! Makes every change to the cache, opens watches, and expires carts. It does no I/O, so an outage
//! does not stop it.

use std::sync::Arc;
use std::time::Duration;

use prometheus::IntGauge;

use super::messages::{Apply, NeedsLoad, OpenWatch, Replace, ShuttingDown, Subscribe};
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
    /// A follower's upstream is ready, so however stale that is, the follower is as fit to serve.
    pub is_ready_when_stale: bool,
    pub watchers: IntGauge,
    pub followers: IntGauge,
}

#[derive(Default)]
pub struct State {
    /// A panic may have lost changes, so after one only a full load is taken.
    is_loaded: bool,
    is_stale: bool,
}

impl CacheWriter {
    /// Makes the pod ready once it is fresh and its schema is fit, and from then on logs when it goes stale.
    fn note_freshness(&self, state: &mut State) {
        let staleness = self.writer.cache().staleness();
        let is_fresh = staleness.is_some_and(|age| age <= self.max_staleness);
        let will_do = is_fresh || (self.is_ready_when_stale && staleness.is_some());
        if will_do && !self.writer.cache().holes().keeps_unready() && self.readiness.mark_fresh() {
            tracing::info!("ready");
        }
        if is_fresh {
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
        let Replace(loaded, arrival, holes) = delivery.message;
        self.writer.replace(loaded, arrival, holes);
        state.is_loaded = true;
        self.note_freshness(state);
        delivery.reply.send(());
    }
}

impl Receive<Apply> for CacheWriter {
    fn receive(&mut self, state: &mut State, delivery: Delivery<Apply>) {
        let Apply(update, arrival) = delivery.message;
        if !state.is_loaded {
            return delivery.reply.send(Err(NeedsLoad::Panicked));
        }
        let outcome = self.writer.update(update, arrival, self.clock.now());
        state.is_loaded = outcome.is_ok();
        self.note_freshness(state);
        delivery.reply.send(outcome.map_err(NeedsLoad::from));
    }
}

impl Receive<OpenWatch> for CacheWriter {
    fn receive(&mut self, state: &mut State, delivery: Delivery<OpenWatch>) {
        let OpenWatch(query, cursor) = delivery.message;
        // After a panic, the journal may lack something.
        let cursor = cursor.filter(|_| state.is_loaded);
        delivery.reply.send(self.writer.watch(query, cursor, self.clock.now()));
    }
}

impl Receive<Subscribe> for CacheWriter {
    fn receive(&mut self, state: &mut State, delivery: Delivery<Subscribe>) {
        let Subscribe(request) = delivery.message;
        let subscription = state
            .is_loaded
            .then(|| self.writer.subscribe(request, self.clock.now()));
        delivery.reply.send(subscription.flatten());
    }
}

impl Receive<ShuttingDown> for CacheWriter {
    fn receive(&mut self, _: &mut State, _: Delivery<ShuttingDown>) {
        self.writer.end_streams(End::Shutdown);
    }
}

impl Job for CacheWriter {
    const NAME: &str = "cache_writer";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        self.writer.expire(self.clock.now());
        self.watchers.set(self.writer.tidy() as i64);
        self.followers.set(self.writer.followers() as i64);
        self.note_freshness(state);
        Ok(Pause::exactly(EXPIRE_EVERY))
    }
}
