//! Stops a program that takes too much time, memory or stack.
//!
//! jaq has no limits of its own, but it asks for its table of terms at every step. A program is stopped by
//! unwinding from there, which its own `try` cannot catch.

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use jaq_core::data::HasLut;
use jaq_core::{DataT, Lut};
use jaq_json::Val;
use nix::time::{ClockId, clock_gettime};

use crate::allocator;

/// Of the thread's own processor time, so that a busy or frozen machine refuses nothing.
const MAX_TIME: Duration = Duration::from_secs(1);
const MAX_MEMORY_BYTES: usize = 64 << 20;
/// Half of what a thread has.
const MAX_STACK_BYTES: usize = 1 << 20;
/// Reading the clock takes a system call, and most programs end sooner.
const STEPS_BETWEEN_READINGS: u32 = 128;

/// What a program has gone past.
pub(super) enum Limit {
    Time,
    Memory,
    Depth,
    Size,
    /// With the most bytes.
    Matched(usize),
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time => write!(f, "takes longer than the limit of {} s", MAX_TIME.as_secs()),
            Self::Memory => write!(f, "takes more memory than the limit of {} MiB", MAX_MEMORY_BYTES >> 20),
            Self::Depth => f.write_str("nests values or calls too deeply"),
            Self::Size => f.write_str("builds a value that is far larger than an event may be"),
            Self::Matched(bytes) => write!(
                f,
                "gives a regular expression more than the limit of {} KiB",
                bytes >> 10
            ),
        }
    }
}

pub(super) fn stop(limit: Limit) -> ! {
    resume_unwind(Box::new(limit))
}

/// Call it before a step that allocates this much at once.
pub(super) fn afford(bytes: usize) {
    if bytes > MAX_MEMORY_BYTES {
        stop(Limit::Memory);
    }
}

struct Meter {
    stack_at_start: usize,
    balance_at_start: isize,
    steps: Cell<u32>,
    first_reading: Cell<Option<Duration>>,
}

impl Meter {
    fn step(&self) {
        if stack_position().abs_diff(self.stack_at_start) > MAX_STACK_BYTES {
            stop(Limit::Depth);
        }
        afford(
            allocator::balance()
                .wrapping_sub(self.balance_at_start)
                .try_into()
                .unwrap_or(0),
        );
        self.steps.set(self.steps.get().wrapping_add(1));
        if self.steps.get().is_multiple_of(STEPS_BETWEEN_READINGS) {
            self.read_clock();
        }
    }

    fn read_clock(&self) {
        let now = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).expect("every thread has a clock");
        let now = Duration::from(now);
        let start = self.first_reading.get().unwrap_or(now);
        self.first_reading.set(Some(start));
        if now.saturating_sub(start) > MAX_TIME {
            stop(Limit::Time);
        }
    }
}

fn stack_position() -> usize {
    let local = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&local)).addr()
}

/// What jaq runs on.
pub(super) struct Metered;

impl DataT for Metered {
    type V<'a> = Val;
    type Data<'a> = Run<'a>;
}

/// One run of a program.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    terms: &'a Lut<Metered>,
    meter: &'a Meter,
}

impl<'a> HasLut<'a, Metered> for Run<'a> {
    fn lut(&self) -> &'a Lut<Metered> {
        self.meter.step();
        self.terms
    }
}

pub(super) fn within_limits<T>(terms: &Lut<Metered>, work: impl FnOnce(Run) -> T) -> Result<T, Limit> {
    let meter = Meter {
        stack_at_start: stack_position(),
        balance_at_start: allocator::balance(),
        steps: Cell::new(0),
        first_reading: Cell::new(None),
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| work(Run { terms, meter: &meter })));
    outcome.map_err(|cause| *cause.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
}
