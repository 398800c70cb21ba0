//! The evidence of holes. Each piece comes in a feed row, and moves to `evidence` when that row goes.

use std::time::Duration;

use super::error::Result;
use super::store;
use super::tx::Tx;
use crate::blob::Blob;
use crate::holes::Evidence;

/// All of it, as the transaction sees it.
pub async fn read(tx: &Tx) -> Result<Evidence> {
    let sql = "SELECT evidence FROM evidence UNION ALL SELECT evidence FROM feed WHERE evidence IS NOT NULL";
    let rows = tx.query(sql, &[]).await?;
    let pieces = rows.iter().map(|row| row.get::<_, &[u8]>(0));
    Ok(Evidence::from_blobs(pieces, tx.now().await?)?)
}

/// The same, and no other transaction that calls this gets past it until this one ends.
pub async fn read_for_update(tx: &Tx) -> Result<Evidence> {
    tx.script("LOCK evidence IN SHARE ROW EXCLUSIVE MODE").await?;
    read(tx).await
}

/// Merges the pieces of deleted feed rows with those that the table has, into one row.
pub(super) async fn keep(tx: &Tx, mut pieces: Vec<Vec<u8>>) -> Result<()> {
    if pieces.is_empty() {
        return Ok(());
    }
    let kept = tx.query("DELETE FROM evidence RETURNING evidence", &[]).await?;
    pieces.extend(kept.iter().map(|row| row.get("evidence")));
    insert(tx, &Evidence::from_blobs(pieces, tx.now().await?)?).await
}

/// For a schema that was filled before there was evidence. Without it, the first records after
/// the migration would be judged as the first ever, and what has been collected would not be missed.
pub(super) async fn inherit(tx: &Tx, retention: Duration) -> Result<()> {
    let now = tx.now().await?;
    let sample = store::sample_keys(tx).await?;
    let sample = sample.iter().map(|(path, has_key)| (path.as_str(), *has_key));
    insert(tx, &Evidence::inherited(now - retention, sample)).await
}

async fn insert(tx: &Tx, evidence: &Evidence) -> Result<()> {
    let sql = "INSERT INTO evidence (evidence) VALUES ($1)";
    tx.execute(sql, &[&evidence.to_blob()]).await?;
    Ok(())
}
