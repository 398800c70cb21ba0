//! `explain`: what the store holds for a cart or a group, and everything that could keep it from being served.

mod cart;
mod group;
mod pipeline;
mod report;

use std::io::Write;

use super::connect::begin;
use super::{by, holes};
use crate::config::Config;
use crate::event::{Digest, Erasure};
use crate::postgres::{Mode, erasures, evidence, feed, store};

/// `names` are a cart's id, or the values of a key of the index that `by` names.
pub async fn run(config: &Config, names: &[String], by: Option<&str>) -> anyhow::Result<()> {
    let group = by.map(|index| by::group(config, index, names)).transpose()?;
    let name = &names[names.len() - 1];
    let mut tx = begin(config, Mode::Snapshot).await?;
    let progress = feed::follow(&tx, config.topic(), None).await?;
    let cutoff = progress.now - config.cache.window;

    let mut report = match &group {
        Some((index, key)) => group::explain(&mut tx, index, key, cutoff, progress.now).await?,
        None => cart::explain(config, name, store::entry(&tx, name).await?.unwrap_or_default(), cutoff),
    };
    let digest = group.map_or_else(|| Digest::of_id(name), |(index, key)| Digest::of_key(index, &key));
    for Erasure { until, .. } in erasures::find(&tx, &[digest]).await? {
        report
            .summary
            .push(format!("It has been erased, so its events up to {until} are dropped."));
    }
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
