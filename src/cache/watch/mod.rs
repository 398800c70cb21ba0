//! Changes as server-sent events. Each is rendered once, and all who watch it share the bytes.

mod opening;
mod outbox;
mod watchers;

pub use watchers::Watch;
pub(super) use watchers::Watchers;
