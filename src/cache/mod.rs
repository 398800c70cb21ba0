//! The window of active carts in memory.
//!
//! One [`Writer`] changes it. Any number of readers take a [`View`] of a cart, a group or an index
//! from the [`Cache`], and work on that with no lock held. [`Answers`] renders views and keeps the results.

mod answer;
mod cart_list;
mod carts;
mod checksum;
mod compress;
mod fields;
mod freshness;
mod group;
mod held;
mod history;
mod index;
mod loader;
mod packed;
mod reader;
pub mod relay;
mod scope;
mod selection;
mod selector;
mod sorted;
mod timeline;
mod totals;
mod update;
mod watch;
mod writer;

#[cfg(test)]
mod bench;
#[cfg(test)]
mod query_tests;
#[cfg(test)]
mod resume_tests;
#[cfg(test)]
mod tests;

pub use answer::{Answer, Answers, Form, LARGE_BYTES, Pieces, Question, Renderer};
pub use cart_list::{CartList, CartRef};
pub use checksum::CARTS_IN_A_SLICE;
pub use compress::{Encoding, StreamEncoder};
pub use freshness::Freshness;
pub use group::Group;
pub use held::held_bytes;
pub use history::{Cursor, Departure, Former, Horizon, JOURNAL_SPAN, Position, Stamp};
pub use index::Index;
pub use loader::{Loaded, Loader};
pub use packed::{PackedCart, Packer};
pub use reader::{Cache, Standing, Summary, View};
pub use scope::Scope;
pub use selection::Selection;
pub use totals::Totals;
pub use update::{Arrival, Edit, Update};
pub use watch::{Piece, Told, TooManyFilters, Watch};
pub use writer::{Differs, Writer};
