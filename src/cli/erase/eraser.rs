//! The steps of an erasure, each in transactions short enough for the pods to wait for.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::anyhow;
use serde_json::json;

use crate::catalog::Times;
use crate::cli::connect::wait_for_queue;
use crate::config::Config;
use crate::event::{Change, Digest, Erasure, Erasures, MAX_AHEAD, Remains, Source};
use crate::postgres::queue::Tasks;
use crate::postgres::store::{self, Stored};
use crate::postgres::{self, Database, Mode, Tx, dead_letters, erasures, feed};
use crate::time::Time;

/// Writes wait while so many are erased.
const CARTS_IN_A_STEP: usize = 500;

pub(super) struct Eraser<'a> {
    pub config: &'a Config,
    pub database: Database,
    /// Those that this run has recorded.
    pub erasures: Erasures,
    /// How many it has found in the store.
    carts: usize,
    has_seen_queue_pass: bool,
}

impl<'a> Eraser<'a> {
    /// Carts that are still in the queue could not be found, so it waits for those.
    pub async fn start(config: &'a Config, database: Database) -> anyhow::Result<Self> {
        Ok(Self {
            has_seen_queue_pass: wait_for_queue(&database, Tasks::All).await?,
            config,
            database,
            erasures: Erasures::default(),
            carts: 0,
        })
    }

    async fn begin_alone(&self) -> postgres::Result<Tx> {
        let tx = self.database.begin(Mode::Durable).await?;
        erasures::stop_writes(&tx).await?;
        Ok(tx)
    }

    pub async fn record(&mut self, new: &[Erasure]) -> postgres::Result<()> {
        for some in new.chunks(CARTS_IN_A_STEP) {
            let tx = self.begin_alone().await?;
            erasures::record(&tx, some).await?;
            tx.commit().await?;
        }
        self.erasures.extend(new.iter().cloned());
        Ok(())
    }

    pub async fn find_carts(&self, test: impl Fn(&Stored) -> bool) -> postgres::Result<BTreeSet<String>> {
        let mut ids = BTreeSet::new();
        let mut tx = self.database.begin(Mode::Lazy).await?;
        store::scan_all(&mut tx, |stored| {
            ids.extend(test(&stored).then(|| stored.id.to_owned()));
            postgres::Result::Ok(())
        })
        .await?;
        tx.commit().await?;
        Ok(ids)
    }

    /// Each up to the later of now and its own latest time.
    pub async fn erase_ids(&mut self, ids: BTreeSet<String>) -> postgres::Result<()> {
        for some in Vec::from_iter(ids).chunks(CARTS_IN_A_STEP) {
            let tx = self.begin_alone().await?;
            let now = tx.now().await?;
            let entries = store::lock_entries(&tx, some).await?;
            let mut new: Vec<Erasure> = some.iter().map(|id| erasure_of(id, now)).collect();
            for (id, entry) in &entries {
                // A removal has its record's timestamp, which may be anything.
                let times = entry.facts().map(|fact| fact.time().min(now + MAX_AHEAD));
                new.extend(times.max().map(|time| erasure_of(id, time)));
            }
            erasures::record(&tx, &new).await?;
            self.erasures.extend(new);
            self.carts += store::erase(&tx, self.config.rules(), entries, &self.erasures).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Takes out of these carts what has been recorded already.
    pub async fn apply_to(&mut self, ids: BTreeSet<String>) -> postgres::Result<()> {
        for some in Vec::from_iter(ids).chunks(CARTS_IN_A_STEP) {
            let tx = self.begin_alone().await?;
            let entries = store::lock_entries(&tx, some).await?;
            self.carts += store::erase(&tx, self.config.rules(), entries, &self.erasures).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Gives each dead letter's id, and what can be read of its record.
    pub async fn scan_letters(&self, mut each: impl FnMut(i64, Remains)) -> anyhow::Result<()> {
        let mut last_id = 0;
        loop {
            let tx = self.database.begin(Mode::Lazy).await?;
            let now = tx.now().await?;
            let letters = dead_letters::after(&tx, last_id).await?;
            tx.commit().await?;
            let Some(last) = letters.last() else { return Ok(()) };
            last_id = last.id;
            for letter in letters {
                let Some(record) = letter.record else { continue };
                let source = letter.partition.map_or(Source::Post, |partition| Source::Kafka {
                    incarnation: 0,
                    partition,
                });
                let times = Times {
                    queued: letter.arrived,
                    now,
                };
                let schemas = self.config.catalog.schemas(std::slice::from_ref(&record), times).await;
                let schemas =
                    schemas.map_err(|error| anyhow!("the dead letters cannot be read, so run this again: {error}"))?;
                each(
                    letter.id,
                    self.config
                        .decoder
                        .road(&schemas, source, &record, letter.arrived)
                        .remains(),
                );
            }
        }
    }

    /// Clears the feed and the dead letters, and prints what was found.
    pub async fn finish(mut self) -> anyhow::Result<()> {
        // An earlier run may have recorded carts that are gone by now, and then have been cut short.
        let mut tx = self.database.begin(Mode::Lazy).await?;
        erasures::scan(&mut tx, |erasure| {
            self.erasures.extend([erasure]);
            postgres::Result::Ok(())
        })
        .await?;
        tx.commit().await?;

        self.clear_feed().await?;
        let mut letters = Vec::new();
        let id_field = &self.config.rules().id;
        self.scan_letters(|id, remains| {
            letters.extend(self.erasures.reaches_remains(&remains, id_field).then_some(id));
        })
        .await?;
        let tx = self.database.begin(Mode::Durable).await?;
        let letters = dead_letters::delete(&tx, &letters).await?;
        tx.commit().await?;
        writeln!(
            io::stdout(),
            "{}",
            json!({"carts": self.carts, "dead_letters": letters})
        )?;
        anyhow::ensure!(
            self.has_seen_queue_pass,
            "the queue holds records that could not be looked at: run this again once the pods have caught up"
        );
        Ok(())
    }

    async fn clear_feed(&self) -> postgres::Result<()> {
        let is_erased = |change: &Change| matches!(change, Change::Upsert(cart) if self.erasures.reaches_cart(cart));
        let mut tx = self.database.begin(Mode::Lazy).await?;
        let rows = feed::rows_with(&mut tx, is_erased).await?;
        tx.commit().await?;
        for row in rows {
            let tx = self.database.begin(Mode::Durable).await?;
            feed::strike_out(&tx, &row, is_erased).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

fn erasure_of(id: &str, until: Time) -> Erasure {
    Erasure {
        digest: Digest::of_id(id),
        index: None,
        until,
    }
}
