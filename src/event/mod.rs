//! From a record's bytes to what the store holds for a cart. Pure: no I/O and no clock.
//!
//! A [`Record`] is decoded under the [`Rules`] into a [`Reading`], whose [`Event`]s are merged into their carts'
//! [`Entry`]s.

#![cfg_attr(
    not(feature = "decoder"),
    allow(dead_code, reason = "the decoder uses more of what they share")
)]

mod cart;
mod change;
mod decimal;
mod derive;
mod field;
mod format_1;
mod json;
mod keep;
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
mod rules;
mod scalar;
mod state;
mod stored;
mod times;

#[cfg(feature = "decoder")]
mod codec;
#[cfg(feature = "decoder")]
mod decode;
#[cfg(feature = "decoder")]
mod envelope;
#[cfg(feature = "decoder")]
mod erasure;
#[cfg(feature = "decoder")]
mod export;
#[cfg(feature = "decoder")]
mod filter;
#[cfg(feature = "decoder")]
mod key;
#[cfg(feature = "decoder")]
mod road;
#[cfg(feature = "decoder")]
mod row;
#[cfg(feature = "decoder")]
mod scaled;
#[cfg(feature = "decoder")]
mod split;
#[cfg(feature = "decoder")]
mod transform;

#[cfg(test)]
mod tests;

pub use cart::Cart;
pub use change::{Change, Changes, Removal};
pub use decimal::Decimal;
pub use derive::{Derived, Membership, NOT_PLAIN, keys_of, values_of};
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
pub use rules::{Format, Rules};
pub use state::{Content, Event, Fact, State, Version};
pub use times::{guess_time, time_in_text};

#[cfg(feature = "decoder")]
pub use self::{
    codec::{Found, ProtoFile, Schema, SchemaId, Schemas, schema_ids},
    decode::{Decoder, WrongRule},
    erasure::{Digest, Erasure, Erasures, Remains},
    road::Road,
    split::split,
};
