//! Counts what each thread allocates, so that a transform can be stopped before it takes a pod's memory.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;

thread_local! {
    static BALANCE: Cell<isize> = const { Cell::new(0) };
}

/// The bytes that this thread has allocated, less those that it has freed. Only differences mean anything, and
/// only in a program whose global allocator is [`Counting`].
pub(crate) fn balance() -> isize {
    BALANCE.get()
}

fn add(bytes: isize) {
    BALANCE.set(BALANCE.get().wrapping_add(bytes));
}

/// Another allocator, counted.
pub struct Counting<A>(pub A);

// SAFETY: every call is passed on as it is, and counting neither allocates nor panics.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        add(layout.size().cast_signed());
        // SAFETY: the caller's promises hold for the inner allocator too.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        add(layout.size().cast_signed());
        // SAFETY: as above.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        add(new_size.cast_signed() - layout.size().cast_signed());
        // SAFETY: as above.
        unsafe { self.0.realloc(pointer, layout, new_size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        add(-layout.size().cast_signed());
        // SAFETY: as above.
        unsafe { self.0.dealloc(pointer, layout) }
    }
}

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: Counting<std::alloc::System> = Counting(std::alloc::System);
