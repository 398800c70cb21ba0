//! Compares the cache with the store, a slice of ids each second, round and round.
//! Only a checksum travels, unless it differs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::cache::{Cache, PackedCart};
use crate::event::{Cart, Change, Removal};
use crate::postgres::{Result, Tx, store};
use crate::time::Clock;

const EVERY: Duration = Duration::from_secs(1);
/// While nothing is written, only damage from outside can make the two differ.
const EVERY_WHILE_IDLE: Duration = Duration::from_secs(5);

pub(super) struct Audit {
    /// The last id of the last slice.
    after: Vec<u8>,
    last_step: Instant,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            after: Vec::new(),
            last_step: Instant::now(),
        }
    }
}

/// What one step found.
#[derive(Default)]
pub(super) struct Findings {
    pub carts_compared: usize,
    /// What would make the cache agree with the store.
    pub repairs: Vec<Change>,
}

impl Audit {
    pub fn is_due(&self, is_idle: bool) -> bool {
        self.last_step.elapsed() >= if is_idle { EVERY_WHILE_IDLE } else { EVERY }
    }

    /// The cache must reflect exactly the snapshot of `tx`.
    pub async fn step(&mut self, tx: &Tx, cache: &Cache, clock: &Clock) -> Result<Findings> {
        self.last_step = Instant::now();
        let cutoff = cache.cutoff_of_slice(clock.now());
        let (mut cached, limit) = cache.slice_after(&self.after);
        let slice = store::slice(tx, self.after.clone(), limit, cutoff).await?;
        self.after = slice.last.clone().unwrap_or_default();

        let is_inside = |cart: &PackedCart| slice.last.as_deref().is_none_or(|last| cart.id() <= last);
        cached.retain(|cart| is_inside(cart) && cart.updated_at() >= cutoff);
        // Unpacked, so that the audit covers the very bytes that are served.
        let cached: Vec<Cart> = cached.iter().map(PackedCart::unpack).collect();
        let checksum = cached.iter().fold(0, |checksum, cart| checksum ^ cart.digest());
        let repairs = match checksum == slice.checksum {
            true => Vec::new(),
            false => repairs(&cached, store::slice_carts(tx, &slice, cutoff).await?),
        };
        Ok(Findings {
            carts_compared: cached.len(),
            repairs,
        })
    }
}

fn repairs(cached: &[Cart], stored: Vec<Cart>) -> Vec<Change> {
    let mut unmatched: BTreeMap<&str, &Cart> = cached.iter().map(|cart| (&*cart.id, cart)).collect();
    let mut repairs = Vec::new();
    for cart in stored {
        if unmatched.remove(&*cart.id) != Some(&cart) {
            repairs.push(Change::Upsert(cart));
        }
    }
    for id in unmatched.into_keys() {
        repairs.push(Change::Remove(id.to_owned(), Removal::Deleted));
    }
    repairs
}
