//! What all pods have in common, in one call.

use super::error::Result;
use super::ledger::{Ledger, ledger_in};
use super::queue::Backlog;
use super::tx::Tx;

pub struct Overview {
    pub ledger: Ledger,
    pub backlog: Backlog,
    pub dead_letters: i64,
}

pub async fn read(tx: &Tx) -> Result<Overview> {
    let row = tx.call("overview", &[&true]).await?.swap_remove(0);
    let ledger = ledger_in(&row, tx.epoch)?;
    Ok(Overview {
        backlog: Backlog {
            tasks: row.get("tasks"),
            bytes: row.get("task_bytes"),
            oldest: ledger.now.since(row.get("oldest_task")),
        },
        dead_letters: row.get("dead_letters"),
        ledger,
    })
}

/// Without the counts, which take a while when there is much to count.
pub async fn ledger(tx: &Tx) -> Result<Ledger> {
    ledger_in(&tx.call("overview", &[&false]).await?[0], tx.epoch)
}
