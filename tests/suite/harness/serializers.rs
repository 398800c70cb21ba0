//! Records that Confluent's own serializers have written.

use std::collections::BTreeMap;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::support::kafka::Message;
use crate::support::pod::Finished;
use crate::support::registry::turn_to_register;
use crate::support::{ROOT, unique_name};

/// A key or a value, and its headers.
#[derive(Clone)]
pub struct Written {
    pub bytes: Vec<u8>,
    headers: Vec<(&'static str, Option<Vec<u8>>)>,
}

impl Written {
    /// As the value under a plain key.
    pub fn under(&self, key: &str) -> Message {
        Message {
            headers: self.headers.clone(),
            ..Message::new(key, &self.bytes)
        }
    }

    /// As the key of a value, or of a null value.
    pub fn with(&self, value: Option<&Self>) -> Message {
        Message {
            value: value.map(|value| value.bytes.clone()),
            headers: [self]
                .into_iter()
                .chain(value)
                .flat_map(|side| side.headers.clone())
                .collect(),
            ..Message::null(&self.bytes)
        }
    }
}

/// serialize.py says what a job is.
pub fn serialize<const N: usize>(registry: &str, jobs: [Value; N]) -> [Written; N] {
    let mut python = Command::new(format!("{ROOT}/target/venv/bin/python"));
    python
        .arg(format!("{ROOT}/tests/suite/harness/serialize.py"))
        .env("NO_PROXY", "*");
    let input = Value::from(jobs.to_vec()).to_string();
    let _turn = turn_to_register();
    let lines = Finished::of(python.args([registry, &unique_name()]), input.as_bytes()).lines();
    std::array::from_fn(|nth| {
        let (bytes, headers): (String, BTreeMap<String, String>) = serde_json::from_value(lines[nth].clone()).unwrap();
        let header = |(name, value): (String, String)| (&*name.leak(), Some(BASE64_STANDARD.decode(value).unwrap()));
        Written {
            bytes: BASE64_STANDARD.decode(bytes).unwrap(),
            headers: headers.into_iter().map(header).collect(),
        }
    })
}
