//! Reading entries.

use tokio_postgres::Row;

use crate::blob::{Blob, BlobError};
use crate::cache::Stamp;
use crate::event::Entry;
use crate::postgres::error::{Error, Result};
use crate::postgres::tx::Tx;
use crate::time::Time;

/// An entry that cannot be opened.
#[derive(Debug, thiserror::Error)]
#[error("the stored entry of {:?} is damaged ({cause})", self.name())]
pub struct Damaged {
    /// As it is stored, since that may be damaged too.
    pub(super) id: Vec<u8>,
    cause: String,
}

impl Damaged {
    pub(super) fn name(&self) -> String {
        String::from_utf8_lossy(&self.id).into_owned()
    }
}

/// The row must have `id` and `entry`.
pub(super) fn open_entry(row: &Row) -> Result<std::result::Result<Entry, Damaged>> {
    let id = || row.get::<_, Vec<u8>>("id");
    match Entry::from_blob(row.get("entry")) {
        Ok(entry) => Ok(Ok(entry)),
        Err(BlobError::Damaged(cause)) => Ok(Err(Damaged { id: id(), cause })),
        Err(newer @ BlobError::Newer(_)) => {
            let cause = format!("the entry of {:?}: {newer}", String::from_utf8_lossy(&id()));
            Err(Error::unavailable(cause))
        }
    }
}

/// The same, for a caller that can do nothing about damage but name it.
pub(super) fn entry_in(row: &Row) -> Result<Entry> {
    open_entry(row)?.map_err(|damaged| Error::Rejected(damaged.to_string()))
}

/// Streams the entries of the carts that are not removed and were updated at `cutoff` or later, each with its last write.
/// Returns those that it had to leave out.
pub async fn scan_active<E: From<Error>>(
    tx: &mut Tx,
    cutoff: Time,
    mut each: impl FnMut(Entry, Stamp) -> std::result::Result<(), E>,
) -> std::result::Result<Vec<Damaged>, E> {
    let sql = "SELECT id, entry, xmin FROM carts WHERE active_at >= $1";
    let mut left_out = Vec::new();
    let take = |row: Row| {
        match open_entry(&row)? {
            Ok(entry) => each(entry, row.get("xmin"))?,
            Err(damaged) => left_out.push(damaged),
        }
        Ok::<(), E>(())
    };
    tx.scan(sql, &[&cutoff], take).await?;
    Ok(left_out)
}

pub async fn entry(tx: &Tx, id: &str) -> Result<Option<Entry>> {
    let sql = "SELECT id, entry FROM carts WHERE id = $1";
    let row = tx.optional(sql, &[&id.as_bytes()]).await?;
    row.as_ref().map(entry_in).transpose()
}
