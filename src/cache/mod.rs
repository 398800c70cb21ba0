//! The window of active carts in memory.
//!
//! One [`Writer`] changes it. Any number of readers take a [`View`] of a cart, a group or an index
//! from the [`Cache`], and work on that with no lock held. [`Answers`] renders views and keeps the results.

mod answer;
mod carts;
mod compress;
mod fields;
mod freshness;
mod group;
mod held;
mod index;
mod loader;
mod packed;
mod reader;
mod scope;
mod selector;
mod sorted;
mod timeline;
mod totals;
mod watch;
mod writer;

#[cfg(test)]
mod bench;
#[cfg(test)]
mod query_tests;
#[cfg(test)]
mod tests;

pub use answer::{Answer, Answers, Form, LARGE_BYTES, Pieces, Question, Renderer};
pub use compress::{Encoding, StreamEncoder};
pub use freshness::Freshness;
pub use group::Group;
pub use held::held_bytes;
pub use index::Index;
pub use loader::{Loaded, Loader};
pub use packed::{PackedCart, Packer};
pub use reader::{Cache, Summary, View};
pub use scope::Scope;
pub use watch::{Piece, TooManyFilters, Watch};
pub use writer::Writer;
