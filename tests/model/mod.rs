//! Sample events, and the models that the product is held to. It needs only the core, so the unit
//! tests use it too.

#![allow(
    dead_code,
    unused_imports,
    reason = "the unit tests and the suite each use only a part"
)]

mod histories;
mod mirror;
pub mod queries;
mod rules;
mod samples;

pub use histories::{SETTINGS, Sent, WAREHOUSES, delivered, history, history_with_notes, lives};
pub use mirror::Mirror;
pub use rules::{listing, model};
pub use samples::{cart, cart_at, decoder, deleted, posted, seconds, stored, with};
