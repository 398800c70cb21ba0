//! `holes`: list them, or accept them.

use std::io::{self, Write};

use clap::Subcommand;
use serde_json::json;

use super::connect::begin;
use crate::config::Config;
use crate::holes::{Evidence, HoleReport};
use crate::postgres::{Mode, evidence, feed};
use crate::time::Time;

#[derive(Subcommand)]
pub enum Action {
    /// Print one JSON line for each hole
    List,
    /// Take the losses as they are, as after a backfill. A cause that goes on makes a new hole
    Accept,
}

pub async fn run(config: &Config, action: Action) -> anyhow::Result<()> {
    match action {
        Action::List => list(config).await,
        Action::Accept => accept(config).await,
    }
}

/// The holes that pods with these settings find.
pub(super) fn report(config: &Config, evidence: &Evidence, now: Time) -> Vec<HoleReport> {
    let cutoff = now - config.cache.window;
    config.judge().holes(evidence, cutoff).report(now, cutoff)
}

async fn list(config: &Config) -> anyhow::Result<()> {
    let tx = begin(config, Mode::Snapshot).await?;
    let now = tx.now().await?;
    let evidence = evidence::read(&tx).await?;
    tx.commit().await?;
    for hole in report(config, &evidence, now) {
        writeln!(io::stdout(), "{}", json!(hole))?;
    }
    Ok(())
}

async fn accept(config: &Config) -> anyhow::Result<()> {
    let tx = begin(config, Mode::Durable).await?;
    let now = tx.now().await?;
    let evidence = evidence::read_for_update(&tx).await?;
    let holes = report(config, &evidence, now).len();
    if holes > 0 {
        feed::append_evidence(&tx, &evidence.acceptance(now - config.cache.window)).await?;
    }
    tx.commit().await?;
    Ok(writeln!(io::stdout(), "{}", json!({"accepted": holes}))?)
}
