//! Each cart's last known index keys. They outlive a removal, so that `explain` can say what left a group.
//!
//! A row has the keys in `keys`, and the fields that they came from in `key_fields`, each joined by NUL.

use tokio_postgres::Row;

use super::read::entry_in;
use crate::event::{Entry, Field, Rules};
use crate::postgres::error::Result;
use crate::postgres::tx::Tx;
use crate::time::Time;

pub(super) fn join_fields(rules: &Rules) -> Vec<u8> {
    let paths: Vec<&str> = rules.indexes.values().map(Field::path).collect();
    paths.join("\0").into_bytes()
}

/// An absent key is empty.
pub(super) fn join_keys(keys: &[Option<String>]) -> Vec<u8> {
    let keys: Vec<&str> = keys.iter().map(|key| key.as_deref().unwrap_or("")).collect();
    keys.join("\0").into_bytes()
}

/// Empty if the row has no key from that field.
fn key_in<'a>(row: &'a Row, field: &Field) -> &'a [u8] {
    let parts = |column: &str| {
        let joined: Option<&[u8]> = row.get(column);
        joined.unwrap_or_default().split(|&byte| byte == 0)
    };
    let mut pairs = parts("key_fields").zip(parts("keys"));
    let found = pairs.find(|(path, _)| *path == field.path().as_bytes());
    found.map_or(&[], |(_, key)| key)
}

/// Streams the entries that have, or last had, `key` in this field.
pub async fn scan_group(tx: &mut Tx, field: &Field, key: &str, mut each: impl FnMut(Entry)) -> Result<()> {
    let sql = "SELECT key_fields, keys, entry FROM carts WHERE position($1 IN keys) > 0";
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
