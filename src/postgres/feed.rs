//! The feed: what each write changed, for caches to follow.
//!
//! A cursor is a snapshot, and the news are the rows that the next snapshot sees and it did not.
//! So a late commit is never missed, and an unrelated open transaction delays nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::database::Epoch;
use super::{Result, Tx};
use crate::blob::Blob;
use crate::event::Change;
use crate::time::Time;

/// One feed row.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct News {
    /// The time of the newest event behind it.
    pub newest: Time,
    pub changes: Vec<Change>,
}

impl Blob for News {
    const FORMAT: u8 = 1;
    const COMPRESSED: bool = true;
}

pub(super) async fn append(tx: &Tx<'_>, news: &News) -> Result<()> {
    tx.execute("INSERT INTO feed (changes) VALUES ($1)", &[&news.to_blob()])
        .await
        .map(drop)
}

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
    /// Blobs of [`News`], oldest first. `None` if only a full load can catch up.
    pub news: Option<Vec<Vec<u8>>>,
}

/// `topic` is the Kafka topic that the as-of time must cover, if any.
pub async fn follow(tx: &Tx<'_>, topic: Option<&str>, from: Option<&Cursor>) -> Result<Progress> {
    let from = from.filter(|from| from.epoch == tx.epoch());
    let seen = from.map(|from| from.snapshot.as_str());
    let row = tx.call("follow", &[&topic, &seen]).await?.swap_remove(0);
    let cursor = Cursor {
        epoch: tx.epoch(),
        snapshot: row.get(0),
        trims: row.get(1),
    };
    // The next trim deletes only rows that were visible before the last, which `from` saw.
    let unbroken = from.is_some_and(|from| cursor.trims <= from.trims + 1);
    let news = if unbroken { row.get(5) } else { None };
    Ok(Progress {
        cursor,
        now: row.get(2),
        as_of: row.get(3),
        work_waits: row.get(4),
        news,
    })
}

/// Deletes the rows that were already visible at the last trim, if that was at least `age` ago.
pub async fn trim(tx: &Tx<'_>, age: Duration) -> Result<u64> {
    tx.execute(
        "WITH last AS MATERIALIZED (
             SELECT mark FROM epoch WHERE marked_at <= now() - make_interval(secs => $1) FOR UPDATE
         ), marked AS (
             UPDATE epoch SET trims = trims + 1, mark = pg_current_snapshot(), marked_at = now() FROM last
         )
         DELETE FROM feed USING last WHERE pg_visible_in_snapshot(xid, last.mark)",
        &[&age.as_secs_f64()],
    )
    .await
}
