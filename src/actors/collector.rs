//! Deletes what nobody will ask for, in bounded steps, on one pod at a time.

use std::time::Duration;

use crate::metrics;
use crate::postgres::upkeep::{self, Collection};
use crate::postgres::{Database, Mode, Result, Tx, dead_letters, feed, ledger, store};
use crate::runtime::{Job, Pause};

/// Feed rows live between one and two of these. A pod that is away longer loads in full.
const TRIM_EVERY: Duration = Duration::from_secs(30);
const BETWEEN_TURNS: Duration = Duration::from_secs(5);
const BETWEEN_STEPS: Duration = Duration::from_millis(50);

pub struct Collector {
    pub database: Database,
    pub collection: Collection,
    pub metrics: metrics::Collector,
}

#[derive(Default)]
pub struct State {
    has_more_steps: bool,
}

/// What one transaction did, and what it left to do.
#[derive(Default)]
struct Collected {
    rows_by_table: Vec<(&'static str, u64)>,
    has_more_steps: bool,
    needs_vacuum: bool,
}

impl Collector {
    async fn collect(&self, tx: &Tx, rest: Duration) -> Result<Collected> {
        let mut collected = Collected::default();
        if !upkeep::become_collector(tx, rest).await? {
            return Ok(collected);
        }
        let rows = &mut collected.rows_by_table;
        rows.push(("feed", feed::trim(tx, TRIM_EVERY).await?));
        rows.push(("probes", ledger::prune_probes(tx).await?));
        collected.needs_vacuum = upkeep::needs_vacuum(tx).await?;
        // Last, because writers wait for the rows that these lock.
        let (keys, has_more_keys) = store::forget_keys(tx, self.collection.removal_retention()).await?;
        rows.push(("record_keys", keys));
        collected.has_more_steps = has_more_keys;
        if let Some(step) = upkeep::collect_carts(tx, self.collection).await? {
            rows.push(("carts", step.deleted));
            collected.has_more_steps |= step.unfinished;
            if !step.unfinished {
                rows.push(("dead_letters", dead_letters::delete_old(tx).await?));
            }
        }
        Ok(collected)
    }
}

impl Job for Collector {
    const NAME: &str = "collector";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let _timer = self.metrics.duration.start_timer();
        let tx = self.database.begin(Mode::Lazy).await?;
        let between_turns = BETWEEN_TURNS.min(self.collection.every);
        // One pod's turn serves all. Its own next one must never seem too soon.
        let rest = if state.has_more_steps {
            Duration::ZERO
        } else {
            between_turns * 9 / 10
        };
        let collected = self.collect(&tx, rest).await?;
        tx.commit().await?;
        state.has_more_steps = collected.has_more_steps;

        for (table, rows) in collected.rows_by_table {
            self.metrics.rows.with_label_values(&[table]).inc_by(rows);
        }
        if collected.needs_vacuum {
            upkeep::vacuum(&self.database).await?;
        }
        if collected.has_more_steps {
            return Ok(Pause::exactly(BETWEEN_STEPS));
        }
        Ok(Pause::exactly(between_turns))
    }
}
