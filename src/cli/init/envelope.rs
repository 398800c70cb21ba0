//! Guesses what the topic has around its states.

use anyhow::{anyhow, bail};
use serde_json::Value;

use crate::cli::sample::Sample;
use crate::event::{Decoder, Format, Rules};

/// A state, with its record's key.
pub(super) struct Sampled {
    pub key: Value,
    pub state: Value,
}

pub(super) struct Envelope {
    /// For a comment.
    pub name: &'static str,
    /// Members that each record has.
    marks: &'static [&'static str],
    pub format: Format,
    pub transform: Option<&'static str>,
}

/// The first that fits is taken. The transforms follow the recipes in docs/events.md.
const ENVELOPES: [Envelope; 5] = [
    Envelope {
        name: "Debezium's change events",
        marks: &["op", "after"],
        format: Format::Debezium,
        transform: None,
    },
    Envelope::recipe("CloudEvents", &["specversion", "data"], ".data"),
    Envelope::recipe(
        "Canal's change events",
        &["isDdl", "type"],
        r#".type as $type | .data[]? | if $type == "DELETE" then .deleted = true end"#,
    ),
    Envelope::recipe(
        "Maxwell's change events",
        &["database", "table", "type", "data"],
        r#"if .type == "delete" then null else .data | select(length > 0) end"#,
    ),
    Envelope::recipe(
        "CockroachDB's change events",
        &["after"],
        r#"select(has("after")) | .after"#,
    ),
];

pub(super) const PLAIN: Envelope = Envelope {
    name: "whole states",
    marks: &[],
    format: Format::Json,
    transform: None,
};

impl Envelope {
    const fn recipe(name: &'static str, marks: &'static [&'static str], transform: &'static str) -> Self {
        Self {
            name,
            marks,
            format: Format::Json,
            transform: Some(transform),
        }
    }

    /// The envelope that most records have, and the states within.
    pub fn open(sample: &Sample) -> anyhow::Result<(Self, Vec<Sampled>)> {
        let values = states(sample, Format::Json, None)?;
        let fits = |envelope: &Self| {
            let has_marks = |value: &&Sampled| envelope.marks.iter().all(|&mark| value.state.get(mark).is_some());
            2 * values.iter().filter(has_marks).count() > values.len()
        };
        let envelope = ENVELOPES.into_iter().find(fits).unwrap_or(PLAIN);
        let states = states(sample, envelope.format, envelope.transform)?;
        Ok((envelope, states))
    }
}

/// Fails if most records cannot be opened, or none has a state.
fn states(sample: &Sample, format: Format, transform: Option<&str>) -> anyhow::Result<Vec<Sampled>> {
    // With a zone and a transform, Debezium's times that have no zone come as text with no offset.
    let rules = Rules {
        format,
        transform: Some(transform.unwrap_or(".").to_owned()),
        timezone: Some("UTC".to_owned()),
        ..Rules::default()
    };
    let decoder = Decoder::new(rules).map_err(|wrong| anyhow!(wrong.fault))?;
    let mut states = Vec::new();
    let mut refusals = Vec::new();
    for road in sample.roads(&decoder) {
        let key = road.key_as_json().and_then(|key| serde_json::from_str(&key).ok());
        match road.documents() {
            Ok(documents) => {
                let parsed = documents.iter().filter_map(|json| serde_json::from_str(json).ok());
                states.extend(parsed.map(|state| Sampled {
                    key: key.clone().unwrap_or_default(),
                    state,
                }));
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    match refusals.last() {
        Some(refusal) if refusals.len() > states.len() => {
            let cause = refusal.0.replace("`registry.url`", "`--registry`");
            bail!(
                "{} of the last {} records cannot be read: {cause}",
                refusals.len(),
                sample.records.len()
            )
        }
        _ if states.is_empty() => bail!("none of the last {} records holds a state", sample.records.len()),
        _ => Ok(states),
    }
}
