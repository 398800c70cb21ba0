//! Entries that cannot be opened. Each becomes a dead letter that names the cart, and a hole.

use tokio_postgres::Row;

use super::read::{Damaged, open_entry};
use crate::blob::Blob;
use crate::event::{Change, Changes, Content, Entry, Fact, Removal, State, Version};
use crate::holes::{Evidence, Loss};
use crate::postgres::error::Result;
use crate::postgres::tx::Tx;
use crate::postgres::{dead_letters, feed};
use crate::time::Time;

/// What `write_off` reads of a row. A cart that a version has removed is missing from no answer. One that a
/// null value has removed may now come back.
pub(super) const COLUMNS: &str =
    "id, entry, version, has_nulls, CASE WHEN has_nulls THEN touched_at ELSE active_at END AS lost_until";

/// Notes the loss, and returns an entry to take the place of the locked row's. That refuses the versions
/// before the lost one, and takes the lost one if it is sent again.
pub(super) async fn write_off(tx: &Tx, row: &Row, damaged: &Damaged, evidence: &mut Evidence) -> Result<Entry> {
    if let Some(until) = row.get::<_, Option<Time>>("lost_until") {
        evidence.add_loss(Loss::Damaged, until);
    }
    dead_letters::bury_loss(tx, None, &damaged.to_string(), None).await?;

    let mut entry = Entry::default();
    // After a null value, a cart may start its versions again.
    let guarded = row
        .get::<_, Option<i64>>("version")
        .filter(|_| !row.get::<_, bool>("has_nulls"));
    if let Some(earlier) = guarded.and_then(|version| version.checked_sub(1)) {
        entry.apply(&Fact::State(State::made_up(Version(earlier), Content::Deleted)));
    }
    Ok(entry)
}

/// Writes the entries off, unless they have been replaced since. The transaction must not append to the feed again.
pub async fn discard(tx: &Tx, damaged: &[Damaged]) -> Result<()> {
    let ids: Vec<&[u8]> = damaged.iter().map(|damaged| &damaged.id[..]).collect();
    let lock = format!("SELECT {COLUMNS} FROM carts WHERE id = ANY ($1) ORDER BY id FOR UPDATE");
    let replace = "
        UPDATE carts SET entry = $2, version = $3, has_nulls = false, active_at = NULL, digest = NULL, state_time = NULL,
                         touched_at = greatest(touched_at, now())
        WHERE id = $1";
    let mut evidence = Evidence::default();
    let mut changes = Changes::default();
    for row in tx.query(&lock, &[&ids]).await? {
        if let Err(damaged) = open_entry(&row)? {
            let entry = write_off(tx, &row, &damaged, &mut evidence).await?;
            let version = entry.winner().map(|winner| winner.version.0);
            tx.execute(replace, &[&damaged.id, &entry.to_blob(), &version]).await?;
            changes.carts.push(Change::Remove(damaged.name(), Removal::Deleted));
        }
    }
    feed::append(tx, &changes, &evidence).await
}
