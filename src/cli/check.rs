//! `check`: the routes that the settings give, or how they read a file of events. Needs no network.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::config::Config;
use crate::event::{Content, Event, Record, Refusal, Source, split};
use crate::http::routes;
use crate::time::Time;

pub fn run(config: &Config, events: Option<&Path>) -> anyhow::Result<ExitCode> {
    let mut out = BufWriter::new(io::stdout().lock());
    let refused = match events {
        None => print_routes(config, &mut out).map(|()| false)?,
        Some(path) if path == Path::new("-") => print_readings(config, io::stdin().lock(), &mut out)?,
        Some(path) if path.extension().is_some_and(|extension| extension == "toml") => {
            anyhow::bail!(
                "{0} is taken for a file of events; for settings, say --config {0}",
                path.display()
            )
        }
        Some(path) => {
            let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
            print_readings(config, BufReader::new(file), &mut out)?
        }
    };
    out.flush()?;
    Ok(ExitCode::from(u8::from(refused)))
}

fn print_routes(config: &Config, out: &mut impl Write) -> io::Result<()> {
    for route in routes(config) {
        let query = match &route.key {
            Some(key) if route.needs_key() => format!("?{key}=…"),
            Some(key) => format!("[?{key}=…]"),
            None => String::new(),
        };
        writeln!(out, "{} {}{query}", route.method(), route.path)?;
    }
    Ok(())
}

#[derive(Default, Serialize)]
struct Reading<'a> {
    event: i64,
    result: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keys: Option<BTreeMap<&'a str, Option<String>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kept: Option<Box<RawValue>>,
}

/// Returns whether any event is refused.
fn print_readings(config: &Config, input: impl BufRead, out: &mut impl Write) -> io::Result<bool> {
    let mut refused = false;
    for (number, event) in (1..).zip(split(input)) {
        let now = Time::system();
        let decoded = event?.and_then(|event| config.decoder.decode(Source::Post, &Record::posted(number, event), now));
        let decoded = decoded.map(|mut reading| reading.events.pop());
        refused |= decoded.is_err();
        serde_json::to_writer(
            &mut *out,
            &Reading {
                event: number,
                ..reading(config, decoded, now)
            },
        )?;
        writeln!(out)?;
    }
    Ok(refused)
}

fn reading(config: &Config, decoded: Result<Option<Event>, Refusal>, now: Time) -> Reading<'_> {
    let event = match decoded {
        Ok(Some(event)) => event,
        Ok(None) => {
            return Reading {
                result: "ignored",
                ..Reading::default()
            };
        }
        Err(Refusal(cause)) => {
            return Reading {
                result: "refused",
                cause: Some(cause),
                ..Reading::default()
            };
        }
    };
    let state = event.state();
    let known = Reading {
        id: Some(event.id.clone()),
        version: state.map(|state| state.version.0),
        ..Reading::default()
    };
    let cart = match state.map(|state| &state.content) {
        None | Some(Content::Deleted) => {
            return Reading {
                result: "deleted",
                ..known
            };
        }
        Some(Content::Filtered) => {
            return Reading {
                result: "filtered",
                ..known
            };
        }
        Some(Content::Cart { cart, .. }) => cart,
    };
    let is_active = cart.updated_at >= now - config.cache.window;
    let index_names = config.rules().indexes.keys().map(String::as_str);
    Reading {
        result: if is_active { "active" } else { "expired" },
        updated_at: Some(format!("{:.9}", cart.updated_at)),
        keys: event.keys.clone().map(|keys| index_names.zip(keys).collect()),
        kept: serde_json::from_str(&cart.json).ok(),
        ..known
    }
}
