//! Answers "which carts are active in this warehouse right now?" from memory, on any number of pods.
//!
//! Imports point one way: `event` ← `cache`, `kafka`, `postgres` ← `actors`, `http` ← `pod` ← `cli`.
//! `docs/architecture.md` follows an event through them. The library exists for the binary and
//! its tests; the stable interface is the command line and the HTTP API.

pub mod actors;
pub mod blob;
pub mod cache;
pub mod cli;
pub mod config;
pub mod demo;
pub mod event;
pub mod http;
pub mod kafka;
mod memory;
pub mod metrics;
pub mod pod;
pub mod postgres;
pub mod time;
