//! `erasures`: carries them from one schema to another.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Subcommand;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use super::eraser::Eraser;
use crate::cli::connect::begin;
use crate::config::Config;
use crate::event::{Digest, Erasure, Erasures, IndexFields};
use crate::postgres::store::Stored;
use crate::postgres::{Access, Mode, erasures};
use crate::time::Time;

#[derive(Subcommand)]
pub enum Action {
    /// Print one JSON line for each erasure. It has a hash in place of the id or the key
    Export,
    /// Carry out those on standard input. It makes the schema, if no pod has yet
    Import,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    sha256: String,
    index: Option<IndexFields>,
    until: String,
}

impl Line {
    fn of(erasure: Erasure) -> Self {
        Self {
            sha256: BASE64_STANDARD.encode(erasure.digest.0),
            index: erasure.index,
            until: format!("{:.9}", erasure.until),
        }
    }

    fn erasure(self) -> anyhow::Result<Erasure> {
        let until: jiff::Timestamp = self.until.parse()?;
        Ok(Erasure {
            digest: Digest(BASE64_STANDARD.decode(self.sha256)?[..].try_into()?),
            index: self.index,
            until: Time(until.as_nanosecond().try_into()?),
        })
    }
}

pub async fn carry(config: &Config, action: Action) -> anyhow::Result<()> {
    match action {
        Action::Export => export(config).await,
        Action::Import => import(config).await,
    }
}

async fn export(config: &Config) -> anyhow::Result<()> {
    let mut tx = begin(config, Mode::Snapshot).await?;
    let mut out = BufWriter::new(io::stdout().lock());
    erasures::scan(&mut tx, |erasure| {
        anyhow::Ok(writeln!(out, "{}", serde_json::json!(Line::of(erasure)))?)
    })
    .await?;
    out.flush()?;
    Ok(tx.commit().await?)
}

async fn import(config: &Config) -> anyhow::Result<()> {
    let mut given = Vec::new();
    for (number, line) in (1..).zip(serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter::<Line>()) {
        let erasure = line.map_err(anyhow::Error::from).and_then(Line::erasure);
        given.push(erasure.with_context(|| format!("erasure {number} is not one that `erasures export` printed"))?);
    }
    let database = config.database(Access::ToolThatCreates, Handle::current())?;
    let kept = database.decoder().await?.kept().clone();
    let mut eraser = Eraser::start(config, database).await?;
    eraser.record(&given).await?;
    let fields = eraser.erasures.indexes().iter().flat_map(|index| &index.0);
    for field in fields.filter(|field| !kept.covers(field)) {
        eprintln!(
            "cart-replica: this schema does not keep `{field}`, so of the carts that were erased by it, it knows only those that the old store had"
        );
    }
    let ids = eraser.find_carts(|stored| is_named(stored, &eraser.erasures)).await?;
    eraser.apply_to(ids).await?;
    eraser.finish().await
}

fn is_named(stored: &Stored, erasures: &Erasures) -> bool {
    let has_erased_key = |index: &IndexFields| {
        let mut keys = stored.all_keys(index).into_iter();
        keys.any(|key| erasures.until(Digest::of_key(index, &key)).is_some())
    };
    erasures.until(Digest::of_id(stored.id)).is_some() || erasures.indexes().iter().any(has_erased_key)
}
