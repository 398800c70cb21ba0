//! The store: one entry for each cart, written under the version guard.

mod damage;
mod departures;
mod erase;
mod keys;
mod read;
mod record_keys;
mod rows;
mod slice;
mod write;

pub use damage::discard;
pub use departures::{horizon, scan_departures};
pub use erase::{erase, lock_entries};
pub(super) use keys::sample_keys;
pub use keys::{Stored, scan_all};
pub use read::{Damaged, entry, scan_active};
pub use record_keys::{Met, forget_keys, meet};
pub use slice::{Slice, slice, slice_carts};
pub(super) use write::forget_all_but_posted_deletes;
pub use write::{News, write, write_canary};
