//! Holes: stretches of the window that the replica knows to be wrong. Pure: no I/O and no clock.
//!
//! Whoever learns something adds [`Evidence`] to the feed, in the transaction that makes it true. Each
//! pod merges what it follows, and a [`Judge`] finds the [`Holes`] in that.

#![cfg_attr(
    not(feature = "decoder"),
    allow(dead_code, reason = "only a tally makes some of the evidence")
)]

mod buckets;
mod evidence;
mod hole;
mod judge;
mod loss;
mod settings;
mod streak;
mod survey;
#[cfg(feature = "decoder")]
mod tally;
mod words;

#[cfg(test)]
mod tests;

pub use evidence::Evidence;
pub use hole::{Cause, Hole, Holes};
pub use judge::Judge;
pub use loss::Loss;
pub use settings::{Settings, Share};
pub use survey::Survey;
#[cfg(feature = "decoder")]
pub use tally::Tally;
pub use words::HoleReport;
