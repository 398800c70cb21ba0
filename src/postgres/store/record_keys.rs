//! Where a null value meets the carts that came under its key, when that key does not name them.
//!
//! A state notes its cart under the key, and takes the key's null value if there is one. A null value is noted
//! under the key, and goes to the carts that are there. Both lock the key's row, so one always finds the other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio_postgres::Row;

use crate::event::{Event, KeyHash, Null, NullsByKey, Place, Source, Target};
use crate::postgres::error::{Error, Result};
use crate::postgres::param::column;
use crate::postgres::tx::Tx;
use crate::time::Time;

/// The most carts that null values reach in one transaction. One key may have all the carts there are.
const CARTS_IN_A_STEP: i64 = 5000;
/// A row that is in use is rewritten only this often.
const TOUCH_EVERY: Duration = Duration::from_secs(600);
const DELETED_IN_A_STEP: i64 = 20_000;

/// The null values that must be written with some events.
#[derive(Default)]
pub struct Met {
    pub nulls: Vec<Event>,
    /// There may be further carts to remove. Write these alone, and then meet again in a new transaction.
    pub is_unfinished: bool,
}

/// It must be the first thing that the transaction locks. `nulls` are the records' null values by key.
pub async fn meet<'a>(
    tx: &Tx,
    events: impl Iterator<Item = &'a Event> + Clone,
    nulls: impl Iterator<Item = Null>,
) -> Result<Met> {
    let link = |event: &'a Event| Some((event.state()?.foreign_key?, event.id.as_bytes()));
    let links: BTreeSet<(KeyHash, &[u8])> = events.clone().filter_map(link).collect();
    let new_nulls: NullsByKey = nulls.collect();
    let all_keys = links.iter().map(|&(key, _)| key).chain(new_nulls.keys());
    let keys: BTreeMap<KeyHash, Option<Null>> = all_keys.map(|key| (key, new_nulls.get(key))).collect();
    if keys.is_empty() {
        return Ok(Met::default());
    }

    lock_and_note_nulls(tx, &Vec::from_iter(keys.clone())).await?;
    let known_nulls = read_nulls(tx, &Vec::from_iter(keys.into_keys())).await?;
    let reached = reach_carts(tx, &Vec::from_iter(new_nulls.keys()), &known_nulls).await?;
    if reached.len() as i64 == CARTS_IN_A_STEP {
        return Ok(Met {
            nulls: reached,
            is_unfinished: true,
        });
    }
    note_carts(tx, &Vec::from_iter(links)).await?;
    Ok(Met {
        nulls: [reached, known_nulls.events_for(events)].concat(),
        is_unfinished: false,
    })
}

/// `keys` are in order, so that writers cannot deadlock.
async fn lock_and_note_nulls(tx: &Tx, keys: &[(KeyHash, Option<Null>)]) -> Result<()> {
    let sql = "
        INSERT INTO record_keys AS stored (hash, null_place, null_time)
        SELECT hash, CASE WHEN time IS NOT NULL THEN ARRAY[incarnation, partition, place] END, time
        FROM unnest($1, $2, $3, $4, $5) AS given(hash, incarnation, partition, place, time)
        ON CONFLICT (hash) DO UPDATE
        SET null_place = greatest(stored.null_place, excluded.null_place),
            null_time = greatest(stored.null_time, excluded.null_time), touched_at = now()
        WHERE excluded.null_time IS NOT NULL OR stored.touched_at < now() - make_interval(secs => $6)";
    let source = |null: &Option<Null>| match null.map(|null| null.place.source) {
        Some(Source::Kafka { incarnation, partition }) => (incarnation, i64::from(partition)),
        Some(Source::Post) | None => (0, 0),
    };
    let hashes = column(keys, |(key, _)| &key.0[..]);
    let incarnations = column(keys, |(_, null)| source(null).0);
    let partitions = column(keys, |(_, null)| source(null).1);
    let offsets = column(keys, |(_, null)| null.map(|null| null.place.offset));
    let times = column(keys, |(_, null)| null.map(|null| null.time.0));
    let touch_every = TOUCH_EVERY.as_secs_f64();
    tx.execute(
        sql,
        &[&hashes, &incarnations, &partitions, &offsets, &times, &touch_every],
    )
    .await?;
    Ok(())
}

/// A statement of its own, so that it sees what was committed while the locks were waited for.
async fn read_nulls(tx: &Tx, keys: &[KeyHash]) -> Result<NullsByKey> {
    let sql = "
        SELECT hash, null_place[1] AS incarnation, null_place[2]::integer AS partition, null_place[3] AS place, null_time
        FROM record_keys WHERE hash = ANY ($1) AND null_time IS NOT NULL";
    let null = |row: &Row| {
        let source = Source::Kafka {
            incarnation: row.try_get("incarnation")?,
            partition: row.try_get("partition")?,
        };
        Ok(Null {
            place: Place {
                source,
                offset: row.try_get("place")?,
            },
            time: Time(row.get("null_time")),
            target: Target::ForeignKey(key_in(row)?),
        })
    };
    tx.query(sql, &[&column(keys, |key| &key.0[..])])
        .await?
        .iter()
        .map(null)
        .collect()
}

fn key_in(row: &Row) -> Result<KeyHash> {
    let hash = row.get::<_, &[u8]>("hash").try_into();
    hash.map(KeyHash).map_err(Error::unavailable)
}

/// The null values of these keys, for one step's worth of the carts that have not had them.
async fn reach_carts(tx: &Tx, keys: &[KeyHash], nulls: &NullsByKey) -> Result<Vec<Event>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "
        UPDATE keyed_carts SET null_seen = due.null_now
        FROM (SELECT hash, id, null_place || null_time AS null_now
              FROM record_keys JOIN keyed_carts USING (hash)
              WHERE record_keys.hash = ANY ($1) AND keyed_carts.hash = ANY ($1)
                AND null_seen IS DISTINCT FROM null_place || null_time
              LIMIT $2) due
        WHERE (keyed_carts.hash, keyed_carts.id) = (due.hash, due.id)
        RETURNING due.hash, due.id";
    let mut events = Vec::new();
    for row in tx
        .query(sql, &[&column(keys, |key| &key.0[..]), &CARTS_IN_A_STEP])
        .await?
    {
        let id = String::from_utf8_lossy(row.get("id")).into_owned();
        events.extend(nulls.get(key_in(&row)?).map(|null| Event::null(id, null)));
    }
    Ok(events)
}

async fn note_carts(tx: &Tx, links: &[(KeyHash, &[u8])]) -> Result<()> {
    if links.is_empty() {
        return Ok(());
    }
    let sql = "
        INSERT INTO keyed_carts AS stored (hash, id) SELECT unnest($1), unnest($2)
        ON CONFLICT (hash, id) DO UPDATE SET touched_at = now()
        WHERE stored.touched_at < now() - make_interval(secs => $3)";
    let hashes = column(links, |(key, _)| &key.0[..]);
    let ids = column(links, |(_, id)| *id);
    tx.execute(sql, &[&hashes, &ids, &TOUCH_EVERY.as_secs_f64()]).await?;
    Ok(())
}

/// Deletes some of the rows that have not been used for `age`. Returns how many, and whether there may be more.
pub async fn forget_keys(tx: &Tx, age: Duration) -> Result<(u64, bool)> {
    let age = (age + TOUCH_EVERY).as_secs_f64();
    let mut deleted = 0;
    for table in ["record_keys", "keyed_carts"] {
        let sql = format!(
            "DELETE FROM {table} WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM {table} WHERE touched_at < now() - make_interval(secs => $1)
                LIMIT $2 FOR UPDATE SKIP LOCKED))"
        );
        deleted += tx.execute(&sql, &[&age, &DELETED_IN_A_STEP]).await?;
    }
    Ok((deleted, deleted >= DELETED_IN_A_STEP.unsigned_abs()))
}
