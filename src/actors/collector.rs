//! Deletes what nobody will ask for, in bounded steps, on one pod at a time.

use std::sync::Arc;
use std::time::Duration;

use super::Shared;
use super::supervisor::{Job, Pause};
use crate::postgres::{Mode, dead_letters, feed, ledger, upkeep};

/// Feed rows live between one and two of these. A pod that is away longer loads in full.
const TRIM_EVERY: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_secs(5);

pub struct Collector {
    shared: Arc<Shared>,
}

impl Collector {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }
}

impl Job for Collector {
    const NAME: &str = "collector";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        let Shared {
            config,
            database,
            metrics,
            ..
        } = &*self.shared;
        let _timer = metrics.stage_duration(Self::NAME).start_timer();
        let (mut deleted, mut unfinished, mut vacuum) = (Vec::new(), false, false);

        let tx = database.begin(Mode::Lazy).await?;
        if upkeep::become_collector(&tx).await? {
            deleted.push(("feed", feed::trim(&tx, TRIM_EVERY).await?));
            deleted.push(("probes", ledger::prune_probes(&tx).await?));
            vacuum = upkeep::needs_vacuum(&tx).await?;
            // Last, because writers wait for the rows that it locks.
            if let Some(step) =
                upkeep::collect_carts(&tx, config.store.gc_every, config.store.retention, config.cache.window).await?
            {
                deleted.push(("carts", step.deleted));
                unfinished = step.unfinished;
                if !unfinished {
                    deleted.push(("dead_letters", dead_letters::delete_old(&tx).await?));
                }
            }
        }
        tx.commit().await?;

        deleted
            .into_iter()
            .for_each(|(table, rows)| metrics.rows_collected.with_label_values(&[table]).inc_by(rows));
        if vacuum {
            upkeep::vacuum(database).await?;
        }
        Ok(Pause::up_to(if unfinished {
            Duration::from_millis(50)
        } else {
            TICK.min(config.store.gc_every)
        }))
    }
}
