//! Avro. The `serde_avro_fast` crate parses schemas and reads the bytes, and this says what they are in JSON.

mod logical;
mod schema;
mod write;

#[cfg(test)]
mod tests;

use std::io::BufRead;

use serde::de::DeserializeSeed;
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::schema::{SchemaKey, SchemaMut};

use self::write::Writer;
use super::output::Output;
use crate::event::envelope::Types;
use crate::event::limits::{MAX_DEPTH, MAX_EVENT_BYTES};

/// What starts a record in Avro's single-object encoding. A schema's fingerprint follows.
const SINGLE_OBJECT: [u8; 2] = [0xc3, 0x01];
const CONTAINER_FILE: &[u8] = b"Obj\x01";

pub(super) struct Avro {
    /// With its logical types.
    nodes: SchemaMut,
    /// Without them: the crate's own decimals have only 28 digits, and it knows no local timestamps.
    reader: serde_avro_fast::Schema,
    types: Types,
}

impl Avro {
    pub fn new(schema: &str, references: &[&str]) -> Result<Self, String> {
        let nodes = schema::parse(schema, references)?;
        let mut bare = nodes.clone();
        bare.nodes_mut().iter_mut().for_each(|node| node.logical_type = None);
        Ok(Self {
            reader: bare.freeze().map_err(|error| error.to_string())?,
            types: schema::connect_types(&nodes),
            nodes,
        })
    }

    pub fn types(&self) -> &Types {
        &self.types
    }

    /// A record that has no schema id before it.
    pub fn read_bare(&self, bytes: &[u8]) -> Result<String, String> {
        let after_marker = bytes.strip_prefix(&SINGLE_OBJECT);
        if let Some(body) = after_marker.and_then(|rest| rest.strip_prefix(self.reader.rabin_fingerprint())) {
            return self.read(body);
        }
        self.read(bytes).map_err(|fault| match after_marker {
            Some(_) => "it has the fingerprint of another schema".to_owned(),
            None if bytes.starts_with(CONTAINER_FILE) => {
                "it is a container file: send each record by itself".to_owned()
            }
            None => fault,
        })
    }

    pub fn read(&self, bytes: &[u8]) -> Result<String, String> {
        let mut limits = DeserializerConfig::new(&self.reader);
        limits.max_seq_size = MAX_EVENT_BYTES;
        // A union counts as a level too.
        limits.allowed_depth = 2 * MAX_DEPTH;
        let mut state = DeserializerState::with_config(SliceRead::new(bytes), limits);
        let mut out = Output::new();
        let writer = Writer {
            nodes: &self.nodes,
            node: &self.nodes[SchemaKey::root()],
            out: &mut out,
        };
        writer
            .deserialize(state.deserializer())
            .map_err(|error| error.to_string())?;
        // Avro has no tags, so this is often the only sign that another schema wrote the record.
        match state.into_reader().fill_buf().map_or(0, <[u8]>::len) {
            0 => out.finish(),
            left => Err(format!("{left} bytes are left over")),
        }
    }
}
