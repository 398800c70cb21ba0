//! Dead letters: what could not be read or stored, set aside with its cause.

use super::{Result, Tx};
use crate::blob::Blob;
use crate::event::{Batch, Record, Source};
use crate::time::Time;

/// Past either limit the earlier letters stay, and one more stands for all that are dropped.
const MAX_LETTERS: i64 = 10_000;
const MAX_BYTES: i64 = 256 << 20;
const OVERFLOW: &str = "the dead letters were full, so refused events were dropped from here on";

pub struct Letter {
    pub cause: String,
    pub arrived: Time,
    pub source: Source,
    pub record: Record,
}

impl Letter {
    fn offset(&self) -> Option<i64> {
        self.source.partition().map(|_| self.record.offset)
    }
}

/// Stores the letters that there is room for, and returns how many that was.
pub async fn bury(tx: &Tx<'_>, letters: &[Letter]) -> Result<usize> {
    if letters.is_empty() {
        return Ok(0);
    }
    let row = tx
        .one(
            "SELECT count(*), coalesce(sum(octet_length(batch)), 0) FROM dead_letters",
            &[],
        )
        .await?;
    let (count, mut bytes): (i64, i64) = (row.get(0), row.get(1));
    let batches: Vec<_> = (letters.iter().zip(count..MAX_LETTERS))
        .map(|(letter, _)| {
            Batch {
                source: letter.source,
                records: vec![letter.record.clone()],
            }
            .to_blob()
        })
        .take_while(|blob| {
            bytes += blob.len() as i64;
            bytes <= MAX_BYTES
        })
        .collect();
    let (letters, dropped) = letters.split_at(batches.len());
    if let Some(first) = dropped.first() {
        let cause = format!("{OVERFLOW} (the first was refused because {})", first.cause);
        tx.execute(
            r#"INSERT INTO dead_letters (arrived_at, partition, "offset", cause)
               SELECT now(), $1, $2, $3 WHERE NOT EXISTS (SELECT FROM dead_letters WHERE position($4 IN cause) = 1)"#,
            &[
                &first.source.partition(),
                &first.offset(),
                &cause.as_bytes(),
                &OVERFLOW.as_bytes(),
            ],
        )
        .await?;
    }
    let arrived: Vec<_> = letters.iter().map(|letter| letter.arrived).collect();
    let partitions: Vec<_> = letters.iter().map(|letter| letter.source.partition()).collect();
    let offsets: Vec<_> = letters.iter().map(Letter::offset).collect();
    let causes: Vec<_> = letters.iter().map(|letter| letter.cause.as_bytes()).collect();
    tx.execute(
        r#"INSERT INTO dead_letters (arrived_at, partition, "offset", cause, batch)
           SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5)"#,
        &[&arrived, &partitions, &offsets, &causes, &batches],
    )
    .await?;
    Ok(letters.len())
}

/// Notes records that nobody can read any more, from `at` (a partition and an offset) on.
/// These letters are few and grave, so the limits do not apply.
pub async fn bury_loss(tx: &Tx<'_>, at: Option<(i32, i64)>, cause: &str, remains: Option<&[u8]>) -> Result<()> {
    let (partition, offset) = at.unzip();
    tx.execute(
        r#"INSERT INTO dead_letters (arrived_at, partition, "offset", cause, batch) VALUES (now(), $1, $2, $3, $4)"#,
        &[&partition, &offset, &cause.as_bytes(), &remains],
    )
    .await
    .map(drop)
}

pub struct Buried {
    pub id: i64,
    pub cause: String,
    pub arrived: Time,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    pub record: Option<Record>,
}

/// Streams every letter, oldest first.
pub async fn scan(tx: &mut Tx<'_>, mut each: impl FnMut(Buried) -> Result<()>) -> Result<()> {
    tx.scan(
        r#"SELECT id, cause, arrived_at, partition, "offset", batch FROM dead_letters ORDER BY id"#,
        &[],
        |row| {
            let batch = row
                .get::<_, Option<&[u8]>>(5)
                .and_then(|blob| Batch::from_blob(blob).ok());
            each(Buried {
                id: row.get(0),
                cause: String::from_utf8_lossy(row.get(1)).into_owned(),
                arrived: row.get(2),
                partition: row.get(3),
                offset: row.get(4),
                record: batch.and_then(|mut batch| batch.records.pop()),
            })
        },
    )
    .await
}

/// Each letter's id, and whether it has a payload to replay.
pub async fn ids(tx: &Tx<'_>) -> Result<Vec<(i64, bool)>> {
    let rows = tx
        .query("SELECT id, batch IS NOT NULL FROM dead_letters ORDER BY id", &[])
        .await?;
    Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
}

/// The commonest causes and their counts, without the values that they quote from payloads.
pub async fn causes(tx: &Tx<'_>) -> Result<Vec<(String, i64)>> {
    let rows = tx
        .query(
            "SELECT substring(cause FOR position(' (' IN cause || ' ('::bytea) - 1) AS gist, count(*)
             FROM dead_letters GROUP BY gist ORDER BY count(*) DESC, gist LIMIT 10",
            &[],
        )
        .await?;
    Ok(rows
        .iter()
        .map(|row| (String::from_utf8_lossy(row.get(0)).into_owned(), row.get(1)))
        .collect())
}

pub async fn count(tx: &Tx<'_>) -> Result<i64> {
    Ok(tx.one("SELECT count(*) FROM dead_letters", &[]).await?.get(0))
}

/// Turns letters into tasks that keep their place in the order and their time of arrival.
pub async fn replay(tx: &Tx<'_>, ids: &[i64]) -> Result<u64> {
    tx.execute(
        "WITH raised AS (DELETE FROM dead_letters WHERE id = ANY ($1) AND batch IS NOT NULL RETURNING arrived_at, batch)
         INSERT INTO tasks (arrived_at, size, batch) SELECT arrived_at, octet_length(batch), batch FROM raised",
        &[&ids.to_vec()],
    )
    .await
}

pub async fn delete(tx: &Tx<'_>, ids: &[i64]) -> Result<u64> {
    tx.execute("DELETE FROM dead_letters WHERE id = ANY ($1)", &[&ids.to_vec()])
        .await
}

pub async fn delete_old(tx: &Tx<'_>) -> Result<u64> {
    tx.execute(
        "DELETE FROM dead_letters WHERE buried_at < now() - interval '7 days'",
        &[],
    )
    .await
}
