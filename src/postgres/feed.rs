//! The feed: what each write changed, and the evidence of holes, for caches to follow.
//!
//! A cursor is a snapshot, and following it gives the rows that the next snapshot sees and it did not.
//! So a late commit is never missed, and an unrelated open transaction delays nothing.

use std::time::Duration;

use super::error::Result;
use super::evidence;
use super::tx::{Epoch, Tx};
use crate::blob::Blob;
use crate::event::Changes;
use crate::holes::Evidence;
use crate::time::Time;

/// A transaction may append once. Does nothing if both are empty.
pub(super) async fn append(tx: &Tx, changes: &Changes, evidence: &Evidence) -> Result<()> {
    let changes = (!changes.carts.is_empty()).then(|| changes.to_blob());
    let evidence = (!evidence.is_empty()).then(|| evidence.to_blob());
    if changes.is_some() || evidence.is_some() {
        let sql = "INSERT INTO feed (changes, evidence) VALUES ($1, $2)";
        tx.execute(sql, &[&changes, &evidence]).await?;
    }
    Ok(())
}

/// For a transaction that writes no cart. It may append once.
pub async fn append_evidence(tx: &Tx, evidence: &Evidence) -> Result<()> {
    append(tx, &Changes::default(), evidence).await
}

/// How far the feed has been followed.
#[derive(Clone)]
pub struct Cursor {
    epoch: Epoch,
    snapshot: String,
    trims: i64,
}

impl Cursor {
    /// Whether the database's history is unbroken from one to the other.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.epoch == earlier.epoch
    }
}

/// The store as one snapshot saw it.
pub struct Progress {
    pub cursor: Cursor,
    pub now: Time,
    /// Everything acknowledged before this time is in the snapshot.
    pub as_of: Option<Time>,
    /// A task is due, and no pod has claimed it.
    pub work_waits: bool,
    /// Blobs of [`Changes`], oldest first. `None` if only a full load can catch up.
    pub rows: Option<Vec<Vec<u8>>>,
    /// What those rows add.
    pub evidence: Evidence,
}

/// `topic` is the Kafka topic that the as-of time must cover, if any.
pub async fn follow(tx: &Tx, topic: Option<&str>, from: Option<&Cursor>) -> Result<Progress> {
    let from = from.filter(|from| from.epoch == tx.epoch);
    let seen = from.map(|from| from.snapshot.as_str());
    let row = tx.call("follow", &[&topic, &seen]).await?.swap_remove(0);
    let cursor = Cursor {
        epoch: tx.epoch,
        snapshot: row.get("snapshot"),
        trims: row.get("trims"),
    };
    // The next trim deletes only rows that were visible before the last, which `from` saw.
    let none_trimmed = from.is_some_and(|from| cursor.trims <= from.trims + 1);
    let pieces: Option<Vec<&[u8]>> = row.get("evidence");
    Ok(Progress {
        evidence: Evidence::from_blobs(pieces.unwrap_or_default())?,
        cursor,
        now: row.get("now"),
        as_of: row.get("as_of"),
        work_waits: row.get("work_waits"),
        rows: if none_trimmed { row.get("changes") } else { None },
    })
}

/// Deletes the rows that were already visible at the last trim, if that was at least `age` ago.
pub async fn trim(tx: &Tx, age: Duration) -> Result<u64> {
    let sql = "
        WITH last AS MATERIALIZED (
            SELECT mark FROM epoch WHERE marked_at <= now() - make_interval(secs => $1) FOR UPDATE
        ), marked AS (
            UPDATE epoch SET trims = trims + 1, mark = pg_current_snapshot(), marked_at = now() FROM last
        )
        DELETE FROM feed USING last WHERE pg_visible_in_snapshot(xid, last.mark) RETURNING evidence";
    let rows = tx.query(sql, &[&age.as_secs_f64()]).await?;
    evidence::keep(tx, rows.iter().filter_map(|row| row.get("evidence")).collect()).await?;
    Ok(rows.len() as u64)
}

/// Deletes every row, and keeps their evidence.
pub(super) async fn empty(tx: &Tx) -> Result<()> {
    let sql = "
        WITH gone AS (DELETE FROM feed RETURNING evidence)
        INSERT INTO evidence (evidence) SELECT evidence FROM gone WHERE evidence IS NOT NULL";
    tx.script(sql).await
}
