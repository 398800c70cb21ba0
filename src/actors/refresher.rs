//! The cache's writer: loads the window, then follows the feed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::Shared;
use super::audit::Audit;
use super::health::Pulse;
use super::shared::BEAT;
use super::supervisor::{Job, Pause};
use crate::blob::Blob;
use crate::cache::{Carts, Freshness};
use crate::postgres::feed::{self, Cursor, News};
use crate::postgres::{Mode, Result, Tx, store};
use crate::time::Time;

const AT_LEAST: Duration = Duration::from_millis(5);
/// How soon another pod's write is seen after a second without any.
const QUIET: Duration = Duration::from_millis(100);

pub struct Refresher {
    shared: Arc<Shared>,
    pulse: Arc<Pulse>,
    /// What the cache reflects, if that is known.
    cursor: Option<Cursor>,
    /// The feed cannot take the cursor any further.
    must_load: bool,
    last_news: Instant,
    audit: Audit,
}

impl Refresher {
    pub fn new(shared: Arc<Shared>, pulse: Arc<Pulse>) -> Self {
        Self {
            shared,
            pulse,
            cursor: None,
            must_load: true,
            last_news: Instant::now(),
            audit: Audit::default(),
        }
    }

    /// Builds a new cache beside the old one, which goes on serving.
    async fn load(&self, tx: &mut Tx<'_>, now: Time) -> Result<Carts> {
        let mut carts = Vec::new();
        store::scan_active(tx, now - self.shared.config.cache.window, |entry| {
            carts.extend(entry.served().ok().map(|cart| self.shared.cache.pack(cart)));
            if carts.len() % 4096 == 0 {
                self.pulse.beat();
            }
            Ok(())
        })
        .await?;
        Ok(Carts::new(self.shared.config.rules(), carts))
    }

    /// Returns the time of the newest event.
    fn apply(&mut self, blobs: Vec<Vec<u8>>) -> Result<Time> {
        let mut newest = Time(0);
        for blob in blobs {
            // Applying the earlier rows again would take versions back, so the way on is a full load.
            let news = News::from_blob(&blob).inspect_err(|_| self.cursor = None)?;
            self.shared.metrics.cache_changes.inc_by(news.changes.len() as u64);
            self.shared.cache.apply(&news.changes, self.shared.clock.now());
            (newest, self.last_news) = (newest.max(news.newest), Instant::now());
        }
        Ok(newest)
    }
}

impl Job for Refresher {
    const NAME: &str = "refresher";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        let shared = self.shared.clone();
        let _timer = shared.metrics.stage_duration(Self::NAME).start_timer();
        // A load and an audit must see the very snapshot that the cursor names.
        let thorough = self.must_load || self.audit.is_due();
        let mut tx = shared
            .database
            .begin(if thorough { Mode::Snapshot } else { Mode::OneCall })
            .await?;
        let progress = feed::follow(&tx, shared.config.topic(), self.cursor.as_ref()).await?;
        shared.clock.set(progress.now, tx.began());
        if progress.work_waits {
            shared.bells.worker.notify_one();
        }

        self.must_load = progress.news.is_none();
        if self.must_load && !thorough {
            tx.commit().await?;
            return Ok(Pause::NONE);
        }

        let freshness = progress
            .as_of
            .map(|as_of| Freshness::new(as_of, progress.now, tx.began()));
        let kind = if let Some(news) = progress.news {
            let newest = self.apply(news)?;
            shared.cache.advance(freshness, newest);
            "incremental"
        } else {
            let carts = self.load(&mut tx, progress.now).await?;
            tracing::info!(carts = carts.count(), took = ?tx.began().elapsed(), "loaded the window");
            // In an unbroken history, what was true of an earlier state is true of this one.
            let unbroken = self
                .cursor
                .as_ref()
                .is_some_and(|earlier| progress.cursor.continues(earlier));
            let earlier = shared.cache.freshness().filter(|_| unbroken);
            shared.cache.replace(
                carts,
                earlier
                    .into_iter()
                    .chain(freshness)
                    .max_by_key(|freshness| freshness.as_of),
            );
            "full"
        };
        (self.cursor, self.must_load) = (Some(progress.cursor), false);
        if shared
            .staleness()
            .is_some_and(|age| age <= shared.config.cache.max_staleness)
            && !shared.was_fresh.swap(true, Ordering::Relaxed)
        {
            tracing::info!("ready");
        }
        shared.refreshed.send_replace(());
        shared.metrics.refreshes.with_label_values(&[kind]).inc();

        if thorough && self.audit.is_due() {
            self.audit.step(&tx, &shared).await?;
        }
        tx.commit().await?;
        // Half a beat after the readers, the other pods' writes have usually landed.
        let at_most = if self.last_news.elapsed() < Duration::from_secs(1) {
            shared.until_beat(BEAT / 2)
        } else {
            QUIET
        };
        Ok(Pause {
            at_least: AT_LEAST,
            at_most,
        })
    }
}
