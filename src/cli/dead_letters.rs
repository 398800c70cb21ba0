//! `dead-letters`: list, replay or drop them.

use std::collections::BTreeMap;

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::Lines;
use crate::config::Config;
use crate::postgres::dead_letters::{self, Buried};
use crate::postgres::{Access, Mode};

#[derive(Subcommand)]
pub enum Action {
    /// Print one JSON line for each dead letter
    List,
    /// Queue dead letters again. One that is still refused comes back under a new id
    Replay(Choice),
    /// Delete dead letters
    Drop(Choice),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Choice {
    /// Ids, as `list` prints them
    ids: Vec<i64>,
    /// Every dead letter
    #[arg(long)]
    all: bool,
}

pub async fn run(config: &Config, action: Action) -> anyhow::Result<()> {
    let database = config.database(Access::Tool)?;
    let mut tx = database.begin(Mode::Durable).await?;
    let (choice, replay) = match action {
        Action::Replay(choice) => (choice, true),
        Action::Drop(choice) => (choice, false),
        Action::List => {
            let mut lines = Lines::new();
            let scanned = dead_letters::scan(&mut tx, |letter| lines.print(describe(letter))).await;
            lines.finish(scanned)?;
            return Ok(tx.commit().await?);
        }
    };

    let has_payload: BTreeMap<_, _> = dead_letters::ids(&tx).await?.into_iter().collect();
    for id in &choice.ids {
        ensure!(
            has_payload.contains_key(id),
            "there is no dead letter {id}; nothing was changed"
        );
        ensure!(
            has_payload[id] || !replay,
            "dead letter {id} marks a gap and has no payload to replay; nothing was changed"
        );
    }
    let ids = if choice.all {
        has_payload.into_keys().collect()
    } else {
        choice.ids
    };
    let report = if replay {
        json!({"replayed": dead_letters::replay(&tx, &ids).await?})
    } else {
        json!({"dropped": dead_letters::delete(&tx, &ids).await?})
    };
    tx.commit().await?;
    println!("{report}");
    Ok(())
}

fn describe(
    Buried {
        id,
        cause,
        arrived,
        partition,
        offset,
        record,
    }: Buried,
) -> Value {
    let mut line =
        json!({"id": id, "cause": cause, "partition": partition, "offset": offset, "arrived_at": arrived.to_string()});
    let (key, payload) = record.map_or((None, None), |record| (record.key, record.value));
    for (name, bytes) in [("key", key), ("payload", payload)] {
        line[name] = bytes.as_deref().map(String::from_utf8_lossy).into();
        if let Some(binary) = bytes.filter(|bytes| std::str::from_utf8(bytes).is_err()) {
            line[format!("{name}_base64")] = BASE64_STANDARD.encode(binary).into();
        }
    }
    line
}
