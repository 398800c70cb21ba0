//! Takes what has been erased out of the store.

use super::read::open_entry;
use super::write::{News, write};
use crate::event::{Entry, Erasures, Event, Rules};
use crate::postgres::error::Result;
use crate::postgres::param::column;
use crate::postgres::tx::Tx;

/// Those of the carts that are there, each with its id. A damaged entry counts as an empty one.
pub async fn lock_entries(tx: &Tx, ids: &[String]) -> Result<Vec<(String, Entry)>> {
    let sql = "SELECT id, entry FROM carts WHERE id = ANY ($1) ORDER BY id FOR UPDATE";
    let mut entries = Vec::new();
    for row in tx.query(sql, &[&column(ids, |id| id.as_bytes())]).await? {
        let id = String::from_utf8_lossy(row.get("id")).into_owned();
        entries.push((id, open_entry(&row)?.unwrap_or_default()));
    }
    Ok(entries)
}

/// Makes each locked entry anew from what the erasures leave of it, and tells the caches.
/// Returns how many it has changed. The transaction must not append to the feed again.
pub async fn erase(tx: &Tx, rules: &Rules, entries: Vec<(String, Entry)>, erasures: &Erasures) -> Result<usize> {
    let mut news = News::default();
    let mut gone = Vec::new();
    for (id, entry) in entries {
        let events: Vec<Event> = entry
            .facts()
            .map(|fact| Event::without_keys(id.clone(), fact))
            .collect();
        let left: Vec<Event> = events
            .iter()
            .filter_map(|event| erasures.sift(event.clone(), &[]))
            .collect();
        // The row of a cart that is not served may still have its last keys.
        if left == events && entry.served().is_ok() {
            continue;
        }
        if left.is_empty() {
            gone.push(id.clone());
        }
        news.events.extend(left);
        news.forgotten.push(id);
    }
    let forgotten = column(&news.forgotten, |id| id.as_bytes());
    tx.execute("DELETE FROM carts WHERE id = ANY ($1)", &[&forgotten])
        .await?;
    let sql = "DELETE FROM keyed_carts WHERE id = ANY ($1)";
    tx.execute(sql, &[&column(&gone, |id| id.as_bytes())]).await?;
    if !news.forgotten.is_empty() {
        tx.script("UPDATE epoch SET last_erasure = pg_current_xact_id()")
            .await?;
    }
    let changed = news.forgotten.len();
    write(tx, rules, news).await?;
    Ok(changed)
}
