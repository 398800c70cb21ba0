//! Every test that needs a server, in one binary. Each that is marked `ignore` names the script that runs it.

mod harness;
#[path = "../model/mod.rs"]
mod model;
#[path = "../support/mod.rs"]
mod support;

mod access;
mod actors;
mod api;
mod asking;
mod changing;
mod chaos;
mod cluster;
mod commands;
mod connections;
mod debezium;
mod erasing;
mod events;
mod faults;
mod files;
mod followers;
mod formats;
mod freshness;
mod group;
mod holes;
mod kafka;
mod keep_alive;
mod limits;
mod long;
mod memory;
mod merge;
mod mirror;
mod monitoring;
mod neighbours;
mod nulls;
mod page;
mod pipeline;
mod probes;
mod queue;
mod registry;
mod renewal;
mod resuming;
mod settings;
mod starting;
mod store;
mod story;
mod tls;
mod tokens;
mod upgrade;
mod watch;
