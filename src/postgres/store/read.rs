//! Reading entries.

use tokio_postgres::Row;

use crate::blob::Blob;
use crate::event::Entry;
use crate::postgres::error::{Error, Result};
use crate::postgres::tx::Tx;
use crate::time::Time;

pub(super) fn entry_in(row: &Row) -> Result<Entry> {
    Ok(Entry::from_blob(row.get("entry"))?)
}

/// Streams the entries of the carts that are not removed and were updated at `cutoff` or later.
pub async fn scan_active<E: From<Error>>(
    tx: &mut Tx,
    cutoff: Time,
    mut each: impl FnMut(Entry) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let sql = "SELECT entry FROM carts WHERE active_at >= $1";
    tx.scan(sql, &[&cutoff], |row| each(entry_in(&row)?)).await
}

pub async fn entry(tx: &Tx, id: &str) -> Result<Option<Entry>> {
    let sql = "SELECT entry FROM carts WHERE id = $1";
    let row = tx.optional(sql, &[&id.as_bytes()]).await?;
    row.as_ref().map(entry_in).transpose()
}
