//! What becomes of tasks whose write failed: they are tried again, alone, then in halves, until a
//! single record that keeps being rejected is set aside.

use std::time::Duration;

use super::Shared;
use super::supervisor::back_off;
use crate::event::Batch;
use crate::postgres::dead_letters::{self, Letter};
use crate::postgres::queue::{self, Packed, Task};
use crate::postgres::{Database, Error, Mode, Result, Tx, store};

/// A single record is set aside once it has been rejected this often.
const MAX_FAILURES: i32 = 5;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(5);

/// Returns the error again if it is an outage, so that the worker backs off too.
pub async fn give_back(shared: &Shared, tasks: &[Task], error: Error) -> Result<()> {
    let rejected = matches!(error, Error::Rejected(_));
    // A task that only times out may be too heavy, or may need a row that somebody holds.
    let retries_before_suspicion = if rejected { 1 } else { 2 };
    let suspect = match tasks {
        [task] if task.retries >= retries_before_suspicion && takes_other_writes(&shared.database).await? => Some(task),
        _ => None,
    };
    let (own_fault, retries) = (
        rejected && suspect.is_some(),
        tasks.iter().map(|task| task.retries).max().unwrap_or(0),
    );

    let tx = shared.database.begin(Mode::Durable).await?;
    let result = match suspect.map(|task| (task, task.batch())) {
        Some((task, Ok(batch))) if batch.records.len() > 1 => {
            queue::split(&tx, &task.id, &halves(&batch)).await?;
            "split"
        }
        Some((task, _)) if own_fault && task.failures + 1 >= MAX_FAILURES => {
            set_aside(shared, &tx, task, &error.to_string()).await?;
            "buried"
        }
        _ => {
            let delay = back_off(retries.unsigned_abs(), LONGEST_BACK_OFF);
            queue::retry(&tx, tasks.iter().map(|task| &task.id), own_fault, delay).await?;
            "retried"
        }
    };
    tx.commit().await?;
    shared
        .metrics
        .tasks
        .with_label_values(&[result])
        .inc_by(tasks.len() as u64);
    if own_fault || (rejected && retries == 0) {
        Ok(())
    } else {
        Err(error)
    }
}

/// A store that rejects every write has an outage, whatever its error says.
async fn takes_other_writes(database: &Database) -> Result<bool> {
    let tx = database.begin(Mode::Lazy).await?;
    match store::write_canary(&tx).await {
        Ok(()) => tx.roll_back().await.map(|()| true),
        Err(Error::Rejected(_)) => Ok(false),
        Err(outage) => Err(outage),
    }
}

fn halves(Batch { source, records }: &Batch) -> [Packed; 2] {
    let (first, second) = records.split_at(records.len() / 2);
    [first, second].map(|half| {
        Packed::from(&Batch {
            source: *source,
            records: half.to_vec(),
        })
    })
}

async fn set_aside(shared: &Shared, tx: &Tx<'_>, task: &Task, cause: &str) -> Result<()> {
    if queue::finish(tx, [&task.id]).await?.is_empty() {
        return Ok(());
    }
    tracing::warn!(cause, "an event keeps failing, and is now a dead letter");
    let Ok(Batch { source, records }) = task.batch() else {
        return dead_letters::bury_loss(tx, None, cause, Some(&task.blob)).await;
    };
    let letter = |record| Letter {
        cause: cause.to_owned(),
        arrived: task.arrived,
        source,
        record,
    };
    let letters: Vec<_> = records.into_iter().map(letter).collect();
    shared.count_refused(letters.len(), dead_letters::bury(tx, &letters).await?);
    Ok(())
}
