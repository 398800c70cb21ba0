//! The only SQL. Each function takes a [`Tx`], so its caller decides what commits together.

mod connect;
mod conninfo;
mod database;
mod error;
mod migrations;
pub mod overview;
mod param;
mod pool;
mod rules;
mod schema;
mod servers;
mod settings;
mod tls;
mod tx;
mod url;

pub mod dead_letters;
pub mod erasures;
pub mod evidence;
pub mod feed;
pub mod ledger;
pub mod queue;
pub mod store;
pub mod upkeep;

pub use database::{Database, Mode};
pub use error::{Error, Result};
pub use settings::{Access, Purpose, Settings};
pub use tx::{Epoch, Tx};
pub use url::Url;
