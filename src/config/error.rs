//! A wrong setting.

use crate::secrets::WrongSetting;

/// The message names the setting, and never shows a password or a token.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(super) String);

impl Error {
    pub fn new(setting: &str, fault: impl std::fmt::Display) -> Self {
        Self(format!("setting `{setting}`: {fault}"))
    }
}

impl From<WrongSetting> for Error {
    fn from(wrong: WrongSetting) -> Self {
        Self::new(&wrong.setting, wrong.fault)
    }
}
