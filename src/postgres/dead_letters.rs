//! Dead letters: what could not be read or stored, set aside with its cause.

use std::collections::BTreeMap;

use tokio_postgres::Row;

use super::error::{Error, Result};
use super::param::column;
use super::tx::Tx;
use crate::blob::Blob;
use crate::event::{Batch, Record, Remains, Source};
use crate::time::Time;

/// Past either limit the earlier letters stay, and one more stands for all that are dropped.
const MAX_LETTERS: i64 = 10_000;
const MAX_BYTES: i64 = 256 << 20;
/// In a cause, the values from the record come after this.
const END_OF_GIST: &str = " (";
const OVERFLOW: &str = "the dead letters were full, so refused events were dropped from here on";

/// A record to set aside.
pub struct Letter {
    pub cause: String,
    pub arrived: Time,
    pub source: Source,
    pub record: Record,
    /// To tell whether it has been erased. It is not stored.
    pub remains: Remains,
}

impl Letter {
    /// Its cause, without the values that this quotes from the record.
    pub fn gist(&self) -> &str {
        self.cause.split(END_OF_GIST).next().unwrap_or_default()
    }

    /// A posted event's offset means nothing to its sender.
    fn offset(&self) -> Option<i64> {
        self.source.partition().map(|_| self.record.offset)
    }

    /// A batch of one, so that a replay can queue it as it is.
    fn to_blob(&self) -> Vec<u8> {
        let batch = Batch {
            source: self.source,
            records: vec![self.record.clone()],
        };
        batch.to_blob()
    }
}

/// Stores the letters that there is room for, and returns how many that was.
pub async fn bury(tx: &Tx, letters: &[Letter]) -> Result<usize> {
    if letters.is_empty() {
        return Ok(0);
    }
    let blobs = blobs_that_fit(tx, letters).await?;
    let (kept, dropped) = letters.split_at(blobs.len());
    if let Some(first) = dropped.first() {
        note_overflow(tx, first).await?;
    }
    let sql = r#"
        INSERT INTO dead_letters (arrived_at, partition, "offset", cause, batch)
        SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5)"#;
    let arrived = column(kept, |letter| letter.arrived);
    let partitions = column(kept, |letter| letter.source.partition());
    let offsets = column(kept, Letter::offset);
    let causes = column(kept, |letter| letter.cause.as_bytes());
    tx.execute(sql, &[&arrived, &partitions, &offsets, &causes, &blobs])
        .await?;
    Ok(kept.len())
}

async fn blobs_that_fit(tx: &Tx, letters: &[Letter]) -> Result<Vec<Vec<u8>>> {
    let sql = "SELECT count(*), coalesce(sum(octet_length(batch)), 0) AS bytes FROM dead_letters";
    let stored = tx.one(sql, &[]).await?;
    let mut count: i64 = stored.get("count");
    let mut bytes: i64 = stored.get("bytes");
    let fits = |blob: &Vec<u8>| {
        count += 1;
        bytes += blob.len() as i64;
        count <= MAX_LETTERS && bytes <= MAX_BYTES
    };
    Ok(letters.iter().map(Letter::to_blob).take_while(fits).collect())
}

/// Adds the letter that stands for all that are dropped, unless it is there.
async fn note_overflow(tx: &Tx, first: &Letter) -> Result<()> {
    let sql = r#"
        INSERT INTO dead_letters (arrived_at, partition, "offset", cause)
        SELECT now(), $1, $2, $3 WHERE NOT EXISTS (SELECT FROM dead_letters WHERE position($4 IN cause) = 1)"#;
    let cause = format!("{OVERFLOW} (the first was refused because {})", first.gist());
    let partition = first.source.partition();
    tx.execute(
        sql,
        &[&partition, &first.offset(), &cause.as_bytes(), &OVERFLOW.as_bytes()],
    )
    .await?;
    Ok(())
}

/// Notes records that nobody can read any more, from `at` (a partition and an offset) on.
/// These letters are few and grave, so the limits do not apply.
pub async fn bury_loss(tx: &Tx, at: Option<(i32, i64)>, cause: &str, remains: Option<&[u8]>) -> Result<()> {
    let sql = r#"
        INSERT INTO dead_letters (arrived_at, partition, "offset", cause, batch) VALUES (now(), $1, $2, $3, $4)"#;
    let (partition, offset) = at.unzip();
    tx.execute(sql, &[&partition, &offset, &cause.as_bytes(), &remains])
        .await?;
    Ok(())
}

/// A letter as it is stored.
pub struct Buried {
    pub id: i64,
    pub cause: String,
    pub arrived: Time,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    /// `None` if it was lost, or its blob is damaged.
    pub record: Option<Record>,
}

/// Streams every letter, oldest first.
pub async fn scan<E: From<Error>>(
    tx: &mut Tx,
    mut each: impl FnMut(Buried) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let sql = r#"SELECT id, cause, arrived_at, partition, "offset", batch FROM dead_letters ORDER BY id"#;
    tx.scan(sql, &[], |row| each(buried_in(&row))).await
}

/// The next few letters after the one with this id.
pub async fn after(tx: &Tx, id: i64) -> Result<Vec<Buried>> {
    let sql = r#"SELECT id, cause, arrived_at, partition, "offset", batch FROM dead_letters WHERE id > $1 ORDER BY id LIMIT 50"#;
    Ok(tx.query(sql, &[&id]).await?.iter().map(buried_in).collect())
}

fn buried_in(row: &Row) -> Buried {
    let blob: Option<&[u8]> = row.get("batch");
    Buried {
        id: row.get("id"),
        cause: String::from_utf8_lossy(row.get("cause")).into_owned(),
        arrived: row.get("arrived_at"),
        partition: row.get("partition"),
        offset: row.get("offset"),
        record: blob.and_then(|blob| Batch::from_blob(blob).ok()?.records.pop()),
    }
}

/// For each letter's id, whether it has a payload to replay.
pub async fn replayable(tx: &Tx) -> Result<BTreeMap<i64, bool>> {
    let sql = "SELECT id, batch IS NOT NULL AS has_payload FROM dead_letters";
    let rows = tx.query(sql, &[]).await?;
    Ok(rows.iter().map(|row| (row.get("id"), row.get("has_payload"))).collect())
}

/// A cause without the values that it quotes from payloads, and how many letters have it.
#[derive(Clone, serde::Serialize)]
pub struct Cause {
    pub cause: String,
    pub count: i64,
}

pub async fn commonest_causes(tx: &Tx) -> Result<Vec<Cause>> {
    let sql = "
        SELECT substring(cause FOR position($1 IN cause || $1) - 1) AS gist, count(*)
        FROM dead_letters GROUP BY gist ORDER BY count(*) DESC, gist LIMIT 10";
    let rows = tx.query(sql, &[&END_OF_GIST.as_bytes()]).await?;
    let causes = rows.iter().map(|row| Cause {
        cause: String::from_utf8_lossy(row.get("gist")).into_owned(),
        count: row.get("count"),
    });
    Ok(causes.collect())
}

/// Turns letters into tasks that keep their place in the order and their time of arrival.
pub async fn replay(tx: &Tx, ids: &[i64]) -> Result<u64> {
    let sql = "
        WITH raised AS (DELETE FROM dead_letters WHERE id = ANY ($1) AND batch IS NOT NULL RETURNING arrived_at, batch)
        INSERT INTO tasks (arrived_at, size, batch) SELECT arrived_at, octet_length(batch), batch FROM raised";
    tx.execute(sql, &[&ids]).await
}

pub async fn delete(tx: &Tx, ids: &[i64]) -> Result<u64> {
    tx.execute("DELETE FROM dead_letters WHERE id = ANY ($1)", &[&ids])
        .await
}

pub async fn delete_old(tx: &Tx) -> Result<u64> {
    let sql = "DELETE FROM dead_letters WHERE buried_at < now() - interval '7 days'";
    tx.execute(sql, &[]).await
}
