//! Every metric, in parts: each actor is given its own. No label holds an id or a key.

mod all;
mod declare;
mod parts;

pub use all::{ACTORS, FOLLOWER_ACTORS, Metrics};
pub use parts::{Collector, Events, Monitor, Posts, Reader, Reads, Refresher, Scraped, Worker, Writer};
