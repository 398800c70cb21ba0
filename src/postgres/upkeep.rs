//! Deleting what nobody will ask for, and ending sessions that hold up the rest.

use std::time::Duration;

use super::database::Database;
use super::error::Result;
use super::feed;
use super::tx::Tx;
use crate::event::MAX_AHEAD;
use crate::holes::{Evidence, Loss};

/// How many pages of `carts` one step of the collector reads.
const PAGES_IN_A_STEP: i64 = 2000;
/// The class of the advisory lock that `enter` takes in each transaction.
pub(super) const POD_LOCK_CLASS: i32 = i32::from_be_bytes(*b"cart");

/// Makes this transaction the only collector. Returns false if another is, or has been within `rest`.
pub async fn become_collector(tx: &Tx, rest: Duration) -> Result<bool> {
    let sql = "
        UPDATE epoch SET collected_at = now()
        WHERE id = (SELECT id FROM epoch WHERE collected_at NOT BETWEEN now() - make_interval(secs => $1) AND now()
                    FOR UPDATE SKIP LOCKED)";
    Ok(tx.execute(sql, &[&rest.as_secs_f64()]).await? > 0)
}

/// When carts are collected.
#[derive(Clone, Copy)]
pub struct Collection {
    /// How often a walk through `carts` starts.
    pub every: Duration,
    pub retention: Duration,
    pub window: Duration,
}

impl Collection {
    /// A removal stays until the window has passed any older state, which may be ahead of the clock.
    pub fn removal_retention(self) -> Duration {
        self.retention.max(self.window + MAX_AHEAD)
    }
}

/// What one step of the walk did.
pub struct Step {
    pub deleted: u64,
    /// The walk has pages left.
    pub unfinished: bool,
}

/// Takes the next step of the walk through `carts`, if one is under way or due.
pub async fn collect_carts(tx: &Tx, collection: Collection) -> Result<Option<Step>> {
    let step_on = "
        UPDATE epoch
        SET next_page = CASE WHEN first + $2 < pages THEN first + $2 END,
            walked_at = CASE WHEN first = 0 THEN now() ELSE walked_at END
        FROM (SELECT coalesce(next_page, 0) AS first,
                     pg_relation_size('carts') / current_setting('block_size')::bigint AS pages
              FROM epoch) walk
        WHERE next_page IS NOT NULL OR walked_at <= now() - make_interval(secs => $1)
        RETURNING first, next_page IS NOT NULL AS unfinished";
    let every = collection.every.as_secs_f64();
    let Some(walk) = tx.optional(step_on, &[&every, &PAGES_IN_A_STEP]).await? else {
        return Ok(None);
    };
    let first_page: i64 = walk.get("first");

    // Without the row locks, a cart could be deleted just after it was updated.
    let delete = "
        WITH deleted AS (
            DELETE FROM carts WHERE id = ANY (ARRAY(
                SELECT id FROM carts
                WHERE ctid >= $1::tid AND ctid < $2::tid
                  AND touched_at < now() - make_interval(secs => $3)
                  AND (active_at IS NOT NULL OR touched_at < now() - make_interval(secs => $4))
                FOR UPDATE SKIP LOCKED))
            RETURNING active_at
        )
        SELECT count(*), max(active_at) AS newest FROM deleted";
    let from = format!("({first_page},0)");
    let to = format!("({},0)", first_page + PAGES_IN_A_STEP);
    let retention = collection.retention.as_secs_f64();
    let removal_retention = collection.removal_retention().as_secs_f64();
    let deleted = tx
        .one(delete, &[&from.as_str(), &to.as_str(), &retention, &removal_retention])
        .await?;
    // In case the window is widened.
    if let Some(newest) = deleted.get("newest") {
        feed::append_evidence(tx, &Evidence::of_loss(Loss::Forgotten, newest)).await?;
    }
    Ok(Some(Step {
        deleted: deleted.get::<_, i64>("count").unsigned_abs(),
        unfinished: walk.get("unfinished"),
    }))
}

/// Whether the small tables, whose rows live for milliseconds, are due for a vacuum by any pod.
pub async fn needs_vacuum(tx: &Tx) -> Result<bool> {
    let sql = "
        SELECT pg_stat_get_dead_tuples(tasks) + pg_stat_get_dead_tuples('probes'::regclass) > 50
               AND coalesce(pg_stat_get_last_vacuum_time(tasks), 'epoch') < now() - interval '4 s' AS due
        FROM CAST('tasks' AS regclass) AS tasks";
    Ok(tx.one(sql, &[]).await?.get("due"))
}

/// Autovacuum comes once a minute at best, and every refresh reads past the dead rows until then.
pub async fn vacuum(database: &Database) -> Result<()> {
    let connection = Tx::checkout(&database.pool).await?;
    let tables = ["tasks", "probes", "positions", "feed"].map(|table| format!(r#""{}".{table}"#, connection.schema()));
    let sql = format!("VACUUM (SKIP_LOCKED) {}", tables.join(", "));
    connection.end(&sql).await
}

/// Returns how many sessions of frozen or dead pods it ended.
pub async fn evict_frozen(tx: &Tx) -> Result<i64> {
    let sql = "SELECT evict_frozen($1, $2) AS sessions";
    Ok(tx.one(sql, &[&POD_LOCK_CLASS, &tx.schema()]).await?.get("sessions"))
}
