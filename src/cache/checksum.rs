//! A run of ids at a time, so that two copies of the carts can be compared bit by bit.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::packed::PackedCart;
use super::reader::Cache;
use crate::time::Time;

/// A slice ends with the cart that brings it to either of these.
pub const CARTS_IN_A_SLICE: usize = 1000;
const BYTES_IN_A_SLICE: usize = 1 << 20;
/// Carts that expire within this time are left out, since the other side's clock differs a little.
const MARGIN: Duration = Duration::from_secs(2);

impl Cache {
    /// The carts of the slice after this id, and the id that it ends with if the cache has more.
    pub fn slice_after(&self, after: &[u8]) -> (Vec<PackedCart>, Option<Vec<u8>>) {
        let by_id = self.published.read().carts.by_id.clone();
        let mut carts: Vec<PackedCart> = Vec::new();
        let mut bytes = 0;
        for cart in by_id.after(after) {
            if carts.len() == CARTS_IN_A_SLICE || bytes >= BYTES_IN_A_SLICE {
                let last = carts.last().map(|last| last.id().to_vec());
                return (carts, last);
            }
            bytes += cart.json_len();
            carts.push(cart.clone());
        }
        (carts, None)
    }

    /// The earliest `updated_at` that a comparison at `now` takes in. It is a whole number of milliseconds.
    pub fn cutoff_of_slice(&self, now: Time) -> Time {
        Time::from_millis((self.cutoff(now, None) + MARGIN).millis())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    after: Vec<u8>,
    /// `None` if the slice reaches the end.
    pub(super) last: Option<Vec<u8>>,
    cutoff: Time,
    value: i64,
}

/// Unpacked, so that it covers the very bytes that are served.
fn value_of<'a>(carts: impl Iterator<Item = &'a PackedCart>, cutoff: Time) -> (i64, usize) {
    let active = carts.filter(|cart| cart.updated_at() >= cutoff);
    active.fold((0, 0), |(value, count), cart| {
        (value ^ cart.unpack().digest(), count + 1)
    })
}

impl Checksum {
    pub(super) fn of(cache: &Cache, after: Vec<u8>, now: Time) -> Self {
        let (carts, last) = cache.slice_after(&after);
        let cutoff = cache.cutoff_of_slice(now);
        let (value, _) = value_of(carts.iter(), cutoff);
        Self {
            after,
            last,
            cutoff,
            value,
        }
    }

    /// How many carts it has compared, or `None` if the cache differs. One that comes late compares none.
    pub(super) fn compare(&self, cache: &Cache) -> Option<usize> {
        let published = cache.published.read();
        if cache.cutoff(published.expired_until, None) > self.cutoff {
            return Some(0);
        }
        let by_id = published.carts.by_id.clone();
        drop(published);
        let is_inside = |cart: &&PackedCart| self.last.as_deref().is_none_or(|last| cart.id() <= last);
        let (value, count) = value_of(by_id.after(&self.after).take_while(is_inside), self.cutoff);
        (value == self.value).then_some(count)
    }
}
