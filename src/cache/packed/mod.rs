//! A cart as the cache holds it. Over half of a cart's JSON is names and punctuation, so carts that
//! are alike share those as a *template*, and each keeps only what fills the template's *blanks*.

mod cart;
mod key_list;
mod packer;
mod runs;
mod template;

pub(super) use cart::Bookmark;
pub use cart::PackedCart;
pub use packer::Packer;
pub(super) use runs::{Runs, push_run};
pub(super) use template::TemplateBytes;
