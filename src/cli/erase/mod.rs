//! `erase`: makes the replica forget some carts, for good.
//!
//! Each erasure is recorded before its content is taken out, so no write brings that back. A run that is cut
//! short can be run again.

mod carry;
mod eraser;

use std::collections::BTreeSet;

pub use carry::{Action, carry};

use self::eraser::Eraser;
use super::by;
use super::connect::connect;
use crate::config::Config;
use crate::event::{Digest, Erasure, IndexFields};
use crate::postgres::Mode;

/// `names` are the carts' ids, or the values of one key of the index that `by` names.
pub async fn run(config: &Config, names: Vec<String>, by: Option<&str>) -> anyhow::Result<()> {
    let group = by.map(|index| by::group(config, index, &names)).transpose()?;
    let mut eraser = Eraser::start(config, connect(config)?).await?;
    let ids = match group {
        Some((index, key)) => erase_key(&mut eraser, index, &key).await?,
        None => names.into_iter().collect(),
    };
    eraser.erase_ids(ids).await?;
    eraser.finish().await
}

/// Returns the ids of the carts that have the key, or are known to have had it.
async fn erase_key(eraser: &mut Eraser<'_>, index: &IndexFields, key: &str) -> anyhow::Result<BTreeSet<String>> {
    let tx = eraser.database.begin(Mode::Lazy).await?;
    let erasure = Erasure {
        digest: Digest::of_key(index, key),
        index: Some(index.clone()),
        until: tx.now().await?,
    };
    tx.commit().await?;
    eraser.record(&[erasure]).await?;

    let mut ids = eraser
        .find_carts(|stored| stored.all_keys(index).iter().any(|its| its == key))
        .await?;
    let id_field = &eraser.config.rules().id;
    eraser
        .scan_letters(|_, remains| ids.extend(remains.cart_with_key(id_field, index, key)))
        .await?;
    Ok(ids)
}
