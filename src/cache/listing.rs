//! A list of carts as JSON. Between two reads most of a group stays as it was, and copying those
//! carts from the last list is quicker than unpacking them, above all if they have many members.

use std::sync::Arc;

use bytes::Bytes;

use super::packed::PackedCart;

#[derive(Clone, Default)]
pub struct Listing {
    pub body: Bytes,
    /// The highest serial number among its carts.
    newest: u64,
    /// Each cart's `age`, and where it ends in `body`. A cart is left out if either does not fit.
    ends: Arc<[(u32, u32)]>,
}

/// Names a cart within one list, in half the bytes of its serial number.
fn age(cart: &PackedCart, newest: u64) -> Option<u32> {
    newest.checked_sub(cart.serial())?.try_into().ok()
}

impl Listing {
    /// The carts between `head` and `]}`. `earlier` changes only how long that takes.
    pub fn new(head: &str, carts: &[&PackedCart], earlier: &Self) -> Self {
        let mut body = Vec::with_capacity(head.len() + carts.iter().map(|cart| cart.json_len() + 1).sum::<usize>() + 2);
        body.extend_from_slice(head.as_bytes());
        let newest = carts.iter().map(|cart| cart.serial()).max().unwrap_or(0);
        // Both lists are in the order of ids, so one pass through the earlier one finds them all.
        let (mut known, mut ends) = (earlier.ends.iter(), Vec::with_capacity(carts.len()));
        for (nth, cart) in carts.iter().enumerate() {
            if nth > 0 {
                body.push(b',');
            }
            match age(cart, earlier.newest).and_then(|wanted| known.find(|&&(age, _)| age == wanted)) {
                Some(&(_, end)) => body.extend_from_slice(&earlier.body[end as usize - cart.json_len()..end as usize]),
                None => cart.write_json(&mut body),
            }
            ends.extend(age(cart, newest).zip(u32::try_from(body.len()).ok()));
        }
        body.extend_from_slice(b"]}");
        Self {
            body: body.into(),
            newest,
            ends: ends.into(),
        }
    }

    pub fn size(&self) -> usize {
        self.body.len() + size_of_val(&*self.ends)
    }
}

/// A body that lists no carts.
impl From<String> for Listing {
    fn from(body: String) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }
}
