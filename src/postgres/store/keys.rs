//! Each cart's last known index keys. They outlive a removal, so that `explain` can say what left a group.
//!
//! A row has the keys in `keys`, and the fields that they came from in `key_fields`, each joined by NUL.

use tokio_postgres::Row;

use super::read::entry_in;
use crate::event::{Entry, Field, Rules};
use crate::postgres::error::Result;
use crate::postgres::tx::Tx;
use crate::time::Time;

const SAMPLED_CARTS: i64 = 10_000;

pub(super) fn join_fields(rules: &Rules) -> Vec<u8> {
    let paths: Vec<&str> = rules.indexes.values().map(Field::path).collect();
    paths.join("\0").into_bytes()
}

/// An absent key is empty.
pub(super) fn join_keys(keys: &[Option<String>]) -> Vec<u8> {
    let keys: Vec<&str> = keys.iter().map(|key| key.as_deref().unwrap_or("")).collect();
    keys.join("\0").into_bytes()
}

/// Each field's path, and its key.
fn keys_in(row: &Row) -> impl Iterator<Item = (&[u8], &[u8])> {
    let parts = |column: &str| {
        let joined: Option<&[u8]> = row.get(column);
        joined.unwrap_or_default().split(|&byte| byte == 0)
    };
    parts("key_fields").zip(parts("keys"))
}

/// Empty if the row has no key from that field.
fn key_in<'a>(row: &'a Row, field: &Field) -> &'a [u8] {
    let found = keys_in(row).find(|(path, _)| *path == field.path().as_bytes());
    found.map_or(&[], |(_, key)| key)
}

/// For some of the carts and each index: the field's path, and whether it gave a key.
pub(in crate::postgres) async fn sample_keys(tx: &Tx) -> Result<Vec<(String, bool)>> {
    let sql = "SELECT key_fields, keys FROM carts WHERE active_at IS NOT NULL LIMIT $1";
    let rows = tx.query(sql, &[&SAMPLED_CARTS]).await?;
    let describe = |(path, key): (&[u8], &[u8])| (String::from_utf8_lossy(path).into_owned(), !key.is_empty());
    Ok(rows.iter().flat_map(keys_in).map(describe).collect())
}

/// Streams the entries that have, or last had, `key` in this field.
pub async fn scan_group(tx: &mut Tx, field: &Field, key: &str, mut each: impl FnMut(Entry)) -> Result<()> {
    let sql = "SELECT key_fields, keys, id, entry FROM carts WHERE position($1 IN keys) > 0";
    tx.scan(sql, &[&key.as_bytes()], |row| {
        if key_in(&row, field) == key.as_bytes() {
            each(entry_in(&row)?);
        }
        Ok(())
    })
    .await
}

/// Streams the keys in this field, each with a count of carts that are active since `cutoff`.
/// A key may come more than once, and the empty one stands for none.
pub async fn scan_keys(tx: &mut Tx, field: &Field, cutoff: Time, mut each: impl FnMut(&[u8], i64)) -> Result<()> {
    let sql = "SELECT key_fields, keys, count(*) FROM carts WHERE active_at >= $1 GROUP BY key_fields, keys";
    tx.scan(sql, &[&cutoff], |row| {
        each(key_in(&row, field), row.get("count"));
        Ok(())
    })
    .await
}
