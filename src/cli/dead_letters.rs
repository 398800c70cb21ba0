//! `dead-letters`: list, replay or drop them.

use std::io::{self, BufWriter, Write};

use anyhow::bail;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::connect::begin;
use crate::config::Config;
use crate::event::Header;
use crate::postgres::dead_letters::{self, Buried};
use crate::postgres::{Mode, Tx};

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
    let mut tx = begin(config, Mode::Durable).await?;
    let report = match action {
        Action::List => {
            list(&mut tx).await?;
            return Ok(tx.commit().await?);
        }
        Action::Replay(choice) => {
            let ids = choose(&tx, choice, true).await?;
            json!({"replayed": dead_letters::replay(&tx, &ids).await?})
        }
        Action::Drop(choice) => {
            let ids = choose(&tx, choice, false).await?;
            json!({"dropped": dead_letters::delete(&tx, &ids).await?})
        }
    };
    tx.commit().await?;
    Ok(writeln!(io::stdout(), "{report}")?)
}

async fn list(tx: &mut Tx) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    dead_letters::scan(tx, |letter| anyhow::Ok(writeln!(out, "{}", describe(letter))?)).await?;
    Ok(out.flush()?)
}

/// The ids, unless one that was named is wrong.
async fn choose(tx: &Tx, choice: Choice, needs_payload: bool) -> anyhow::Result<Vec<i64>> {
    let replayable = dead_letters::replayable(tx).await?;
    for id in &choice.ids {
        match replayable.get(id) {
            None => bail!("there is no dead letter {id}; nothing was changed"),
            Some(false) if needs_payload => {
                bail!("dead letter {id} marks a gap and has no payload to replay; nothing was changed")
            }
            Some(_) => {}
        }
    }
    Ok(if choice.all {
        replayable.into_keys().collect()
    } else {
        choice.ids
    })
}

fn describe(letter: Buried) -> Value {
    let mut line = json!({
        "id": letter.id,
        "cause": letter.cause,
        "partition": letter.partition,
        "offset": letter.offset,
        "arrived_at": letter.arrived.to_string(),
    });
    let record = letter.record.unwrap_or_default();
    add_bytes(&mut line, "key", record.key.as_deref());
    add_bytes(&mut line, "payload", record.value.as_deref());
    if !record.headers.is_empty() {
        line["headers"] = record.headers.iter().map(describe_header).collect();
    }
    line
}

fn describe_header(header: &Header) -> Value {
    let mut object = json!({});
    add_bytes(&mut object, "name", Some(&header.name));
    add_bytes(&mut object, "value", header.value.as_deref());
    object
}

/// As text, and also as base64 if they are not UTF-8.
fn add_bytes(object: &mut Value, name: &str, bytes: Option<&[u8]>) {
    object[name] = bytes.map(String::from_utf8_lossy).into();
    if let Some(binary) = bytes.filter(|bytes| str::from_utf8(bytes).is_err()) {
        object[format!("{name}_base64")] = BASE64_STANDARD.encode(binary).into();
    }
}
