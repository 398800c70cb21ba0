//! `export`: the active carts, from one snapshot of the store.

use std::io::{self, BufWriter, Write};

use super::connect::begin;
use super::holes;
use crate::config::Config;
use crate::event::Content;
use crate::postgres::{Mode, evidence, feed, store};
use crate::time::span;

pub async fn run(config: &Config) -> anyhow::Result<()> {
    let mut tx = begin(config, Mode::Snapshot).await?;
    let progress = feed::follow(&tx, config.topic(), None).await?;
    match progress.as_of.map(|as_of| progress.now.since(as_of)) {
        None => eprintln!("cart-replica: the store has not caught up with the topic yet, so this export is partial"),
        Some(age) if age > config.cache.max_staleness => {
            eprintln!("cart-replica: the store is {} behind, and so is this export", span(age));
        }
        Some(_) => {}
    }

    for hole in holes::report(config, &evidence::read(&tx).await?, progress.now) {
        eprintln!(
            "cart-replica: the store has a hole, and so has this export. {}",
            hole.detail
        );
    }

    let mut out = BufWriter::new(io::stdout().lock());
    let damaged = store::scan_active(&mut tx, progress.now - config.cache.window, |entry| {
        if let Some(Content::Cart { cart, unkept }) = entry.winner().map(|winner| &winner.content) {
            writeln!(out, "{}", config.decoder.export(cart, unkept))?;
        }
        anyhow::Ok(())
    })
    .await?;
    out.flush()?;
    tx.commit().await?;
    for entry in &damaged {
        eprintln!("cart-replica: {entry}");
    }
    anyhow::ensure!(
        damaged.is_empty(),
        "the export lacks the carts whose entries are damaged"
    );
    Ok(())
}
