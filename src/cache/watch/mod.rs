//! A subject's state and then its changes, as server-sent events. A watcher keeps only its place in them.

mod client;
mod log;
mod opening;
mod piece;
mod watchers;

pub use client::Watch;
pub use piece::Piece;
pub(super) use watchers::Watchers;

#[cfg(test)]
mod tests;
