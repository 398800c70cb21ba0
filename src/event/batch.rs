//! Raw records, as a task or a dead letter holds them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Source;
use crate::blob::Blob;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub offset: i64,
    /// Kafka's timestamp, if the record has one.
    pub time: Option<Time>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

impl Record {
    pub fn posted(offset: i64, value: impl Into<Bytes>) -> Self {
        Self {
            offset,
            time: None,
            key: None,
            value: Some(value.into()),
        }
    }

    pub fn size(&self) -> usize {
        [&self.key, &self.value].into_iter().flatten().map(Bytes::len).sum()
    }
}

/// Records from one source, in its order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub source: Source,
    pub records: Vec<Record>,
}

impl Blob for Batch {
    const FORMAT: u8 = 1;
    const COMPRESSED: bool = true;
}

impl Batch {
    /// Whether a batch with this many records and bytes should take no more.
    pub fn is_full(records: usize, bytes: usize) -> bool {
        records >= 4000 || bytes >= 1 << 20
    }

    pub fn size(&self) -> usize {
        self.records.iter().map(Record::size).sum()
    }
}
