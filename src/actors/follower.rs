//! Brings an upstream's cache to the cache writer. In a follower, it stands where a pod has all the rest.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::messages::{Apply, NeedsLoad, Replace};
use super::refresher::CacheMailboxes;
use crate::cache::Cache;
use crate::metrics;
use crate::runtime::{Job, Pause};
use crate::upstream::{self, Link, Session, Step, Terms};

/// For a follower with no terms. As a rule, one that has them takes its place before then.
const UNTIL_ASKING_AGAIN: Pause = Pause::up_to(Duration::from_secs(1));

pub struct Follower {
    pub link: Arc<Link>,
    /// Those that the cache was made for, if an upstream had answered by then.
    pub terms: Option<Terms>,
    /// Where it says what the upstream has instead. The follower's wiring then starts anew.
    pub other_terms: watch::Sender<Option<Terms>>,
    /// Only to read.
    pub cache: Cache,
    pub cache_writer: CacheMailboxes,
    pub metrics: metrics::Refresher,
}

#[derive(Default)]
pub struct State {
    session: Option<Session>,
    /// False until a full load, and again once a step may have been lost.
    is_intact: bool,
}

impl Follower {
    async fn open(&self, terms: &Terms, resumes: bool) -> Result<Session, upstream::Error> {
        let session = Session::open(&self.link, terms, None, &self.cache, resumes).await?;
        tracing::info!(upstream = self.link.url(), resumes = !session.is_loading(), "following");
        Ok(session)
    }

    async fn take(&self, step: Step) -> anyhow::Result<()> {
        match step {
            Step::Replace(loaded, arrival, holes) => {
                self.cache_writer.replace.ask(Replace(loaded, arrival, holes)).await?;
                self.metrics.full_refreshes.inc();
            }
            Step::Update(update, arrival) => {
                self.metrics.changes.inc_by(update.edits.len() as u64);
                self.metrics.incremental_refreshes.inc_by(arrival.is_some().into());
                let outcome = self.cache_writer.apply.ask(Apply(update, arrival)).await?;
                if let Err(NeedsLoad::Differs(_)) = outcome {
                    self.metrics.audit_differences.inc();
                }
                self.metrics.audited_carts.inc_by(outcome? as u64);
            }
        }
        Ok(())
    }
}

impl Job for Follower {
    const NAME: &str = "follower";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let Some(terms) = &self.terms else {
            self.other_terms.send_replace(Some(self.link.terms().await?));
            return Ok(UNTIL_ASKING_AGAIN);
        };
        // After any failure there is no session, and the next turn opens another.
        let mut session = match state.session.take() {
            Some(session) => session,
            None => self.open(terms, state.is_intact).await.inspect_err(|error| {
                if let upstream::Error::OtherTerms(terms) = error {
                    self.other_terms.send_replace(Some((**terms).clone()));
                }
            })?,
        };
        if let Some(step) = session.next(&self.cache).await? {
            state.is_intact = false;
            self.take(step).await?;
            state.is_intact = true;
        }
        state.session = Some(session);
        Ok(Pause::NONE)
    }
}
