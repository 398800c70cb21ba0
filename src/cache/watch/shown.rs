//! A cart as one watcher is to see it.

use super::piece::Told;
use crate::cache::held::Charge;
use crate::cache::packed::{Bookmark, PackedCart};
use crate::cache::selector::Selector;
use crate::event::Cart;

pub(super) enum Shown {
    Whole {
        cart: PackedCart,
        /// How far it has been written.
        bookmark: Option<Bookmark>,
    },
    /// Only the query's fields. That text is the watcher's own, and so counts as held.
    Fields {
        cart: PackedCart,
        json: String,
        written: usize,
        _held: Charge,
    },
}

impl Shown {
    pub fn new(cart: &PackedCart, selector: &Selector) -> Self {
        let Some(json) = selector.project(cart, &mut Vec::new()) else {
            return Self::Whole {
                cart: cart.clone(),
                bookmark: None,
            };
        };
        let held = Charge::default();
        held.set(json.capacity());
        Self::Fields {
            cart: cart.clone(),
            json,
            written: 0,
            _held: held,
        }
    }

    pub fn json_len(&self) -> usize {
        match self {
            Self::Whole { cart, .. } => cart.json_len(),
            Self::Fields { json, .. } => json.len(),
        }
    }

    pub fn into_told(self) -> Told {
        Told::Upsert(match self {
            Self::Whole { cart, .. } => cart.unpack(),
            Self::Fields { cart, json, .. } => Cart {
                json: json.into(),
                ..cart.unpack()
            },
        })
    }

    /// Writes the next part of the JSON. Returns whether that was the last.
    pub fn write_some(&mut self, max_bytes: usize, out: &mut Vec<u8>) -> bool {
        match self {
            Self::Whole { cart, .. } if cart.json_len() <= max_bytes => {
                cart.write_json(out);
                true
            }
            Self::Whole { cart, bookmark } => {
                *bookmark = cart.write_some_json(*bookmark, max_bytes, out);
                bookmark.is_none()
            }
            Self::Fields { json, written, .. } => {
                let end = json.len().min(*written + max_bytes);
                out.extend_from_slice(&json.as_bytes()[*written..end]);
                *written = end;
                end == json.len()
            }
        }
    }
}
