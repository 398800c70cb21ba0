//! Many unpacked carts in one buffer. An allocation for each would cost more than unpacking them.

use std::fmt;

use super::packed::PackedCart;
use crate::event::Cart;
use crate::time::Time;

/// Carts in the order of their ids.
#[derive(Clone, Default)]
pub struct CartList {
    /// Each cart's id, and then its JSON.
    text: String,
    places: Vec<Place>,
}

/// Where a cart is in the text.
#[derive(Clone, Copy)]
struct Place {
    updated_at: Time,
    id_start: usize,
    json_start: usize,
    end: usize,
}

/// A cart of a [`CartList`]. `Cart::from` makes one that outlives the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CartRef<'a> {
    /// A number is given as its digits.
    pub id: &'a str,
    /// A JSON object on one line.
    pub json: &'a str,
    /// Its time field, as a time.
    pub updated_at: Time,
}

impl CartList {
    /// `write_json` writes all of a cart's JSON, or some of its fields.
    pub(super) fn new(carts: &[&PackedCart], mut write_json: impl FnMut(&PackedCart, &mut Vec<u8>)) -> Self {
        // Reading all their lengths first also fetches them from memory together.
        let most_bytes = carts.iter().map(|cart| cart.id().len() + cart.json_len()).sum();
        let mut text = Vec::with_capacity(most_bytes);
        let mut places = Vec::with_capacity(carts.len());
        for cart in carts {
            let id_start = text.len();
            text.extend_from_slice(cart.id());
            let json_start = text.len();
            write_json(cart, &mut text);
            places.push(Place {
                updated_at: cart.updated_at(),
                id_start,
                json_start,
                end: text.len(),
            });
        }
        text.shrink_to_fit();
        let text = String::from_utf8(text).expect("carts and their ids are text");
        Self { text, places }
    }

    /// The number of carts.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether there is no cart.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// Each cart.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = CartRef<'_>> + ExactSizeIterator {
        self.places.iter().map(|place| CartRef {
            id: &self.text[place.id_start..place.json_start],
            json: &self.text[place.json_start..place.end],
            updated_at: place.updated_at,
        })
    }
}

impl fmt::Debug for CartList {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.iter()).finish()
    }
}

impl From<CartRef<'_>> for Cart {
    fn from(cart: CartRef) -> Self {
        Self {
            updated_at: cart.updated_at,
            json: cart.json.into(),
            id: cart.id.into(),
        }
    }
}
