//! `check`: the routes that the settings give, or how they read a file of events or the topic's last records.

mod lines;
mod summary;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;

use self::lines::{Line, lines};
pub(super) use self::summary::Summary;
use super::sample::Sample;
use crate::config::Config;
use crate::event::{Record, Schemas, Source, split};
use crate::http::routes;
use crate::time::Time;

/// A file stands for a topic's values, so its events pass through the transform.
const FILE: Source = Source::Kafka {
    incarnation: 0,
    partition: 0,
};

pub async fn run(config: &Config, events: Option<&Path>, sample: Option<usize>) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let has_failed = match (events, sample) {
        (None, None) => {
            config.check_clients()?;
            print_routes(config, &mut out).map(|()| false)?
        }
        (None, Some(count)) => {
            config.check_clients()?;
            print_sample(config, &Sample::take(config, count).await?, &mut out)?
        }
        (Some(path), _) if path == Path::new("-") => print_file(config, io::stdin().lock(), &mut out)?,
        (Some(path), _) if path.extension().is_some_and(|extension| extension == "toml") => {
            anyhow::bail!(
                "{0} is taken for a file of events; for settings, say --config {0}",
                path.display()
            )
        }
        (Some(path), _) => {
            let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            print_file(config, BufReader::new(file), &mut out)?
        }
    };
    out.flush()?;
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn print_routes(config: &Config, out: &mut impl Write) -> io::Result<()> {
    if config.upstream.is_some() {
        return writeln!(out, "This is a follower: it takes its routes from its upstream.");
    }
    for route in routes(config) {
        let query = route.grammar.as_ref().map_or(String::new(), |grammar| {
            let keys: Vec<String> = grammar.keys.iter().map(|key| format!("{key}=…")).collect();
            match grammar.verb.needs_keys() {
                true => format!("?{}", keys.join("&")),
                false => format!("[?{}]", keys.join("&")),
            }
        });
        writeln!(out, "{} {}{query}", route.method(), route.path)?;
    }
    Ok(())
}

fn print(line: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    writeln!(out)
}

/// Returns whether any event is refused.
fn print_file(config: &Config, input: impl BufRead, out: &mut impl Write) -> io::Result<bool> {
    let mut any_is_refused = false;
    for (event, value) in (1..).zip(split(input)) {
        let now = Time::system();
        let lines = match value?.map(|value| Record::posted(event, value)) {
            Ok(record) => lines(config, &config.decoder.road(&Schemas::None, FILE, &record, now), now),
            Err(refusal) => vec![Line::refused(vec![refusal])],
        };
        for line in lines {
            any_is_refused |= line.cause.is_some();
            print(&Line { event, ..line }, out)?;
        }
    }
    Ok(any_is_refused)
}

/// Returns whether the records make a hole.
fn print_sample(config: &Config, sample: &Sample, out: &mut impl Write) -> io::Result<bool> {
    for (event, (road, (source, record))) in (1..).zip(sample.roads(&config.decoder).zip(sample.each())) {
        for line in lines(config, &road, sample.taken) {
            let line = Line {
                event,
                partition: source.partition(),
                offset: Some(record.offset),
                key: road.key_as_json().and_then(|key| serde_json::from_str(&key).ok()),
                ..line
            };
            print(&line, out)?;
        }
    }
    let summary = Summary::of(config, sample);
    print(&summary, out)?;
    Ok(!summary.holes.is_empty())
}
