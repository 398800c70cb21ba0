//! `export`: the active carts, from one snapshot of the store.

use super::Lines;
use crate::config::Config;
use crate::event::Content;
use crate::postgres::{Access, Mode, feed, store};
use crate::time::span;

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let database = config.database(Access::Tool)?;
    let mut tx = database.begin(Mode::Snapshot).await?;
    let progress = feed::follow(&tx, config.topic(), None).await?;
    match progress.as_of.map(|as_of| progress.now.since(as_of)) {
        None => eprintln!("cart-replica: the store has not caught up with the topic yet, so this export is partial"),
        Some(age) if age > config.cache.max_staleness => {
            eprintln!("cart-replica: the store is {} behind, and so is this export", span(age))
        }
        Some(_) => {}
    }

    let mut lines = Lines::new();
    let scanned = store::scan_active(&mut tx, progress.now - config.cache.window, |entry| {
        match entry.winner.map(|winner| winner.content) {
            Some(Content::Cart { cart, unkept }) => lines.print(config.decoder.export(&cart, &unkept)),
            _ => Ok(()),
        }
    })
    .await;
    lines.finish(scanned)?;
    Ok(tx.commit().await?)
}
