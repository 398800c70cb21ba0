//! The HTTP API. Each family of routes has a file, and a struct that holds what its handlers use.

mod access;
mod endpoint;
mod events;
mod follow;
mod gate;
mod listener;
mod negotiate;
mod openapi;
mod params;
mod probes;
mod problem;
mod reads;
mod routes;
mod sending;
mod server;
mod status;
mod watch;

pub use events::Intake;
pub use follow::Follows;
pub use gate::Gate;
pub use listener::listen;
pub use probes::Probes;
pub use reads::Reads;
pub use routes::routes;
pub use sending::Sending;
pub use server::Api;
pub use status::Reporter;
pub use watch::Watches;
