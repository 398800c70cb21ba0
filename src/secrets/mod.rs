//! Passwords, tokens and certificates that come from files, and are read again when those change.

mod files;
mod renewed;

pub use files::Files;
pub use renewed::{Renew, Renewed};

/// A setting that cannot be used. It never quotes a secret.
#[derive(Debug, thiserror::Error)]
#[error("`{setting}`: {fault}")]
pub struct WrongSetting {
    pub setting: String,
    pub fault: String,
}

impl WrongSetting {
    pub fn new(setting: impl Into<String>, fault: impl ToString) -> Self {
        Self {
            setting: setting.into(),
            fault: fault.to_string(),
        }
    }
}
