//! A sorted list in *leaves*, which its copies share until one of them changes a leaf.
//!
//! Whether an item starts a leaf depends on that item alone. So a change leaves every other leaf as
//! it was, and what was rendered from those can be used again.

mod leaf;
mod list;
mod stretch;

pub use leaf::{Item, Revision, grow, in_order};
pub use list::Sorted;
pub use stretch::{Bounds, Stretch, stretches};
