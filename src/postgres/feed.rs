//! The feed: what each write changed, and the evidence of holes, for caches to follow.
//!
//! A cursor is a snapshot, and following it gives the rows that the next snapshot sees and it did not.
//! So a late commit is never missed, and an unrelated open transaction delays nothing.

use std::collections::VecDeque;
use std::time::Duration;

use super::error::Result;
use super::evidence;
use super::tx::{Epoch, Tx};
use crate::blob::Blob;
use crate::cache::{Position, Stamp};
use crate::event::{Change, Changes};
use crate::holes::Evidence;
use crate::time::Time;

/// The class of the advisory lock that `hold_trims` takes.
const HOLD_LOCK_CLASS: i32 = i32::from_be_bytes(*b"feed");
/// After this long there is a trim even so: the holder may have frozen.
const MAX_HOLD: Duration = Duration::from_secs(3600);
/// A page ends with the row that brings it to this.
const PAGE_BYTES: i32 = 8 << 20;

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
    /// The latest that it has been given.
    as_of: Option<Time>,
}

impl Cursor {
    /// The snapshot's text is `xmin:xmax:running,running`.
    pub fn position(&self) -> Position {
        let numbers = self
            .snapshot
            .split([':', ','])
            .skip(1)
            .filter_map(|number| number.parse::<u64>().ok());
        let mut stamps = numbers.map(|number| Stamp(number as u32));
        Position {
            epoch: self.epoch.0,
            next: stamps.next().unwrap_or_default(),
            running: stamps.collect(),
        }
    }

    pub fn has_as_of(&self) -> bool {
        self.as_of.is_some()
    }

    /// Whether the database's history is unbroken from one to the other.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.epoch == earlier.epoch
    }
}

/// A write, and the blob of its [`Changes`].
pub type FeedRow = (Stamp, Vec<u8>);

/// The changes from one cursor to the next.
pub enum Rows {
    /// Oldest first.
    Here(Vec<FeedRow>),
    /// [`Pages`] has them.
    TooMany,
    /// Only a full load can catch up.
    Gone,
}

/// The store as one snapshot saw it.
pub struct Progress {
    pub cursor: Cursor,
    pub now: Time,
    /// Everything acknowledged before this time is in the snapshot. `None` if no time is known, or no new one.
    pub as_of: Option<Time>,
    /// A task is due, and no pod has claimed it.
    pub work_waits: bool,
    /// When the oldest of the readers' tasks was queued.
    pub oldest_read: Option<Time>,
    pub rows: Rows,
    /// What those rows add.
    pub evidence: Evidence,
}

/// `topic` is the Kafka topic that the as-of time must cover, if any.
pub async fn follow(tx: &Tx, topic: Option<&str>, from: Option<&Cursor>) -> Result<Progress> {
    let from = from.filter(|from| from.epoch == tx.epoch);
    let seen = from.map(|from| from.snapshot.as_str());
    let known_as_of = from.and_then(|from| from.as_of);
    let row = tx.call("follow", &[&topic, &seen, &known_as_of]).await?.swap_remove(0);
    let as_of: Option<Time> = row.get("as_of");
    let cursor = Cursor {
        epoch: tx.epoch,
        snapshot: row.get("snapshot"),
        trims: row.get("trims"),
        as_of: as_of.or(known_as_of),
    };
    // The next trim deletes only rows that were visible before the last, which `from` saw.
    let none_trimmed = from.is_some_and(|from| cursor.trims <= from.trims + 1);
    let pieces: Option<Vec<&[u8]>> = row.get("evidence");
    let now = row.get("now");
    Ok(Progress {
        evidence: Evidence::from_blobs(pieces.unwrap_or_default(), now)?,
        cursor,
        now,
        as_of,
        work_waits: row.get("work_waits"),
        oldest_read: row.get("oldest_read"),
        rows: match row.get::<_, Option<Vec<Vec<u8>>>>("changes") {
            _ if !none_trimmed => Rows::Gone,
            Some(blobs) => Rows::Here(row.get::<_, Vec<Stamp>>("stamps").into_iter().zip(blobs).collect()),
            None => Rows::TooMany,
        },
    })
}

/// The rows after a cursor that have yet to be fetched: each one's transaction and size, oldest first.
#[derive(Default)]
pub struct Pages(VecDeque<(String, i32)>);

impl Pages {
    /// `tx` must keep to the snapshot in which `follow` found too many.
    pub async fn after(tx: &Tx, from: &Cursor) -> Result<Self> {
        hold_trims(tx).await?;
        let sql = "
            SELECT xid::text, octet_length(changes) FROM feed
            WHERE changes IS NOT NULL AND NOT pg_visible_in_snapshot(xid, $1::pg_snapshot) ORDER BY seq";
        let rows = tx.query(sql, &[&from.snapshot.as_str()]).await?;
        Ok(Self(rows.iter().map(|row| (row.get(0), row.get(1))).collect()))
    }

    /// Oldest first.
    pub async fn next(&mut self, tx: &mut Tx) -> Result<Option<Vec<FeedRow>>> {
        let mut xids = Vec::new();
        let mut bytes = 0;
        while bytes < PAGE_BYTES
            && let Some((xid, size)) = self.0.pop_front()
        {
            xids.push(xid);
            bytes += size;
        }
        tx.renew();
        if xids.is_empty() {
            return Ok(None);
        }
        let sql = "SELECT xid::xid AS stamp, changes FROM feed WHERE xid = ANY (string_to_array($1, ',')::xid8[]) ORDER BY seq";
        let rows = tx.query(sql, &[&xids.join(",").as_str()]).await?;
        Ok(Some(
            rows.iter().map(|row| (row.get("stamp"), row.get("changes"))).collect(),
        ))
    }
}

/// Keeps the rows after the transaction's snapshot until it ends, so that it can be followed however long it took.
pub async fn hold_trims(tx: &Tx) -> Result<()> {
    let sql = "SELECT pg_advisory_xact_lock_shared($1, hashtext($2))";
    tx.execute(sql, &[&HOLD_LOCK_CLASS, &tx.schema()]).await?;
    Ok(())
}

/// Deletes the rows that were already visible at the last trim, if that was at least `age` ago and nobody holds them.
pub async fn trim(tx: &Tx, age: Duration) -> Result<u64> {
    let sql = "
        WITH last AS MATERIALIZED (
            SELECT mark FROM epoch
            WHERE marked_at <= now() - make_interval(secs => $1)
              AND (marked_at <= now() - make_interval(secs => $2) OR NOT EXISTS (
                  SELECT FROM pg_locks
                  WHERE locktype = 'advisory' AND classid = $3::oid AND objid = hashtext($4)::oid
                    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())))
            FOR UPDATE
        ), marked AS (
            UPDATE epoch SET trims = trims + 1, mark = pg_current_snapshot(), marked_at = now() FROM last
        )
        DELETE FROM feed USING last WHERE pg_visible_in_snapshot(xid, last.mark) RETURNING evidence";
    let [age, max_hold] = [age, MAX_HOLD].map(|span| span.as_secs_f64());
    let rows = tx
        .query(sql, &[&age, &max_hold, &HOLD_LOCK_CLASS, &tx.schema()])
        .await?;
    evidence::keep(tx, rows.iter().filter_map(|row| row.get("evidence")).collect()).await?;
    Ok(rows.len() as u64)
}

/// The transactions of the rows that have a change for which the test holds.
pub async fn rows_with(tx: &mut Tx, test: impl Fn(&Change) -> bool) -> Result<Vec<String>> {
    let mut xids = Vec::new();
    let sql = "SELECT xid::text, changes FROM feed WHERE changes IS NOT NULL";
    tx.scan(sql, &[], |row| {
        if Changes::from_blob(row.get("changes"))?.carts.iter().any(&test) {
            xids.push(row.get("xid"));
        }
        Result::Ok(())
    })
    .await?;
    Ok(xids)
}

/// Takes those changes out of one row. A later row must already settle what becomes of their carts.
pub async fn strike_out(tx: &Tx, xid: &str, test: impl Fn(&Change) -> bool) -> Result<()> {
    let sql = "SELECT changes FROM feed WHERE xid = $1::xid8 FOR UPDATE";
    let Some(row) = tx.optional(sql, &[&xid]).await? else {
        return Ok(());
    };
    let mut changes = Changes::from_blob(row.get("changes"))?;
    changes.carts.retain(|change| !test(change));
    let sql = "UPDATE feed SET changes = $2 WHERE xid = $1::xid8";
    tx.execute(sql, &[&xid, &changes.to_blob()]).await?;
    Ok(())
}

/// Deletes every row, and keeps their evidence.
pub(super) async fn empty(tx: &Tx) -> Result<()> {
    let sql = "
        WITH gone AS (DELETE FROM feed RETURNING evidence)
        INSERT INTO evidence (evidence) SELECT evidence FROM gone WHERE evidence IS NOT NULL";
    tx.script(sql).await
}
