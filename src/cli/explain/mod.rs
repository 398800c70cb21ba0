//! `explain`: what the store holds for a cart or a group, and everything that could keep it from being served.

mod cart;
mod group;
mod pipeline;
mod report;

use std::io::Write;

use super::connect::begin;
use super::holes;
use crate::config::{self, Config};
use crate::event::Field;
use crate::postgres::{Mode, evidence, feed, store};

/// `name` is a cart's id, or a key of the index that `by` names.
pub async fn run(config: &Config, name: &str, by: Option<&str>) -> anyhow::Result<()> {
    let field = by.map(|index| field_of(config, index)).transpose()?;
    let mut tx = begin(config, Mode::Snapshot).await?;
    let progress = feed::follow(&tx, config.topic(), None).await?;
    let cutoff = progress.now - config.cache.window;

    let mut report = match field {
        Some(field) => group::explain(&mut tx, field, name, cutoff, progress.now).await?,
        None => cart::explain(config, name, store::entry(&tx, name).await?.unwrap_or_default(), cutoff),
    };
    pipeline::add_dead_letters(&mut report, &mut tx, name).await?;
    let holes = holes::report(config, &evidence::read(&tx).await?, progress.now);
    report.summary.extend(
        holes
            .into_iter()
            .map(|hole| format!("There is a hole. {}", hole.detail)),
    );
    pipeline::add_progress(&mut report, &tx, config.topic(), progress.as_of).await?;
    tx.commit().await?;
    let text = serde_json::to_string_pretty(&report)?;
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn field_of<'a>(config: &'a Config, index: &str) -> Result<&'a Field, config::Error> {
    let indexes = &config.rules().indexes;
    indexes.get(index).ok_or_else(|| {
        let known: Vec<&str> = indexes.keys().map(String::as_str).collect();
        let fault = format!("it has no `{index}` for --by, only {}", known.join(", "));
        config::Error::new("indexes", fault)
    })
}
