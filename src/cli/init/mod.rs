//! `init`: settings for a topic, guessed from its last records.

mod columns;
mod envelope;
mod guess;
mod settings;

use std::io::{self, Write};
use std::path::Path;

use anyhow::bail;

use self::columns::Columns;
use self::envelope::Envelope;
use super::check::Summary;
use super::sample::Sample;
use crate::config::Config;

const RECORDS: usize = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as localhost:9092
    #[arg(long, value_name = "B")]
    brokers: Option<String>,
    #[arg(long, value_name = "T")]
    topic: Option<String>,
    /// A schema registry, for Avro or Protobuf
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
}

pub async fn run(file: Option<&Path>, arguments: Arguments) -> anyhow::Result<()> {
    let given = [
        ("KAFKA__BROKERS", arguments.brokers),
        ("KAFKA__TOPIC", arguments.topic),
        ("REGISTRY__URL", arguments.registry),
    ];
    let variables = given
        .into_iter()
        .filter_map(|(name, value)| Some((format!("CART_REPLICA_{name}"), value?)));
    let config = Config::load_with(file, variables)?;
    config.check_clients()?;
    let sample = Sample::take(&config, RECORDS).await?;
    if sample.records.iter().all(|record| record.value.is_none()) {
        bail!("the topic has no record with a value yet, so there is nothing to guess from");
    }

    let (envelope, states) = Envelope::open(&sample)?;
    let rules = guess::rules(&envelope, &Columns::of(&states, sample.taken));
    let summary = Summary::of(&Config::parse(&format!("[events]\n{rules}"), [])?, &sample);
    let text = settings::write(&config, &sample, &summary, &rules);
    Ok(io::stdout().write_all(text.as_bytes())?)
}
