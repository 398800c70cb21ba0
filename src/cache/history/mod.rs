//! What a cache knows of its own past, so that a client which had an earlier state need only be told what differs.
//!
//! Each cart has the [`Stamp`] of its last write, and a [`Position`] says which writes a state has. That finds the
//! carts that have changed. Those that have gone or moved are in the *journal* of [`Departure`]s. Both come from the
//! store, so a [`Cursor`] means the same on every pod and follower, even one that has started since.

mod cursor;
mod departure;
mod difference;
mod journal;
mod position;

pub use cursor::Cursor;
pub(super) use departure::ids_of;
pub use departure::{Departure, Former};
pub(super) use difference::{Difference, Past};
pub(super) use journal::Journal;
pub use journal::{Horizon, JOURNAL_SPAN};
pub use position::{Position, Stamp};
