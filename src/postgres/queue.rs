//! The task queue: durable, unordered, and drained by every pod.

use std::time::Duration;

use tokio_postgres::Row;

use super::error::Result;
use super::param::column;
use super::tx::Tx;
use crate::blob::{Blob, BlobError};
use crate::event::{Batch, Mark, Source};
use crate::time::Time;

/// A batch, compressed for the queue.
pub struct NewTask {
    /// Before compression.
    size: i32,
    blob: Vec<u8>,
}

impl From<&Batch> for NewTask {
    fn from(batch: &Batch) -> Self {
        Self {
            size: batch.size().try_into().unwrap_or(i32::MAX),
            blob: batch.to_blob(),
        }
    }
}

impl NewTask {
    pub fn compressed_bytes(&self) -> usize {
        self.blob.len()
    }
}

/// A restored database gives out serial numbers again, so a task is also known by a random token.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TaskId {
    serial: i64,
    token: String,
}

impl TaskId {
    fn of(row: &Row) -> Self {
        Self {
            serial: row.get("id"),
            token: row.get("token"),
        }
    }
}

/// The worker that holds a lease.
#[derive(Clone, Copy)]
pub struct Holder(i64);

impl Holder {
    pub fn random() -> Self {
        Self(fastrand::i64(..))
    }
}

/// A task that has been claimed.
pub struct Task {
    pub id: TaskId,
    pub arrived: Time,
    /// Writes that failed for any reason. A task with any is claimed and written alone.
    pub retries: i32,
    /// Writes that failed for what may be a reason of its own.
    pub failures: i32,
    pub blob: Vec<u8>,
    base_offset: i64,
    holds_partition: bool,
}

impl Task {
    /// Whether its Kafka records come from the dead letters, and not from a reader. `source` is its batch's.
    pub fn is_replay(&self, source: Source) -> bool {
        source != Source::Post && !self.holds_partition
    }

    pub fn batch(&self) -> std::result::Result<Batch, BlobError> {
        let mut batch = Batch::from_blob(&self.blob)?;
        for record in &mut batch.records {
            record.offset += self.base_offset;
        }
        Ok(batch)
    }
}

/// A partition's step from one position to another, and the records between them, if there are any.
pub struct Advance {
    pub incarnation: i64,
    pub partition: i32,
    pub from: i64,
    pub to: Mark,
    pub records: Option<NewTask>,
}

pub struct Advanced {
    /// For each advance, whether its position was `from`.
    pub moved: Vec<bool>,
    /// No other pod has just queued a task, and so is about to claim.
    pub is_first: bool,
}

/// For each, moves the position and queues the records, or does neither if the position is not `from`. That one
/// condition fences a reader that has lost its partition, and notices a database that went back in time.
pub async fn advance(tx: &Tx, advances: &[Advance]) -> Result<Advanced> {
    let incarnations = column(advances, |step| step.incarnation);
    let partitions = column(advances, |step| step.partition);
    let from = column(advances, |step| step.from);
    let to = column(advances, |step| step.to.offset);
    let epochs = column(advances, |step| step.to.leader_epoch);
    let sizes = column(advances, |step| step.records.as_ref().map(|task| task.size));
    let blobs = column(advances, |step| step.records.as_ref().map(|task| &task.blob[..]));
    let rows = tx
        .call(
            "advance",
            &[&incarnations, &partitions, &from, &to, &epochs, &sizes, &blobs],
        )
        .await?;
    let moved: Vec<i32> = rows[0].get("moved");
    Ok(Advanced {
        moved: (1..).zip(advances).map(|(nth, _)| moved.contains(&nth)).collect(),
        is_first: rows[0].get("is_first"),
    })
}

/// Queues the tasks of several requests, each after all that were posted before it. Within one
/// request, offsets count from 0.
pub async fn enqueue_posted(tx: &Tx, requests: &[&[NewTask]]) -> Result<()> {
    let mut tasks = Vec::new();
    for (request, its_tasks) in (1_i32..).zip(requests) {
        tasks.extend(its_tasks.iter().map(|task| (request, task)));
    }
    let sql = "
        WITH requests AS MATERIALIZED (
            SELECT request, nextval('posts') AS base_offset FROM generate_series(1, $1) request
        )
        INSERT INTO tasks (base_offset, size, batch)
        SELECT base_offset, size, batch
        FROM (SELECT unnest($2) AS request, unnest($3) AS size, unnest($4) AS batch) posted
        JOIN requests USING (request)";
    let numbers = column(&tasks, |(request, _)| *request);
    let sizes = column(&tasks, |(_, task)| task.size);
    let blobs = column(&tasks, |(_, task)| &task.blob[..]);
    tx.execute(sql, &[&(requests.len() as i32), &numbers, &sizes, &blobs])
        .await?;
    Ok(())
}

/// What a worker got.
pub struct Claim {
    pub tasks: Vec<Task>,
    /// Further tasks are due.
    pub more: bool,
}

/// Leases some of the oldest due tasks.
pub async fn claim(tx: &Tx, holder: Holder) -> Result<Claim> {
    let rows = tx.call("claim", &[&holder.0]).await?;
    let task = |row: &Row| Task {
        id: TaskId::of(row),
        arrived: row.get("arrived_at"),
        retries: row.get("retries"),
        failures: row.get("failures"),
        blob: row.get("batch"),
        base_offset: row.get("base_offset"),
        holds_partition: row.get("holds_partition"),
    };
    Ok(Claim {
        tasks: rows.iter().map(task).collect(),
        more: rows.first().is_some_and(|row| row.get("more")),
    })
}

/// Deletes the tasks, and returns those that nobody else has finished.
pub async fn finish(tx: &Tx, tasks: &[&TaskId]) -> Result<Vec<TaskId>> {
    let sql = "SELECT id, token FROM finish_tasks($1, $2)";
    let serials = column(tasks, |task| task.serial);
    let tokens = column(tasks, |task| task.token.as_str());
    let rows = tx.query(sql, &[&serials, &tokens]).await?;
    Ok(rows.iter().map(TaskId::of).collect())
}

/// Ends the tasks' leases, to be tried again after `delay`.
pub async fn retry(tx: &Tx, tasks: &[Task], own_fault: bool, delay: Duration) -> Result<()> {
    let sql = "
        UPDATE tasks
        SET due_at = now() + make_interval(secs => $4), holder = NULL,
            retries = retries + 1, failures = failures + $3::integer
        WHERE id = ANY ($1) AND token::text = ANY ($2)";
    let serials = column(tasks, |task| task.id.serial);
    let tokens = column(tasks, |task| task.id.token.as_str());
    tx.execute(sql, &[&serials, &tokens, &own_fault, &delay.as_secs_f64()])
        .await?;
    Ok(())
}

/// Ends the tasks' leases without counting a failure. The longer they have waited, the later they are due.
pub async fn postpone(tx: &Tx, tasks: &[&Task]) -> Result<()> {
    let sql = "
        UPDATE tasks SET due_at = now() + least((now() - queued_at) / 4 + '0.5 s', '5 s'), holder = NULL
        WHERE id = ANY (ARRAY(SELECT id FROM tasks WHERE id = ANY ($1) AND token::text = ANY ($2) FOR UPDATE SKIP LOCKED))";
    let serials = column(tasks, |task| task.id.serial);
    let tokens = column(tasks, |task| task.id.token.as_str());
    tx.execute(sql, &[&serials, &tokens]).await?;
    Ok(())
}

/// Replaces a task by its parts, which hold back freshness just as it did.
pub async fn split(tx: &Tx, task: &TaskId, parts: &[NewTask]) -> Result<()> {
    let sql = "
        WITH whole AS (DELETE FROM tasks WHERE id = $1 AND token::text = $2 RETURNING *)
        INSERT INTO tasks (incarnation, partition, first_offset, arrived_at, queued_at, retries, failures, size, batch)
        SELECT incarnation, partition, first_offset, arrived_at, queued_at, retries, 1, unnest($3), unnest($4)
        FROM whole";
    let sizes = column(parts, |part| part.size);
    let blobs = column(parts, |part| &part.blob[..]);
    tx.execute(sql, &[&task.serial, &task.token.as_str(), &sizes, &blobs])
        .await?;
    Ok(())
}

/// Ends these workers' leases, so that nobody has to wait them out.
pub async fn release(tx: &Tx, holders: &[Holder]) -> Result<()> {
    let sql = "
        UPDATE tasks SET due_at = now(), holder = NULL
        WHERE id = ANY (ARRAY(SELECT id FROM tasks WHERE holder = ANY ($1) FOR UPDATE SKIP LOCKED))";
    tx.execute(sql, &[&column(holders, |holder| holder.0)]).await?;
    Ok(())
}

/// Which tasks to look for.
#[derive(Clone, Copy, PartialEq)]
pub enum Tasks {
    All,
    /// And the replayed ones.
    Posted,
}

/// Whether one that was queued before this time is still to be written.
pub async fn has_any_before(tx: &Tx, tasks: Tasks, time: Time) -> Result<bool> {
    let sql = "SELECT FROM tasks WHERE (incarnation IS NULL OR $2) AND queued_at < $1 LIMIT 1";
    Ok(tx.optional(sql, &[&time, &(tasks == Tasks::All)]).await?.is_some())
}

/// What waits in the queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub tasks: i64,
    /// Before compression.
    pub bytes: i64,
    /// The age of the oldest task.
    pub oldest: Duration,
}

impl Backlog {
    const FULL_TASKS: i64 = 10_000;
    const FULL_BYTES: i64 = 256 << 20;

    /// While it is, readers pause and posts are refused.
    pub fn is_full(&self) -> bool {
        self.tasks >= Self::FULL_TASKS || self.bytes >= Self::FULL_BYTES
    }
}
