//! The settings: the only reader of the settings file and the environment.

mod auth;
mod certificate;
mod check;
mod checked;
mod error;
mod sections;
mod source;

pub use auth::{Auth, Tokens};
pub use certificate::{Certificate, tls_server};
pub use checked::Config;
pub use error::Error;
pub use sections::{Cache, Http, Log, LogFormat, LogLevel, Role, Store};
