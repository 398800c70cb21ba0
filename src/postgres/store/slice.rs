//! Runs of ids, for the audit to compare with the cache.

use super::read::entry_in;
use crate::cache::CARTS_IN_A_SLICE;
use crate::event::Cart;
use crate::postgres::error::Result;
use crate::postgres::tx::Tx;
use crate::time::Time;

const IDS_IN_A_SLICE: i32 = CARTS_IN_A_SLICE as i32;

/// A run of ids, and a checksum of the active carts in it.
pub struct Slice {
    pub after: Vec<u8>,
    /// `None` if the slice reaches the end.
    pub last: Option<Vec<u8>>,
    /// The exclusive or of their digests. A row in format 1 has another kind of digest, so a
    /// difference is only a reason to look at the carts themselves.
    pub checksum: i64,
}

/// The next run of ids, which goes no further than `limit`. `cutoff` must be a whole number of microseconds.
pub async fn slice(tx: &Tx, after: Vec<u8>, limit: Option<Vec<u8>>, cutoff: Time) -> Result<Slice> {
    let sql = "\
        SELECT coalesce((array_agg(id ORDER BY id))[$3], $4) AS last, \
               coalesce(bit_xor(digest) FILTER (WHERE active_at >= $2), 0) AS checksum \
        FROM (SELECT id, digest, active_at FROM carts WHERE id > $1 ORDER BY id LIMIT $3) slice \
        WHERE id <= coalesce($4, id)";
    let row = tx.one(sql, &[&after, &cutoff, &IDS_IN_A_SLICE, &limit]).await?;
    Ok(Slice {
        after,
        last: row.get("last"),
        checksum: row.get("checksum"),
    })
}

/// The carts behind a slice's checksum.
pub async fn slice_carts(tx: &Tx, slice: &Slice, cutoff: Time) -> Result<Vec<Cart>> {
    let sql = "
        SELECT id, entry FROM (SELECT id, entry, active_at FROM carts WHERE id > $1 ORDER BY id LIMIT $3) slice
        WHERE active_at >= $2 AND id <= coalesce($4, id)";
    let mut carts = Vec::new();
    for row in tx
        .query(sql, &[&slice.after, &cutoff, &IDS_IN_A_SLICE, &slice.last])
        .await?
    {
        carts.extend(entry_in(&row)?.served().ok().cloned());
    }
    Ok(carts)
}
