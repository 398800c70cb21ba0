//! Each cart's last known index keys. They outlive a removal, so that `explain` can say what left a group,
//! `erase` can find it, and a new pod can tell a watcher that resumes.
//!
//! A row has the keys in `keys`, and the fields that they came from in `key_fields`, each joined by NUL.

use std::borrow::Cow;

use tokio_postgres::Row;

use super::read::{Damaged, open_entry};
use crate::event::{Entry, Field, IndexFields, NOT_PLAIN, State, keys_of};
use crate::postgres::error::{Error, Result};
use crate::postgres::tx::Tx;

const SAMPLED_CARTS: i64 = 10_000;

pub(super) fn join_fields(fields: &[Field]) -> Vec<u8> {
    let paths: Vec<&str> = fields.iter().map(Field::path).collect();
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

/// Empty if the cart had none. `None` if the row does not say.
pub(super) fn plain_value_in<'a>(row: &'a Row, field: &Field) -> Option<&'a [u8]> {
    let (_, value) = keys_in(row).find(|(path, _)| *path == field.path().as_bytes())?;
    (value != NOT_PLAIN.as_bytes()).then_some(value)
}

/// For some of the carts and each index: the field's path, and whether it gave a key.
pub(in crate::postgres) async fn sample_keys(tx: &Tx) -> Result<Vec<(String, bool)>> {
    let sql = "SELECT key_fields, keys FROM carts WHERE active_at IS NOT NULL LIMIT $1";
    let rows = tx.query(sql, &[&SAMPLED_CARTS]).await?;
    let describe = |(path, key): (&[u8], &[u8])| (String::from_utf8_lossy(path).into_owned(), !key.is_empty());
    Ok(rows.iter().flat_map(keys_in).map(describe).collect())
}

/// A whole row.
pub struct Stored<'a> {
    pub id: &'a str,
    pub entry: std::result::Result<Entry, Damaged>,
    row: &'a Row,
}

impl Stored<'_> {
    /// The key that the cart last had, if a pod with this index wrote it, and it lay in no array.
    pub fn last_key(&self, index: &IndexFields) -> Option<String> {
        index.key_from(|field| {
            let value = plain_value_in(self.row, field)?;
            (!value.is_empty()).then(|| String::from_utf8_lossy(value))
        })
    }

    /// All that can be known: its last, and those of its states, losing ones too.
    pub fn all_keys(&self, index: &IndexFields) -> Vec<String> {
        let carts = self.entry.iter().flat_map(Entry::states).filter_map(State::cart);
        let keys = carts.flat_map(|cart| keys_of(&cart.json, index)).map(Cow::into_owned);
        keys.chain(self.last_key(index)).collect()
    }
}

/// Streams every row.
pub async fn scan_all<E: From<Error>>(
    tx: &mut Tx,
    mut each: impl FnMut(Stored) -> std::result::Result<(), E>,
) -> std::result::Result<(), E> {
    let take = |row: Row| {
        each(Stored {
            id: &String::from_utf8_lossy(row.get("id")),
            entry: open_entry(&row)?,
            row: &row,
        })
    };
    tx.scan("SELECT key_fields, keys, id, entry FROM carts", &[], take)
        .await
}
