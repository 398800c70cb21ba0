//! The pipeline's stages, one actor a file. They schedule and do I/O; the decisions are in `event` and `cache`.

mod audit;
mod collector;
mod enqueuer;
mod health;
mod monitor;
mod partitions;
mod prober;
mod reader;
mod refresher;
mod retry;
mod shared;
mod supervisor;
mod sweeper;
mod worker;
mod writer;

pub use collector::Collector;
pub use enqueuer::Enqueuer;
pub use monitor::{Monitor, Status};
pub use partitions::Partitions;
pub use prober::Prober;
pub use refresher::Refresher;
pub use shared::Shared;
pub use supervisor::{Child, Link, Supervisor};
pub use sweeper::Sweeper;
pub use worker::Worker;
pub use writer::Writer;
