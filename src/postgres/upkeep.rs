//! Deleting what nobody will ask for, and ending sessions that hold up the rest.

use std::time::Duration;

use super::{Database, Result, Tx};
use crate::event::MAX_AHEAD;

/// Makes this transaction the only collector, or returns false if another is.
pub async fn become_collector(tx: &Tx<'_>) -> Result<bool> {
    Ok(!tx
        .query("SELECT FROM epoch FOR UPDATE SKIP LOCKED", &[])
        .await?
        .is_empty())
}

pub struct Step {
    pub deleted: u64,
    /// The walk has pages left.
    pub unfinished: bool,
}

/// Takes the next step of the walk through `carts` that starts `every` so often, if one is under way.
///
/// A removal is also kept until the window has passed any older state, which may be `MAX_AHEAD`
/// of the clock. Without the row locks, a cart could be deleted just after it was updated.
pub async fn collect_carts(
    tx: &Tx<'_>,
    every: Duration,
    retention: Duration,
    window: Duration,
) -> Result<Option<Step>> {
    const PAGES: i64 = 2000;
    let walk = tx
        .query(
            "UPDATE epoch
             SET next_page = CASE WHEN first + $2 < pages THEN first + $2 END,
                 walked_at = CASE WHEN first = 0 THEN now() ELSE walked_at END
             FROM (SELECT coalesce(next_page, 0) AS first,
                          pg_relation_size('carts') / current_setting('block_size')::bigint AS pages
                   FROM epoch) walk
             WHERE next_page IS NOT NULL OR walked_at <= now() - make_interval(secs => $1)
             RETURNING first, next_page IS NOT NULL",
            &[&every.as_secs_f64(), &PAGES],
        )
        .await?;
    let Some((first, unfinished)) = walk.first().map(|row| (row.get::<_, i64>(0), row.get(1))) else {
        return Ok(None);
    };
    let deleted = tx
        .execute(
            "DELETE FROM carts WHERE id = ANY (ARRAY(
                 SELECT id FROM carts
                 WHERE ctid >= $1::tid AND ctid < $2::tid
                   AND touched_at < now() - make_interval(secs => $3)
                   AND (active_at IS NOT NULL OR touched_at < now() - make_interval(secs => $4))
                 FOR UPDATE SKIP LOCKED))",
            &[
                &format!("({first},0)").as_str(),
                &format!("({},0)", first + PAGES).as_str(),
                &retention.as_secs_f64(),
                &(window + MAX_AHEAD).as_secs_f64(),
            ],
        )
        .await?;
    Ok(Some(Step { deleted, unfinished }))
}

/// Whether the small tables, whose rows live for milliseconds, are due for a vacuum by any pod.
pub async fn needs_vacuum(tx: &Tx<'_>) -> Result<bool> {
    let row = tx
        .one(
            "SELECT pg_stat_get_dead_tuples(tasks) + pg_stat_get_dead_tuples('probes'::regclass) > 50
                    AND coalesce(pg_stat_get_last_vacuum_time(tasks), 'epoch') < now() - interval '5 s'
             FROM CAST('tasks' AS regclass) AS tasks",
            &[],
        )
        .await?;
    Ok(row.get(0))
}

/// Autovacuum comes once a minute at best, and every refresh reads past the dead rows until then.
pub async fn vacuum(database: &Database) -> Result<()> {
    let connection = database.connection().await?;
    let vacuum = format!(
        r#"VACUUM (SKIP_LOCKED) "{0}".tasks, "{0}".probes, "{0}".positions, "{0}".feed"#,
        database.schema
    );
    connection.end(&vacuum).await
}

/// Ends the sessions of pods that froze in the middle of a message while holding this schema's
/// rows. Postgres's own timeouts cover a client that freezes between statements, but not these.
pub async fn evict_frozen(tx: &Tx<'_>) -> Result<u64> {
    tx.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE usename = session_user AND datname = current_database()
           AND state = 'active' AND wait_event_type = 'Client' AND xact_start < now() - interval '11 s'
           AND backend_xid IS NOT NULL
           AND pid IN (SELECT pid FROM pg_locks
                       WHERE locktype = 'advisory' AND classid = 1667330676 AND objid = hashtext($1)::oid)",
        &[&tx.schema()],
    )
    .await
}
