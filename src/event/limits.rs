//! What one event may be. `docs/events.md` states these for users.

use std::time::Duration;

pub const MAX_EVENT_BYTES: usize = 4 << 20;
/// The most levels of objects and arrays.
pub const MAX_DEPTH: usize = 64;
/// The longest id or index key.
pub const MAX_KEY_BYTES: usize = 512;
/// How far ahead of the clock a cart's time may be.
pub const MAX_AHEAD: Duration = Duration::from_secs(600);
/// The most states that one record may give.
pub const MAX_STATES_IN_A_RECORD: usize = 10_000;
/// The most names and values in a record that is held as a tree, which takes far more memory than its text.
pub const MAX_VALUES: usize = 500_000;
/// The most groups of one index that a cart may be in.
pub const MAX_KEYS_OF_A_CART: usize = 10_000;
