//! The record of what has been erased.
//!
//! A write holds a shared lock from when it looks here, and an erasure takes that alone. So each write either ends
//! before the erasure, which then finds its carts, or knows of it.

use tokio_postgres::Row;

use super::error::{Error, Result};
use super::param::column;
use super::tx::Tx;
use crate::event::{Digest, Erasure, Erasures, IndexFields};
use crate::time::Time;

const LOCK_CLASS: i32 = i32::from_be_bytes(*b"eras");

/// How far the erasures reach.
pub struct Horizon {
    /// Nothing later than this is erased.
    pub until: Time,
    /// It has none of them yet.
    pub erasures: Erasures,
}

/// For a write. It must be the first thing that the transaction locks. `None` if nothing has ever been erased.
pub async fn hold(tx: &Tx) -> Result<Option<Horizon>> {
    let sql = "SELECT until, index_fields FROM hold_erasures($1, $2)";
    let rows = tx.query(sql, &[&LOCK_CLASS, &tx.schema()]).await?;
    let Some(until) = rows.iter().map(|row| Time(row.get("until"))).max() else {
        return Ok(None);
    };
    let indexes = rows.iter().filter_map(|row| index_in(row).transpose());
    let erasures = Erasures::by(indexes.collect::<Result<_>>()?);
    Ok(Some(Horizon { until, erasures }))
}

/// Waits for the writes that are under way, and keeps out new ones until the transaction ends.
pub async fn stop_writes(tx: &Tx) -> Result<()> {
    let sql = "SELECT pg_advisory_xact_lock($1, hashtext($2))";
    tx.execute(sql, &[&LOCK_CLASS, &tx.schema()]).await?;
    Ok(())
}

/// Call `stop_writes` first.
pub async fn record(tx: &Tx, erasures: &[Erasure]) -> Result<()> {
    let sql = "
        WITH given AS (
            SELECT * FROM unnest($1, $2, $3) AS given(until, digest, index_fields)
        ), each_one AS (
            INSERT INTO erasures AS stored (until, digest, index_fields)
            SELECT max(until), digest, min(index_fields) FROM given GROUP BY digest
            ON CONFLICT (digest) DO UPDATE SET until = greatest(stored.until, excluded.until)
        )
        INSERT INTO erased_indexes AS stored (until, index_fields)
        SELECT max(until), index_fields FROM given GROUP BY index_fields
        ON CONFLICT (index_fields) DO UPDATE SET until = greatest(stored.until, excluded.until)";
    let times = column(erasures, |erasure| erasure.until.0);
    let digests = column(erasures, |erasure| &erasure.digest.0[..]);
    let indexes = column(erasures, |erasure| serde_json::json!(erasure.index).to_string());
    tx.execute(sql, &[&times, &digests, &column(&indexes, String::as_str)])
        .await?;
    Ok(())
}

/// Those that have these digests.
pub async fn find(tx: &Tx, digests: &[Digest]) -> Result<Vec<Erasure>> {
    let sql = "SELECT until, digest, index_fields FROM erasures WHERE digest = ANY ($1)";
    let rows = tx.query(sql, &[&column(digests, |digest| &digest.0[..])]).await?;
    rows.iter().map(erasure_in).collect()
}

/// Streams them all.
pub async fn scan<E: From<Error>>(
    tx: &mut Tx,
    mut each: impl FnMut(Erasure) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let sql = "SELECT until, digest, index_fields FROM erasures";
    tx.scan(sql, &[], |row| each(erasure_in(&row)?)).await
}

fn index_in(row: &Row) -> Result<Option<IndexFields>> {
    serde_json::from_str(row.get("index_fields")).map_err(Error::unavailable)
}

fn erasure_in(row: &Row) -> Result<Erasure> {
    let digest = row.get::<_, &[u8]>("digest").try_into();
    Ok(Erasure {
        digest: Digest(digest.map_err(Error::unavailable)?),
        index: index_in(row)?,
        until: Time(row.get("until")),
    })
}
