//! Sample events, and the models that the product is held to. It needs only the core, so the unit
//! tests use it too.

#![allow(
    dead_code,
    unused_imports,
    reason = "the unit tests and the suite each use only a part"
)]

mod mirror;
mod samples;
mod sequential;

pub use mirror::Mirror;
pub use samples::{cart, cart_at, decoder, deleted, posted, seconds, stored, with};
pub use sequential::{SETTINGS, Sent, WAREHOUSES, delivered, history, history_with_notes, listing, merged, model};
