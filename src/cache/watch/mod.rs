//! A subject's state and then its changes, as server-sent events. A watcher keeps only its place in them.

mod audience;
mod client;
mod edge;
mod log;
mod opening;
mod piece;
mod resumption;
mod shown;
mod watchers;

pub use client::Watch;
pub use piece::{Piece, Told};
pub use watchers::TooManyFilters;
pub(super) use watchers::Watchers;

#[cfg(test)]
mod tests;
