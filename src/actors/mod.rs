//! The pipeline's stages, one actor a file. They schedule and do I/O; their decisions are pure functions.
//!
//! An actor's fields are all that it is given. It reaches the others only with [`messages`].

mod audit;
mod beat;
mod cache_writer;
mod collector;
mod enqueuer;
mod follower;
mod lookout;
mod monitor;
mod partitions;
mod prober;
mod reader;
mod refresher;
mod timekeeper;
mod worker;
mod writer;

pub mod messages;

pub use cache_writer::CacheWriter;
pub use collector::Collector;
pub use enqueuer::Enqueuer;
pub use follower::Follower;
pub use monitor::Monitor;
pub use partitions::Partitions;
pub use prober::Prober;
pub use reader::ReaderHandles;
pub use refresher::{CacheMailboxes, Refresher};
pub use timekeeper::Timekeeper;
pub use worker::Worker;
pub use writer::Writer;
