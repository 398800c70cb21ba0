//! Answers "which carts are active in this warehouse right now?" from memory, on any number of pods.
//!
//! Clients use [`mirror`], with `default-features = false, features = ["mirror"]`. The other modules exist for the binary
//! and its tests, and may change in any release.
//!
//! The *core* does no I/O: [`event`] ← [`holes`], [`query`], [`wire`] ← [`cache`]. In the rest, too, imports point one
//! way: `upstream` ← `mirror`, and `runtime` ← `catalog`, `kafka`, `postgres` ← `actors` ← `http` ← `pod` ← `cli`.
//! `docs/architecture.md` follows a cart through them.

#[cfg(feature = "decoder")]
pub mod allocator;
pub mod blob;
pub mod cache;
pub mod event;
pub mod holes;
pub mod query;
pub mod time;
pub mod wire;

#[cfg(feature = "mirror")]
mod back_off;
#[cfg(feature = "mirror")]
pub mod mirror;
#[cfg(feature = "mirror")]
pub mod secrets;
#[cfg(feature = "mirror")]
pub mod upstream;
#[cfg(feature = "mirror")]
mod web;

#[cfg(feature = "server")]
pub mod actors;
#[cfg(feature = "server")]
pub mod catalog;
#[cfg(feature = "server")]
pub mod cli;
#[cfg(feature = "server")]
pub mod config;
#[cfg(feature = "server")]
pub mod demo;
#[cfg(feature = "server")]
pub mod diagnosis;
#[cfg(feature = "server")]
mod http;
#[cfg(feature = "server")]
pub mod kafka;
#[cfg(feature = "server")]
pub mod metrics;
#[cfg(feature = "server")]
mod pod;
#[cfg(feature = "server")]
pub mod postgres;
#[cfg(feature = "server")]
pub mod runtime;

// The unit tests share their sample events and their model with the tests that need servers.
#[cfg(test)]
extern crate self as cart_replica;
#[cfg(test)]
#[path = "../tests/model/mod.rs"]
mod model;
