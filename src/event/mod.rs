//! From a record's bytes to what the store holds for a cart. Pure: no I/O and no clock.

mod batch;
mod cart;
mod debezium;
mod decimal;
mod decode;
mod export;
mod json;
mod keep;
mod merge;
mod rules;
mod scalar;
mod split;

use std::time::Duration;

pub use batch::{Batch, Record};
pub use cart::Cart;
pub use decimal::Decimal;
pub use decode::Decoder;
pub use json::quote;
pub use merge::{Change, Content, Entry, Event, Null, Outcome, Place, Removal, Source, State, Statement, Version};
pub use rules::{Field, Format, Rules};
pub use split::split;

pub const MAX_EVENT_BYTES: usize = 4 << 20;
pub const MAX_DEPTH: usize = 64;
pub const MAX_KEY_BYTES: usize = 512;
/// How far ahead of the clock a cart's time may be.
pub const MAX_AHEAD: Duration = Duration::from_secs(600);

/// Why an event cannot be read, in words for whoever produces it. Whatever is particular to the
/// event comes last, in parentheses, so that causes can be grouped and shown without payloads.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

macro_rules! refuse {
    ($($words:tt)*) => { return Err($crate::event::Refusal(format!($($words)*))) };
}
use refuse;
