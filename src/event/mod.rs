//! From a record's bytes to what the store holds for a cart. Pure: no I/O and no clock.
//!
//! A [`Record`] is decoded under the [`Rules`] into a [`Reading`], whose [`Event`]s are merged into their carts'
//! [`Entry`]s.

mod cart;
mod change;
mod codec;
mod decimal;
mod decode;
mod derive;
mod envelope;
mod erasure;
mod export;
mod field;
mod filter;
mod format_1;
mod json;
mod keep;
mod key;
mod limits;
mod merge;
mod null;
mod number;
mod outcome;
mod parts;
mod path;
mod reading;
mod record;
mod recorded;
mod refusal;
mod road;
mod row;
mod rules;
mod scalar;
mod scaled;
mod split;
mod state;
mod stored;
mod times;
mod transform;

#[cfg(test)]
mod tests;

pub use cart::Cart;
pub use change::{Change, Changes, Removal};
pub use codec::{Found, ProtoFile, Schema, SchemaId, Schemas, schema_ids};
pub use decimal::Decimal;
pub use decode::{Decoder, WrongRule};
pub use derive::{Derived, Membership, keys_of};
pub use erasure::{Digest, Erasure, Erasures, Remains};
pub use field::{Field, IndexFields};
pub use json::{Raw, quote};
pub use keep::Keep;
pub use limits::{MAX_AHEAD, MAX_DEPTH, MAX_EVENT_BYTES, MAX_KEY_BYTES};
pub use merge::Entry;
pub use null::{KeyHash, Null, NullsByKey, Target};
pub use number::Number;
pub use outcome::Outcome;
pub use path::PathEnd;
pub use reading::Reading;
pub use record::{Batch, Header, Mark, Place, Record, Source};
pub use refusal::Refusal;
pub use road::Road;
pub use rules::{Format, Rules};
pub use split::split;
pub use state::{Content, Event, Fact, State, Version};
pub use times::{guess_time, time_in_text};
