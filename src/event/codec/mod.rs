//! From a key's or a value's bytes to JSON, with the schema that wrote them if there is one.

mod avro;
mod framing;
mod output;
mod protobuf;
mod text;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use self::avro::Avro;
use self::framing::Framed;
pub(super) use self::framing::Side;
pub use self::framing::{SchemaId, schema_ids};
pub(super) use self::output::{timestamp, uuid};
pub use self::protobuf::ProtoFile;
use self::protobuf::Protobuf;
use super::envelope::Types;
use super::record::Record;
use super::refusal::{Refusal, refuse};

/// How some records were written. Each constructor's error says what is wrong with the schema.
pub struct Schema(Kind);

enum Kind {
    Avro(Avro),
    Protobuf(Protobuf),
    Json,
}

impl Schema {
    /// `references` define the names that it uses and does not define itself.
    pub fn avro(schema: &str, references: &[&str]) -> Result<Self, String> {
        Avro::new(schema, references).map(Kind::Avro).map(Self)
    }

    /// The schema of the records of one `.proto` file, which name their message by its place there.
    pub fn protobuf(file: ProtoFile, imports: impl Fn(&str) -> Option<ProtoFile> + 'static) -> Result<Self, String> {
        Protobuf::of_file(file, imports).map(Kind::Protobuf).map(Self)
    }

    /// The schema of records that are all one message. `message` may be left out if the files have no other.
    pub fn protobuf_message(
        files: Vec<(String, ProtoFile)>,
        imports: impl Fn(&str) -> Option<ProtoFile> + 'static,
        message: Option<&str>,
    ) -> Result<Self, String> {
        Protobuf::of_message(files, imports, message)
            .map(Kind::Protobuf)
            .map(Self)
    }

    /// JSON needs none, and is not held to one.
    pub fn json() -> Self {
        Self(Kind::Json)
    }

    pub fn format(&self) -> &'static str {
        match self.0 {
            Kind::Avro(_) => "Avro",
            Kind::Protobuf(_) => "Protobuf",
            Kind::Json => "JSON",
        }
    }

    fn read_framed<'a>(&'a self, side: Side, framed: Framed<'a>) -> Result<Document<'a>, Refusal> {
        let json = match &self.0 {
            Kind::Avro(avro) => avro.read(framed.body),
            Kind::Protobuf(protobuf) => protobuf.read_framed(&framed),
            Kind::Json => return text::utf8(side, framed.body).map(Document::of_json),
        };
        let blame = |fault| {
            let format = self.format();
            Refusal(format!(
                "the {side} is not the {format} that its schema describes (schema {}: {fault:.300})",
                framed.id
            ))
        };
        Ok(self.document(json.map_err(blame)?))
    }

    fn read_bare<'a>(&'a self, bytes: &'a [u8]) -> Result<Document<'a>, Refusal> {
        let json = match &self.0 {
            Kind::Avro(avro) => avro.read_bare(bytes),
            Kind::Protobuf(protobuf) => protobuf.read_bare(bytes),
            Kind::Json => return text::plain(Side::Value, bytes),
        };
        let format = self.format();
        match json {
            Ok(json) => Ok(self.document(json)),
            Err(fault) if bytes.starts_with(&[0, 0]) => refuse!(
                "the event is not the {format} that `events.schema` describes, and seems to start with a schema id: \
                 set `registry.url` instead ({fault:.300})"
            ),
            Err(fault) => refuse!("the event is not the {format} that `events.schema` describes ({fault:.300})"),
        }
    }

    fn document(&self, json: String) -> Document<'_> {
        let types = match &self.0 {
            Kind::Avro(avro) => Some(avro.types()),
            Kind::Protobuf(_) | Kind::Json => None,
        };
        Document {
            text: json.into(),
            is_json: true,
            types,
        }
    }
}

/// A key or a value as text.
pub(super) struct Document<'a> {
    pub text: Cow<'a, str>,
    /// A schema says so. It has not been validated.
    pub is_json: bool,
    pub types: Option<&'a Types>,
}

impl<'a> Document<'a> {
    fn of_json(text: &'a str) -> Self {
        Self {
            text: text.into(),
            is_json: true,
            types: None,
        }
    }
}

/// What a registry said of an id: its schema, or why no record with it can be read.
pub type Found = Result<Arc<Schema>, Refusal>;

/// The schemas that some records need.
#[derive(Default)]
pub enum Schemas {
    #[default]
    None,
    /// Of every value, from `events.schema`.
    File(Arc<Schema>),
    /// For each of the records' [`schema_ids`].
    Registry(HashMap<SchemaId, Found>),
}

impl Schemas {
    /// `None` if that side of the record is null.
    pub(super) fn read<'a>(&'a self, side: Side, record: &'a Record) -> Option<Result<Document<'a>, Refusal>> {
        let bytes = side.of(record)?;
        Some(match (self, Framed::of(side, record)) {
            (Self::File(schema), _) if side == Side::Value => schema.read_bare(bytes),
            (Self::Registry(found), Some(framed)) => match found.get(&framed.id) {
                Some(Ok(schema)) => schema.read_framed(side, framed),
                Some(Err(refusal)) => Err(refusal.clone()),
                None => Err(Refusal(format!("its schema was not looked up (schema {})", framed.id))),
            },
            (_, Some(framed)) => text::framed(side, bytes, framed.body),
            (_, None) => text::plain(side, bytes),
        })
    }

    /// The schema of a record's value, if it has one.
    pub fn of_value(&self, record: &Record) -> Option<&Schema> {
        match self {
            Self::None => None,
            Self::File(schema) => Some(schema),
            Self::Registry(found) => found.get(&Framed::of(Side::Value, record)?.id)?.as_deref().ok(),
        }
    }
}
