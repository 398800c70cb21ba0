//! A served cart, in one shared allocation.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use triomphe::ThinArc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::time::Time;

/// A cart's kept JSON, its time, and the values that the cache needs from it.
///
/// The values (id, then index keys, then sums) nearly always stand in the JSON already, so the
/// cart holds only where they are:
///
/// ```text
/// keys: u8 | sums: u8 | (start: u32, length: u16) for each value | JSON length: u32 | JSON | values not in it
/// ```
///
/// Numbers are little-endian, starts count from the JSON, and an absent value has length 0.
#[derive(Clone, PartialEq, Eq)]
pub struct Cart(ThinArc<Time, u8>);

const COUNTS: usize = 2;
const SPAN: usize = 6;

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn value_count([keys, sums]: [u8; 2]) -> usize {
    1 + usize::from(keys) + usize::from(sums)
}

fn json_start(bytes: &[u8]) -> Option<usize> {
    Some(COUNTS + SPAN * value_count(*bytes.first_chunk()?) + 4)
}

fn json_of(bytes: &[u8]) -> Option<&[u8]> {
    let start = json_start(bytes)?;
    bytes.get(start..start + length_at(bytes, start - 4)?)
}

fn value_of(bytes: &[u8], nth: usize) -> Option<&[u8]> {
    let span = COUNTS + SPAN * nth;
    let start = json_start(bytes)? + length_at(bytes, span)?;
    let length = u16::from_le_bytes(*bytes.get(span + 4..)?.first_chunk()?);
    bytes.get(start..start + usize::from(length))
}

/// Gives up after a few tries, which is quicker than preparing a full search and costs only some bytes.
fn find(json: &[u8], value: &[u8]) -> Option<usize> {
    let Some(&first) = value.first() else { return Some(0) };
    memchr::memchr_iter(first, json)
        .take(64)
        .find(|&at| json[at..].starts_with(value))
}

impl Cart {
    /// Takes at most 255 keys and 255 sums, each below 64 KiB.
    pub fn new(id: &str, updated_at: Time, keys: &[Option<&str>], sums: &[Option<&str>], json: &str) -> Self {
        let values = [id]
            .into_iter()
            .chain(keys.iter().chain(sums).map(|value| value.unwrap_or("")));
        Self::from_values(
            updated_at,
            [keys.len() as u8, sums.len() as u8],
            values.map(str::as_bytes),
            json.as_bytes(),
        )
    }

    /// Takes as many of `values` as the `counts` of keys and sums call for.
    pub fn from_values<'a>(
        updated_at: Time,
        counts: [u8; 2],
        values: impl Iterator<Item = &'a [u8]>,
        json: &[u8],
    ) -> Self {
        let mut bytes = Vec::with_capacity(COUNTS + SPAN * value_count(counts) + 4 + json.len());
        let mut tail = Vec::<u8>::new();
        bytes.extend(counts);
        for value in values.take(value_count(counts)) {
            let start = find(json, value).unwrap_or_else(|| {
                tail.extend(value);
                json.len() + tail.len() - value.len()
            });
            bytes.extend((start as u32).to_le_bytes());
            bytes.extend((value.len() as u16).to_le_bytes());
        }
        bytes.extend((json.len() as u32).to_le_bytes());
        bytes.extend(json);
        bytes.extend(tail);
        Self(ThinArc::from_header_and_slice(updated_at, &bytes))
    }

    fn checked(updated_at: Time, bytes: &[u8]) -> Option<Self> {
        json_of(bytes)?;
        (0..value_count(*bytes.first_chunk()?)).try_for_each(|nth| value_of(bytes, nth).map(drop))?;
        Some(Self(ThinArc::from_header_and_slice(updated_at, bytes)))
    }

    fn bytes(&self) -> &[u8] {
        &self.0.slice
    }

    fn value(&self, nth: usize) -> Option<&[u8]> {
        value_of(self.bytes(), nth).filter(|value| !value.is_empty())
    }

    /// How many keys and how many sums it has.
    pub fn counts(&self) -> [u8; 2] {
        [self.bytes()[0], self.bytes()[1]]
    }

    /// The id, each key and each sum. One that is absent is empty.
    pub fn values(&self) -> impl Iterator<Item = &[u8]> {
        (0..value_count(self.counts())).map(|nth| self.value(nth).unwrap_or_default())
    }

    pub fn id(&self) -> &[u8] {
        self.value(0).unwrap_or_default()
    }

    pub fn updated_at(&self) -> Time {
        self.0.header.header
    }

    /// In the order of the rules' indexes.
    pub fn keys(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let [keys, _] = self.counts();
        (1..=keys.into()).map(|nth| self.value(nth))
    }

    /// One line of UTF-8.
    pub fn json(&self) -> &[u8] {
        json_of(self.bytes()).unwrap_or_default()
    }

    /// Stored beside the cart, so the function is part of the stored format.
    pub fn digest(&self) -> i64 {
        xxh3_64_with_seed(self.bytes(), self.updated_at().0.cast_unsigned()).cast_signed()
    }
}

impl fmt::Debug for Cart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(self.json()))
    }
}

const SECOND: i64 = 1_000_000_000;
const MILLI: u32 = 1_000_000;

struct Run<'a>(&'a [u8]);

impl Serialize for Run<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

impl Serialize for Cart {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // In parts, because the carts in a feed row share their seconds and most have no nanoseconds.
        let (seconds, nanos) = (
            self.updated_at().0.div_euclid(SECOND),
            self.updated_at().0.rem_euclid(SECOND) as u32,
        );
        (seconds, nanos / MILLI, nanos % MILLI, Run(self.bytes())).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cart {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (seconds, millis, nanos, bytes) = <(i64, u32, u32, &[u8])>::deserialize(deserializer)?;
        let updated_at = Time(
            seconds
                .wrapping_mul(SECOND)
                .wrapping_add(i64::from(millis) * i64::from(MILLI) + i64::from(nanos)),
        );
        Self::checked(updated_at, bytes).ok_or_else(|| de::Error::custom("a cart points outside itself"))
    }
}
