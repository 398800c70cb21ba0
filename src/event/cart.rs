//! A cart as the store holds it.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::time::Time;

/// A state's kept document, with its id and its time. Nothing in it depends on the indexes or the
/// sums: the cache derives those from the document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cart {
    /// Its time field, as a time.
    #[serde(with = "time_in_parts")]
    pub updated_at: Time,
    /// A JSON object on one line.
    #[serde(deserialize_with = "shared_text")]
    pub json: Arc<str>,
    /// A number is given as its digits.
    #[serde(deserialize_with = "shared_text")]
    pub id: Arc<str>,
}

impl Cart {
    /// Stored beside the cart, so the function is part of the stored format.
    pub fn digest(&self) -> i64 {
        xxh3_64_with_seed(self.json.as_bytes(), self.updated_at.0.cast_unsigned()).cast_signed()
    }
}

/// Serde's own way copies the text twice.
fn shared_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<str>, D::Error> {
    <&str>::deserialize(deserializer).map(Arc::from)
}

/// Seconds, milliseconds and nanoseconds. That compresses better than one number, because the
/// carts in a feed row share their seconds, and most have no nanoseconds.
pub(super) mod time_in_parts {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::time::Time;

    const SECOND: i64 = 1_000_000_000;
    const MILLISECOND: u32 = 1_000_000;

    pub(in crate::event) fn serialize<S: Serializer>(time: &Time, serializer: S) -> Result<S::Ok, S::Error> {
        let seconds = time.0.div_euclid(SECOND);
        let fraction = time.0.rem_euclid(SECOND) as u32;
        (seconds, fraction / MILLISECOND, fraction % MILLISECOND).serialize(serializer)
    }

    pub(in crate::event) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Time, D::Error> {
        let (seconds, millis, nanos) = <(i64, u32, u32)>::deserialize(deserializer)?;
        let fraction = i64::from(millis) * i64::from(MILLISECOND) + i64::from(nanos);
        Ok(Time(seconds.wrapping_mul(SECOND).wrapping_add(fraction)))
    }
}
