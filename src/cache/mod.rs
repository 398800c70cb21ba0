//! The window of active carts in memory.
//!
//! One [`Writer`] changes it. Any number of readers take a [`View`] of a cart, a group or an index
//! from the [`Cache`], and work on that with no lock held. [`Answers`] renders views and keeps the results.

mod answer;
mod carts;
mod cutoffs;
mod freshness;
mod group;
mod loader;
mod packed;
mod reader;
mod sorted;
mod timeline;
mod watch;
mod writer;

#[cfg(test)]
mod tests;

pub use answer::{Answer, Answers, Body, Encoding, Form, Question};
pub use freshness::Freshness;
pub use group::{Group, Index, Scope, Subject};
pub use loader::{Loaded, Loader};
pub use packed::{PackedCart, Packer};
pub use reader::{Cache, Summary, View};
pub use watch::Watch;
pub use writer::Writer;
