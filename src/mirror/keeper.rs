//! The mirror's thread: what a follower's actors do, without them.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::builder::Builder;
use super::replica::Replica;
use crate::back_off::back_off;
use crate::upstream::{self, Link, Session, Step, TIMEKEEPING_EVERY, Terms};

const EXPIRE_EVERY: Duration = Duration::from_millis(100);
const LONGEST_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// What the handles see. It changes at least once a second, which the streams of changes take for their clock.
#[derive(Default)]
pub(super) struct State {
    /// The last that has loaded.
    pub replica: Option<Arc<Replica>>,
    pub trouble: Option<String>,
}

pub(super) struct Keeper {
    settings: Builder,
    link: Arc<Link>,
    state: watch::Sender<State>,
}

/// What one attempt leaves for the next.
#[derive(Default)]
struct Attempts {
    /// For the terms that the upstream had last.
    replica: Option<Arc<Replica>>,
    failures: u32,
}

impl Keeper {
    pub fn new(settings: Builder, link: Arc<Link>, state: watch::Sender<State>) -> Self {
        Self { settings, link, state }
    }

    pub async fn run(self) {
        let work = futures_util::future::join3(self.keep_following(), self.keep_time(), self.keep_tidy());
        futures_util::future::select(std::pin::pin!(work), std::pin::pin!(self.state.closed())).await;
    }

    async fn keep_following(&self) {
        let mut attempts = Attempts::default();
        loop {
            if let Err(trouble) = self.attempt(&mut attempts).await {
                self.state.send_modify(|state| state.trouble = Some(trouble));
            }
            sleep(back_off(attempts.failures, LONGEST_AFTER_FAILURE)).await;
            attempts.failures = attempts.failures.saturating_add(1);
        }
    }

    fn replica_for(&self, terms: Terms) -> Result<Arc<Replica>, String> {
        let replica = Replica::new(terms, &self.settings, self.link.clock.clone());
        // In a rollout, the next upstream may have the index that this one lacks.
        replica.map(Arc::new).inspect_err(|_| self.link.move_on())
    }

    /// Follows one upstream for as long as it can.
    async fn attempt(&self, attempts: &mut Attempts) -> Result<(), String> {
        let replica = match attempts.replica.clone() {
            Some(replica) => replica,
            None => self.replica_for(self.link.terms().await.map_err(|error| error.to_string())?)?,
        };
        attempts.replica = Some(replica.clone());
        let cache = &replica.cache;
        let mut session = match Session::open(&self.link, &replica.terms, replica.subject.clone(), cache, true).await {
            Err(upstream::Error::OtherTerms(terms)) => {
                attempts.replica = Some(self.replica_for(*terms)?);
                return Ok(());
            }
            session => session.map_err(|error| error.to_string())?,
        };
        loop {
            match session.next(cache).await.map_err(|error| error.to_string())? {
                Some(Step::Replace(loaded, arrival, holes)) => replica.writer.lock().replace(loaded, arrival, holes),
                Some(Step::Update(update, arrival)) => {
                    let outcome = replica.writer.lock().update(update, arrival, self.link.clock.now());
                    outcome.map_err(|differs| differs.to_string())?;
                }
                None => continue,
            }
            attempts.failures = 0;
            self.publish(&replica);
        }
    }

    fn publish(&self, replica: &Arc<Replica>) {
        self.state.send_if_modified(|state| {
            state.trouble = None;
            let earlier = state.replica.replace(replica.clone());
            let is_other = earlier.as_ref().is_none_or(|earlier| !Arc::ptr_eq(earlier, replica));
            if let Some(earlier) = earlier.filter(|_| is_other) {
                earlier.retire();
            }
            is_other
        });
    }

    async fn keep_time(&self) {
        loop {
            sleep(TIMEKEEPING_EVERY).await;
            // Without it, ages only grow more cautious.
            _ = self.link.keep_time(false).await;
        }
    }

    async fn keep_tidy(&self) {
        const TURNS_IN_A_TICK: u32 = 10;
        loop {
            for _ in 0..TURNS_IN_A_TICK {
                sleep(EXPIRE_EVERY).await;
                let replica = self.state.borrow().replica.clone();
                replica.inspect(|replica| replica.tidy());
            }
            self.state.send_modify(|_| {});
        }
    }
}
