//! Tasks, dead letters and entries as release 0.1.0 stored them.
//!
//! A type that has not changed since is used as it is. Whoever changes it must copy it here first.

use bytes::Bytes;
use serde::Deserialize;

use super::cart::{self, time_in_parts};
use super::merge;
use super::null::{self, Target};
use super::record::{self, Place, Source};
use super::state::{self, Fact, Version};
use crate::blob::BlobError;
use crate::time::Time;

#[derive(Deserialize)]
struct Batch {
    source: Source,
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    offset: i64,
    time: Option<Time>,
    key: Option<Bytes>,
    value: Option<Bytes>,
}

#[derive(Deserialize)]
struct Entry<'a> {
    #[serde(borrow)]
    winner: Option<State<'a>>,
    /// Where each source first had the winning version.
    copies: Vec<Place>,
    nulls: Vec<Null>,
}

#[derive(Deserialize)]
struct Null {
    place: Place,
    time: Time,
}

#[derive(Deserialize)]
struct State<'a> {
    version: Version,
    place: Place,
    #[serde(borrow)]
    content: Content<'a>,
}

#[derive(Deserialize)]
enum Content<'a> {
    Cart {
        #[serde(with = "time_in_parts")]
        updated_at: Time,
        /// See [`read_cart`].
        layout: &'a [u8],
        unkept: Vec<String>,
    },
    Deleted,
    Filtered {
        /// The row's own `keys` column has them too.
        _keys: Vec<Option<&'a str>>,
    },
}

pub(super) fn read_batch(body: &[u8]) -> Result<record::Batch, BlobError> {
    let Batch { source, records } = postcard::from_bytes(body).map_err(BlobError::damaged)?;
    let records = records.into_iter().map(|old| record::Record {
        offset: old.offset,
        time: old.time,
        key: old.key,
        value: old.value,
        headers: Vec::new(),
        is_history: false,
    });
    Ok(record::Batch {
        source,
        records: records.collect(),
    })
}

pub(super) fn read_entry(body: &[u8]) -> Result<merge::Entry, BlobError> {
    let Entry { winner, copies, nulls } = postcard::from_bytes(body).map_err(BlobError::damaged)?;
    let mut entry = merge::Entry::default();
    if let Some(winner) = winner.map(read_state).transpose()? {
        for place in copies.into_iter().chain([winner.place]) {
            entry.apply(&Fact::State(state::State {
                place,
                ..winner.clone()
            }));
        }
    }
    for Null { place, time } in nulls {
        let target = Target::Cart;
        entry.apply(&Fact::Null(null::Null { place, time, target }));
    }
    Ok(entry)
}

fn read_state(old: State) -> Result<state::State, BlobError> {
    let content = match old.content {
        Content::Cart {
            updated_at,
            layout,
            unkept,
        } => state::Content::Cart {
            cart: read_cart(updated_at, layout).ok_or_else(|| BlobError::damaged("a cart points outside itself"))?,
            unkept,
        },
        Content::Deleted => state::Content::Deleted,
        Content::Filtered { .. } => state::Content::Filtered,
    };
    let time = match &content {
        state::Content::Cart { cart, .. } => cart.updated_at,
        _ => state::State::UNKNOWN_TIME,
    };
    Ok(state::State {
        version: old.version,
        place: old.place,
        time,
        foreign_key: None,
        is_from_log: false,
        content,
    })
}

/// ```text
/// keys: u8 | sums: u8 | a span for the id, each key and each sum | JSON length: u32 | JSON | values not in it
/// ```
///
/// A span is a start (`u32`, counted from the JSON) and a length (`u16`). Numbers are little-endian.
fn read_cart(updated_at: Time, layout: &[u8]) -> Option<cart::Cart> {
    const SPAN_BYTES: usize = 6;
    let (&[keys, sums], rest) = layout.split_first_chunk()?;
    let (id_start, rest) = rest.split_first_chunk()?;
    let (id_length, rest) = rest.split_first_chunk()?;
    let rest = rest.get(SPAN_BYTES * (usize::from(keys) + usize::from(sums))..)?;
    let (json_length, text) = rest.split_first_chunk()?;

    let json = text.get(..u32::from_le_bytes(*json_length) as usize)?;
    let from_id = text.get(u32::from_le_bytes(*id_start) as usize..)?;
    let id = from_id.get(..usize::from(u16::from_le_bytes(*id_length)))?;
    Some(cart::Cart {
        updated_at,
        json: str::from_utf8(json).ok()?.into(),
        id: str::from_utf8(id).ok()?.into(),
    })
}
