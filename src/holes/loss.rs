//! Things that happen once, and leave the carts up to some time wrong.

use serde::{Deserialize, Serialize};

use crate::time::Time;

/// The numbers are partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Loss {
    /// Kafka's retention dropped records that lay ahead of the position.
    Expired(i32),
    /// The log was cut back, or the topic made anew, with records still unread.
    CutBack(i32),
    /// A task, an entry or a piece of evidence could not be opened.
    Damaged,
    /// Kafka's retention had dropped records before the replica began to read.
    ShortRetention(i32),
    /// The collector has deleted carts, or the replica began to read after them.
    Forgotten,
    /// Debezium has said that the table was emptied.
    Truncated,
}

/// How far the losses of one kind reach. The greater of two stands for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Reach {
    pub until: Time,
    pub is_accepted: bool,
}
