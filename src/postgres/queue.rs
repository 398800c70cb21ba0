//! The task queue: durable, unordered, and drained by every pod.

use std::time::Duration;

use super::{Result, Tx};
use crate::blob::{Blob, BlobError};
use crate::event::Batch;
use crate::time::Time;

/// A batch, compressed for the queue.
pub struct Packed {
    size: i32,
    blob: Vec<u8>,
}

impl From<&Batch> for Packed {
    fn from(batch: &Batch) -> Self {
        Self {
            size: batch.size().try_into().unwrap_or(i32::MAX),
            blob: batch.to_blob(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskId {
    serial: i64,
    token: String,
}

/// The worker that holds a lease.
#[derive(Clone, Copy)]
pub struct Holder(pub i64);

pub struct Task {
    pub id: TaskId,
    pub arrived: Time,
    /// Writes that failed for any reason. A task with any is claimed and written alone.
    pub retries: i32,
    /// Writes that failed for what may be a reason of its own.
    pub failures: i32,
    pub blob: Vec<u8>,
    base_offset: i64,
}

impl Task {
    pub fn batch(&self) -> std::result::Result<Batch, BlobError> {
        let mut batch = Batch::from_blob(&self.blob)?;
        batch
            .records
            .iter_mut()
            .for_each(|record| record.offset += self.base_offset);
        Ok(batch)
    }
}

/// A partition's step from one position to another, and the records between them, if there are any.
pub struct Advance {
    pub incarnation: i64,
    pub partition: i32,
    pub from: i64,
    pub to: i64,
    pub records: Option<Packed>,
}

/// For each, moves the position and queues the records, or does neither and returns false if the
/// position is not `from`. That one condition fences a reader that has lost its partition, and
/// notices a database that went back in time.
pub async fn advance(tx: &Tx<'_>, advances: &[Advance]) -> Result<Vec<bool>> {
    let (incarnations, partitions): (Vec<_>, Vec<_>) =
        advances.iter().map(|step| (step.incarnation, step.partition)).unzip();
    let (from, to): (Vec<_>, Vec<_>) = advances.iter().map(|step| (step.from, step.to)).unzip();
    let records = advances
        .iter()
        .map(|step| step.records.as_ref().map(|packed| (packed.size, &packed.blob[..])));
    let (sizes, blobs): (Vec<_>, Vec<_>) = records.map(Option::unzip).unzip();
    let rows = tx
        .call("advance", &[&incarnations, &partitions, &from, &to, &sizes, &blobs])
        .await?;
    let moved: Vec<i32> = rows[0].get(0);
    Ok((1..).zip(advances).map(|(nth, _)| moved.contains(&nth)).collect())
}

/// Queues one request's events, whose offsets count from 0, after all that were posted before.
pub async fn enqueue_posted(tx: &Tx<'_>, batches: &[Packed]) -> Result<()> {
    let (sizes, blobs) = columns(batches);
    tx.execute(
        "INSERT INTO tasks (base_offset, size, batch) SELECT (SELECT nextval('posts')), unnest($1), unnest($2)",
        &[&sizes, &blobs],
    )
    .await?;
    Ok(())
}

fn columns(batches: &[Packed]) -> (Vec<i32>, Vec<&[u8]>) {
    batches.iter().map(|packed| (packed.size, &packed.blob[..])).unzip()
}

pub struct Claim {
    pub tasks: Vec<Task>,
    /// Further tasks are due.
    pub more: bool,
}

/// Leases some of the oldest due tasks.
pub async fn claim(tx: &Tx<'_>, holder: Holder) -> Result<Claim> {
    let rows = tx.call("claim", &[&holder.0]).await?;
    let task = |row: tokio_postgres::Row| Task {
        id: TaskId {
            serial: row.get(0),
            token: row.get(1),
        },
        arrived: row.get(2),
        retries: row.get(3),
        failures: row.get(4),
        blob: row.get(5),
        base_offset: row.get(6),
    };
    let more = rows.first().is_some_and(|row| row.get(7));
    Ok(Claim {
        tasks: rows.into_iter().map(task).collect(),
        more,
    })
}

fn keys<'a>(tasks: impl IntoIterator<Item = &'a TaskId>) -> (Vec<i64>, Vec<&'a str>) {
    tasks.into_iter().map(|task| (task.serial, task.token.as_str())).unzip()
}

/// Deletes the tasks, and returns those that nobody else has finished.
pub async fn finish(tx: &Tx<'_>, tasks: impl IntoIterator<Item = &TaskId>) -> Result<Vec<TaskId>> {
    let (serials, tokens) = keys(tasks);
    let rows = tx
        .query(
            "DELETE FROM tasks
             WHERE id = ANY (ARRAY(
                 SELECT id FROM tasks WHERE id = ANY ($1) AND token::text = ANY ($2) ORDER BY id FOR UPDATE))
             RETURNING id, token::text",
            &[&serials, &tokens],
        )
        .await?;
    Ok(rows
        .iter()
        .map(|row| TaskId {
            serial: row.get(0),
            token: row.get(1),
        })
        .collect())
}

/// Gives the tasks back, to be tried after `delay`.
pub async fn retry(
    tx: &Tx<'_>,
    tasks: impl IntoIterator<Item = &TaskId>,
    own_fault: bool,
    delay: Duration,
) -> Result<()> {
    let (serials, tokens) = keys(tasks);
    tx.execute(
        "UPDATE tasks
         SET due_at = now() + make_interval(secs => $4), holder = NULL,
             retries = retries + 1, failures = failures + $3::integer
         WHERE id = ANY ($1) AND token::text = ANY ($2)",
        &[&serials, &tokens, &own_fault, &delay.as_secs_f64()],
    )
    .await?;
    Ok(())
}

/// Replaces a task by its parts, which hold back freshness just as it did.
pub async fn split(tx: &Tx<'_>, task: &TaskId, parts: &[Packed]) -> Result<()> {
    let (sizes, blobs) = columns(parts);
    tx.execute(
        "WITH whole AS (DELETE FROM tasks WHERE id = $1 AND token::text = $2 RETURNING *)
         INSERT INTO tasks (incarnation, partition, first_offset, arrived_at, queued_at, retries, failures, size, batch)
         SELECT incarnation, partition, first_offset, arrived_at, queued_at, retries, 1, unnest($3), unnest($4) FROM whole",
        &[&task.serial, &task.token.as_str(), &sizes, &blobs],
    )
    .await?;
    Ok(())
}

/// Ends these workers' leases, so that nobody has to wait them out.
pub async fn release(tx: &Tx<'_>, holders: &[Holder]) -> Result<()> {
    tx.execute(
        "UPDATE tasks SET due_at = now(), holder = NULL
         WHERE id = ANY (ARRAY(SELECT id FROM tasks WHERE holder = ANY ($1) FOR UPDATE SKIP LOCKED))",
        &[&Vec::from_iter(holders.iter().map(|holder| holder.0))],
    )
    .await
    .map(drop)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub tasks: i64,
    /// Before compression.
    pub bytes: i64,
    pub oldest: Duration,
}

impl Backlog {
    /// While it is, readers pause and posts are refused.
    pub fn is_full(&self) -> bool {
        self.tasks >= 10_000 || self.bytes >= 256 << 20
    }
}

pub async fn backlog(tx: &Tx<'_>) -> Result<Backlog> {
    let row = tx
        .one(
            "SELECT count(*), coalesce(sum(size), 0), now(), coalesce(min(queued_at), now()) FROM tasks",
            &[],
        )
        .await?;
    Ok(Backlog {
        tasks: row.get(0),
        bytes: row.get(1),
        oldest: row.get::<_, Time>(2).since(row.get(3)),
    })
}
