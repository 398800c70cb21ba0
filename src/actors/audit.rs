//! Compares the cache with the store, a slice of ids each second, round and round.
//! Only a checksum travels, unless it differs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Shared;
use crate::cache::PackedCart;
use crate::event::{Cart, Change, Removal};
use crate::postgres::{Result, Tx, store};
use crate::time::Time;

const EVERY: Duration = Duration::from_secs(1);
/// Carts that expire within this time are left out, since they may go while the slice is compared.
const MARGIN: Duration = Duration::from_secs(1);

pub struct Audit {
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

impl Audit {
    pub fn is_due(&self) -> bool {
        self.last_step.elapsed() >= EVERY
    }

    /// The cache must reflect exactly the snapshot of `tx`.
    pub async fn step(&mut self, tx: &Tx<'_>, shared: &Shared) -> Result<()> {
        self.last_step = Instant::now();
        let window = shared.config.cache.window;
        let cutoff = Time::from_millis((shared.clock.now() - window + MARGIN).millis());
        let slice = store::slice(tx, self.after.clone(), cutoff).await?;
        let cached: Vec<_> = {
            let view = shared.cache.view(shared.clock.now());
            view.carts()
                .between(&slice.after, slice.last.as_deref())
                .filter(|cart| cart.updated_at() >= cutoff)
                .cloned()
                .collect()
        };
        if shared.clock.now() - window > cutoff {
            return Ok(());
        }

        // Unpacked, so that the audit covers the very bytes that are served.
        let cached: Vec<_> = cached.iter().map(PackedCart::unpack).collect();
        self.after = slice.last.clone().unwrap_or_default();
        shared.metrics.audited_carts.inc_by(cached.len() as u64);
        if cached.iter().fold(0, |checksum, cart| checksum ^ cart.digest()) != slice.checksum {
            let repairs = differences(&cached, store::slice_carts(tx, &slice, cutoff).await?);
            if !repairs.is_empty() {
                tracing::error!(
                    carts = repairs.len(),
                    "the audit found the cache different from the store, and repaired it"
                );
                shared.metrics.audit_differences.inc_by(repairs.len() as u64);
                shared.cache.apply(&repairs, shared.clock.now());
            }
        }
        Ok(())
    }
}

fn differences(cached: &[Cart], stored: Vec<Cart>) -> Vec<Change> {
    let mut cached: BTreeMap<_, _> = cached.iter().map(|cart| (cart.id(), cart)).collect();
    let mut repairs: Vec<_> = stored
        .into_iter()
        .filter(|cart| cached.remove(cart.id()) != Some(cart))
        .map(Change::Upsert)
        .collect();
    repairs.extend(
        cached
            .into_keys()
            .map(|id| Change::Remove(String::from_utf8_lossy(id).into_owned(), Removal::Deleted)),
    );
    repairs
}
