//! *Held* memory: what the cache has let go of, and only slow clients keep alive.
//!
//! Like the allocator's own figures, the count is for the whole process.

use std::collections::{HashSet, VecDeque};
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering};

use triomphe::Arc;

use super::packed::PackedCart;

static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

/// The most carts that one sweep looks at.
const CARTS_IN_A_SWEEP: usize = 20_000;
/// An allowance for keeping track of one.
const RETIRED_CART_BYTES: usize = 32;

pub fn held_bytes() -> usize {
    HELD_BYTES.load(Ordering::Relaxed)
}

/// A part of the held bytes, until it is dropped.
#[derive(Default)]
pub(super) struct Charge(AtomicUsize);

impl Charge {
    pub fn set(&self, bytes: usize) {
        HELD_BYTES.fetch_add(bytes, Ordering::Relaxed);
        let earlier = self.0.swap(bytes, Ordering::Relaxed);
        HELD_BYTES.fetch_sub(earlier, Ordering::Relaxed);
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        let bytes = *self.0.get_mut();
        if bytes > 0 {
            HELD_BYTES.fetch_sub(bytes, Ordering::Relaxed);
        }
    }
}

/// What the allocator takes for so many bytes. Its sizes go up in steps of a quarter of a power of two.
pub(super) fn allocated(bytes: usize) -> usize {
    const SMALLEST_STEP: usize = 16;
    const LARGEST_STEP: usize = 64 << 10;
    let step = bytes.next_power_of_two() / 8;
    bytes.next_multiple_of(step.clamp(SMALLEST_STEP, LARGEST_STEP))
}

/// Something whose memory can be counted.
pub trait Weigh {
    /// The heap memory that a clone would not share.
    fn own_bytes(&self) -> usize;
}

impl<T> Weigh for Vec<T> {
    fn own_bytes(&self) -> usize {
        allocated(self.capacity() * size_of::<T>())
    }
}

/// A value that the cache shares with its readers.
pub struct Shared<T>(Arc<Node<T>>);

struct Node<T> {
    value: T,
    charge: Charge,
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Weigh> Shared<T> {
    pub fn new(value: T) -> Self {
        let charge = Charge::default();
        Self(Arc::new(Node { value, charge }))
    }

    /// Call it as the cache lets go. The value counts as held for as long as anyone else has it.
    pub fn retire(&self) {
        if !self.0.is_unique() {
            self.0.charge.set(allocated(size_of::<Node<T>>()) + self.own_bytes());
        }
    }
}

impl<T: Weigh + Clone> Shared<T> {
    /// If a reader has the value, this goes on with a copy.
    pub fn make_mut(&mut self) -> &mut T {
        if !self.0.is_unique() {
            self.retire();
            *self = Self::new(self.0.value.clone());
        }
        let node = Arc::get_mut(&mut self.0).expect("nobody else has it");
        // A full load may have brought back one that had been retired.
        node.charge = Charge::default();
        &mut node.value
    }
}

/// Carts that have been replaced or removed. They have no room for a charge of their own.
#[derive(Default)]
pub(super) struct Retired {
    carts: VecDeque<PackedCart>,
    /// A full load may bring one back, to be retired again. Two of it here would keep each other for ever.
    addresses: HashSet<usize>,
    bytes: usize,
    charge: Charge,
}

impl Retired {
    /// Keeps the cart for as long as anyone else does.
    pub fn add(&mut self, cart: PackedCart) {
        if cart.owners() > 1 && self.addresses.insert(cart.address()) {
            self.bytes += cart.size();
            self.carts.push_back(cart);
        }
    }

    /// Frees those that nobody else has any more, taking them in turns.
    pub fn sweep(&mut self) {
        for _ in 0..self.carts.len().min(CARTS_IN_A_SWEEP) {
            let cart = self.carts.pop_front().expect("they were counted");
            if cart.owners() > 1 {
                self.carts.push_back(cart);
            } else {
                self.bytes -= cart.size();
                self.addresses.remove(&cart.address());
            }
        }
        self.carts.shrink_to(4 * self.carts.len());
        self.addresses.shrink_to(4 * self.carts.len());
        self.charge.set(self.bytes + self.carts.len() * RETIRED_CART_BYTES);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_held_from_when_the_writer_leaves_it_until_its_last_reader_does() {
        /// Far more than other tests hold meanwhile.
        const VAST: usize = 1 << 40;

        #[derive(Clone)]
        struct Vast {
            version: u8,
        }

        impl Weigh for Vast {
            fn own_bytes(&self) -> usize {
                VAST
            }
        }

        let mut value = Shared::new(Vast { version: 1 });
        value.make_mut().version = 2;
        let readers = [value.clone(), value.clone()];
        assert_eq!(held_bytes() / VAST, 0);
        value.make_mut().version = 3;
        value.make_mut().version = 4;
        assert_eq!((readers[0].version, held_bytes() / VAST), (2, 1));
        drop(readers);
        assert_eq!(held_bytes() / VAST, 0);
    }
}
