//! The settings: the only reader of the settings file and the environment.

mod check;
mod checked;
mod error;
mod sections;
mod source;

pub use checked::Config;
pub use error::Error;
pub use sections::{Auth, Cache, Http, Log, LogFormat, LogLevel, Role, Store};
