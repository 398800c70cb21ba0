//! Entries that cannot be opened. Each becomes a dead letter that names the cart, and a hole.

use tokio_postgres::Row;

use super::read::{Damaged, open_entry};
use crate::event::{Change, Changes, Removal};
use crate::holes::{Evidence, Loss};
use crate::postgres::error::Result;
use crate::postgres::tx::Tx;
use crate::postgres::{dead_letters, feed};
use crate::time::Time;

/// The row must be locked, and have `active_at`. A cart that was not active is missing from no answer.
pub(super) async fn note_loss(tx: &Tx, row: &Row, damaged: &Damaged, evidence: &mut Evidence) -> Result<()> {
    if let Some(active_at) = row.get::<_, Option<Time>>("active_at") {
        evidence.add_loss(Loss::Damaged, active_at);
    }
    dead_letters::bury_loss(tx, None, &damaged.to_string(), None).await
}

/// Deletes the entries, unless they have been replaced since. The transaction must not append to the feed again.
pub async fn discard(tx: &Tx, damaged: &[Damaged]) -> Result<()> {
    let ids: Vec<&[u8]> = damaged.iter().map(|damaged| damaged.id.as_bytes()).collect();
    let sql = "SELECT id, entry, active_at FROM carts WHERE id = ANY ($1) ORDER BY id FOR UPDATE";
    let mut evidence = Evidence::default();
    let mut changes = Changes::default();
    for row in tx.query(sql, &[&ids]).await? {
        if let Err(damaged) = open_entry(&row)? {
            note_loss(tx, &row, &damaged, &mut evidence).await?;
            tx.execute("DELETE FROM carts WHERE id = $1", &[&damaged.id.as_bytes()])
                .await?;
            changes.carts.push(Change::Remove(damaged.id, Removal::Deleted));
        }
    }
    feed::append(tx, &changes, &evidence).await
}
