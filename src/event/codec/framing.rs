//! Confluent's wire format: a schema's id, before a key or a value or in a header.

use std::fmt;

use super::output::uuid;
use crate::event::record::{Header, Record};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Key,
    Value,
}

impl Side {
    pub fn of(self, record: &Record) -> Option<&[u8]> {
        match self {
            Self::Key => record.key.as_deref(),
            Self::Value => record.value.as_deref(),
        }
    }

    fn header(self) -> &'static [u8] {
        match self {
            Self::Key => b"__key_schema_id",
            Self::Value => b"__value_schema_id",
        }
    }
}

/// What a refusal calls it.
impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Key => "key",
            Self::Value => "event",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SchemaId {
    Number(i32),
    Guid([u8; 16]),
}

impl SchemaId {
    /// With what follows it.
    fn at_start_of(bytes: &[u8]) -> Option<(Self, &[u8])> {
        match bytes.split_first()? {
            (0, rest) => rest
                .split_first_chunk()
                .map(|(id, rest)| (Self::Number(i32::from_be_bytes(*id)), rest)),
            (1, rest) => rest.split_first_chunk().map(|(id, rest)| (Self::Guid(*id), rest)),
            _ => None,
        }
    }
}

impl fmt::Display for SchemaId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(number) => number.fmt(f),
            Self::Guid(guid) => uuid(guid).fmt(f),
        }
    }
}

/// The ids that a record's value and key have.
pub fn schema_ids(record: &Record) -> impl Iterator<Item = SchemaId> {
    let sides = [Side::Value, Side::Key].into_iter();
    sides.filter_map(|side| Some(Framed::of(side, record)?.id))
}

pub(super) struct Framed<'a> {
    pub id: SchemaId,
    /// What follows the id, if that is in a header.
    pub rest_of_header: Option<&'a [u8]>,
    pub body: &'a [u8],
}

impl<'a> Framed<'a> {
    pub fn of(side: Side, record: &'a Record) -> Option<Self> {
        let bytes = side.of(record)?;
        let header = record
            .headers
            .iter()
            .rfind(|header: &&Header| header.name == side.header());
        if let Some((id, rest)) = header.and_then(|header| SchemaId::at_start_of(header.value.as_deref()?)) {
            return Some(Self {
                id,
                rest_of_header: Some(rest),
                body: bytes,
            });
        }
        let (id, body) = SchemaId::at_start_of(bytes)?;
        // A key that is a number or a UUID may start so, and no registry gives out these ids.
        let is_just_bytes = side == Side::Key && matches!(id, SchemaId::Number(..=0));
        (!is_just_bytes).then_some(Self {
            id,
            rest_of_header: None,
            body,
        })
    }
}

/// One of Avro's integers, which the wire format uses too. Advances past it.
pub(super) fn zigzag(bytes: &mut &[u8]) -> Option<i64> {
    let unsigned = prost::encoding::decode_varint(bytes).ok()?;
    Some((unsigned >> 1).cast_signed() ^ -(unsigned & 1).cast_signed())
}
