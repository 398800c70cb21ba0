//! Following other pods or followers. A follower's actors and the mirror share all of it.
//!
//! A [`Session`] reads one upstream's stream, and gives the [`Step`]s that keep a cache the same as that one's. When it
//! fails, the next goes on from the cache's cursor, with any upstream. The [`Link`] is what outlasts sessions.

mod link;
mod session;
mod terms;

pub use link::{Link, Settings, TIMEKEEPING_EVERY};
pub use session::{Session, Step};
pub use terms::{CLOCK_PATH, ClockReading, FOLLOW_PATH, Greeting, Terms, request_from_text};

/// Why the upstream at hand cannot be followed now.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the upstream {url} {fault}")]
    Unavailable { url: String, fault: String },
    /// A cache that is made for these can follow it.
    #[error("the upstream's rules are not in use here yet")]
    OtherTerms(Box<Terms>),
}
