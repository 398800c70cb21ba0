//! The bodies of `/get` and `/count`. The same carts always give the same bytes.
//!
//! An answer is a row of *chunks*, one for each leaf of what it lists. The next answer to the same
//! question renders only the chunks whose leaves have changed, and all clients share them.

mod answers;
mod chunk;
mod page;
mod pieces;
mod question;
mod render;
mod rendered;

pub use answers::Answers;
pub use pieces::Pieces;
pub use question::{Form, Question};
pub use render::Renderer;
pub use rendered::{Answer, LARGE_BYTES};

#[cfg(test)]
mod tests;
