//! Raw records and where they came from, as a task or a dead letter holds them.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::time::Time;

/// A sequence of records with an order of its own. The order of sources settles ties between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Source {
    /// A topic that is made anew has a new, higher incarnation.
    Kafka {
        incarnation: i64,
        partition: i32,
    },
    Post,
}

impl Source {
    pub fn partition(self) -> Option<i32> {
        match self {
            Self::Kafka { partition, .. } => Some(partition),
            Self::Post => None,
        }
    }
}

/// Where a record stands in its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub source: Source,
    pub offset: i64,
}

/// A point in a partition's log. After an unclean election the same offset may follow other records,
/// and the epoch tells the two logs apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub offset: i64,
    /// The leader of this epoch had the records before the offset.
    pub leader_epoch: i32,
}

impl Mark {
    /// Kafka's value for an epoch that is not known.
    pub const NO_EPOCH: i32 = -1;
}

/// A Kafka header. Names may repeat, and need not be text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub name: Bytes,
    pub value: Option<Bytes>,
}

/// All that came, undecoded, so that a later release can still read what this one refuses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub offset: i64,
    /// Kafka's timestamp, if the record has one.
    pub time: Option<Time>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<Header>,
    /// It was already in its partition when the replica began to read that.
    pub is_history: bool,
}

impl Record {
    pub fn posted(offset: i64, value: impl Into<Bytes>) -> Self {
        Self {
            offset,
            value: Some(value.into()),
            ..Self::default()
        }
    }

    /// The bytes of its key, its value and its headers.
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        // An empty header takes memory too.
        let header_size = |header: &Header| size_of::<Header>() + header.name.len() + length(&header.value);
        length(&self.key) + length(&self.value) + self.headers.iter().map(header_size).sum::<usize>()
    }
}

/// Records from one source, in its order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub source: Source,
    pub records: Vec<Record>,
}

impl Batch {
    const FULL_RECORDS: usize = 4000;
    const FULL_BYTES: usize = 1 << 20;

    /// Whether a batch with this many records and bytes should take no more.
    pub fn is_full(records: usize, bytes: usize) -> bool {
        records >= Self::FULL_RECORDS || bytes >= Self::FULL_BYTES
    }

    pub fn size(&self) -> usize {
        self.records.iter().map(Record::size).sum()
    }
}
