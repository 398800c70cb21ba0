//! What the rows can tell of the carts that have lately left a group, for a cache that was not there to see it.
//!
//! A row has only its last keys. Where those may not be the ones that a client knows, it may have left any group.

use std::time::Duration;

use tokio_postgres::Row;

use super::keys::{join_fields, plain_value_in};
use super::read::open_entry;
use crate::cache::{Departure, Former, Horizon, JOURNAL_SPAN, Stamp};
use crate::event::{IndexFields, NOT_PLAIN, Removal, Rules};
use crate::holes::Evidence;
use crate::postgres::error::Result;
use crate::postgres::tx::Tx;
use crate::time::Time;
use crate::wire::Reason;

/// A row's `touched_at` is from when its write began, which is at most this long before others saw it.
const LONGEST_WRITE: Duration = Duration::from_secs(30);

/// SQL for a column's write as a stamp, or null if it is so old that it would pass for one that is yet to come.
fn stamp_if_recent(column: &str) -> String {
    let age = format!("pg_snapshot_xmax(pg_current_snapshot())::text::bigint - {column}::text::bigint");
    format!("CASE WHEN {age} < 2 ^ 30 THEN {column}::xid END")
}

/// Which cursors the departures at `now` are enough for.
pub async fn horizon(tx: &Tx, evidence: &Evidence, now: Time, window: Duration) -> Result<Horizon> {
    let sql = format!("SELECT {} AS last_erasure FROM epoch", stamp_if_recent("last_erasure"));
    let row = tx.one(&sql, &[]).await?;
    let after_collected = evidence.forgotten_until() + window + Duration::from_millis(1);
    Ok(Horizon {
        since: after_collected.max(now - JOURNAL_SPAN + LONGEST_WRITE),
        last_erasure: row.get("last_erasure"),
    })
}

/// `cutoff` is the start of the window at `now`.
pub async fn scan_departures(
    tx: &mut Tx,
    rules: &Rules,
    now: Time,
    cutoff: Time,
    mut each: impl FnMut(Departure),
) -> Result<()> {
    // A restart removes a cart that is there, so it must be no false alarm.
    let restarted = stamp_if_recent("restarted");
    let sql = format!(
        "
        SELECT id, xmin, moved::xid, active_at, keys, key_fields,
               CASE WHEN restarted_in = (SELECT id FROM epoch) THEN {restarted} END AS restarted,
               CASE WHEN active_at IS NULL THEN entry END AS entry
        FROM carts
        WHERE (active_at < $1 AND active_at >= $2)
           OR (touched_at >= $3 AND keys IS NOT NULL
               AND (active_at IS NULL OR active_at < $1 OR moved IS NOT NULL OR restarted IS NOT NULL
                    OR key_fields <> $4 OR position($5 IN keys) > 0))"
    );
    let fields = join_fields(&rules.index_fields());
    let lately_expired = cutoff - JOURNAL_SPAN;
    let lately = now - JOURNAL_SPAN;
    tx.scan(
        &sql,
        &[&cutoff, &lately_expired, &lately, &fields, &NOT_PLAIN.as_bytes()],
        |row| {
            departures_in(&row, rules, now, cutoff)?
                .into_iter()
                .flatten()
                .for_each(&mut each);
            Ok(())
        },
    )
    .await
}

fn departures_in(row: &Row, rules: &Rules, now: Time, cutoff: Time) -> Result<[Option<Departure>; 3]> {
    let active_at: Option<Time> = row.get("active_at");
    let reason = match active_at {
        Some(time) if time >= cutoff => Reason::Moved,
        Some(_) => Reason::Expired,
        None => open_entry(row)?
            .ok()
            .and_then(|entry| entry.served().err())
            .unwrap_or(Removal::Deleted)
            .into(),
    };
    let departure = |formers: &[Former], stamp, reason| Departure::new(row.get("id"), formers, stamp, reason, now);
    let (last_keys, are_whole): (Vec<Former>, Vec<bool>) =
        rules.indexes.values().map(|index| last_key(row, index)).unzip();

    let restart = row
        .get::<_, Option<Stamp>>("restarted")
        .and_then(|stamp| departure(&last_keys, stamp, Reason::Deleted));
    let anywhere = vec![Former::ANY; last_keys.len()];
    let last_move = row
        .get::<_, Option<Stamp>>("moved")
        .and_then(|stamp| departure(&anywhere, stamp, reason));
    // A cart that is still active has left no group whose whole key the row has.
    let left = |(former, is_whole)| {
        if is_whole && reason == Reason::Moved {
            Former::none()
        } else {
            former
        }
    };
    let formers: Vec<Former> = last_keys.into_iter().zip(are_whole).map(left).collect();
    let mut last_write = departure(&formers, row.get("xmin"), reason);
    if let (Some(departure), Some(time), Reason::Expired) = (&mut last_write, active_at, reason) {
        departure.expired = time;
    }
    Ok([restart, last_move, last_write])
}

/// As much of it as the row has, and whether that is all.
fn last_key(row: &Row, index: &IndexFields) -> (Former, bool) {
    let values: Vec<&[u8]> = index.0.iter().map_while(|field| plain_value_in(row, field)).collect();
    if values.iter().any(|value| value.is_empty()) {
        return (Former::none(), true);
    }
    let is_whole = values.len() == index.0.len();
    (Former::starting_with(values), is_whole)
}
