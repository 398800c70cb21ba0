//! Every test, in one binary. Those marked `ignore` take long, and `scripts/chaos` runs them.

mod harness;
#[path = "../support/mod.rs"]
mod support;

mod access;
mod api;
mod cache;
mod chaos;
mod commands;
mod debezium;
mod events;
mod faults;
mod formats;
mod freshness;
mod fuzzed;
mod kafka;
mod limits;
mod long;
mod merge;
mod monitoring;
mod page;
mod pipeline;
mod queue;
mod settings;
mod store;
mod story;
mod tls;
mod watch;
