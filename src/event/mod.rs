//! From a record's bytes to what the store holds for a cart. Pure: no I/O and no clock.
//!
//! A [`Record`] is decoded under the [`Rules`] into an [`Event`], which is merged into its cart's [`Entry`].

mod cart;
mod debezium;
mod decimal;
mod decode;
mod derive;
mod export;
mod filter;
mod format_1;
mod json;
mod keep;
mod limits;
mod merge;
mod parts;
mod record;
mod refusal;
mod rules;
mod scalar;
mod split;
mod state;
mod stored;
mod times;

pub use cart::Cart;
pub use decimal::Decimal;
pub use decode::Decoder;
pub use derive::Derived;
pub use json::quote;
pub use limits::{MAX_AHEAD, MAX_DEPTH, MAX_EVENT_BYTES, MAX_KEY_BYTES};
pub use merge::{Change, Changes, Entry, Outcome, Removal};
pub use record::{Batch, Header, Mark, Place, Record, Source};
pub use refusal::Refusal;
pub use rules::{Field, Format, Rules};
pub use split::split;
pub use state::{Content, Event, Fact, Null, State, Version};
