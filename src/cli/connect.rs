//! How the commands that are not a pod reach the store.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use crate::config::Config;
use crate::postgres::queue::{self, Tasks};
use crate::postgres::{Access, Database, Mode, Tx};

const MAX_WAIT_FOR_QUEUE: Duration = Duration::from_secs(15);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub(super) fn connect(config: &Config) -> anyhow::Result<Database> {
    Ok(config.database(Access::Tool, Handle::current())?)
}

pub(super) async fn begin(config: &Config, mode: Mode) -> anyhow::Result<Tx> {
    Ok(connect(config)?.begin(mode).await?)
}

/// Waits a while for the pods to write the tasks that are queued now. Returns whether they have.
pub(super) async fn wait_for_queue(database: &Database, tasks: Tasks) -> anyhow::Result<bool> {
    let began = Instant::now();
    let mut tx = database.begin(Mode::Lazy).await?;
    let asked = tx.now().await?;
    loop {
        let are_waiting = queue::has_any_before(&tx, tasks, asked).await?;
        tx.commit().await?;
        if !are_waiting || began.elapsed() > MAX_WAIT_FOR_QUEUE {
            return Ok(!are_waiting);
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
        tx = database.begin(Mode::Lazy).await?;
    }
}
