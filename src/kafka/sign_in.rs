//! The properties and the tokens that a client is made with, once the files that they name have been read.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::properties::{check_client, check_property};
use super::token::{TokenCommand, Tokens};
use crate::secrets::{Files, Renewed, WrongSetting};

/// As the settings give them. They may hold passwords, so they have no `Debug`.
#[derive(Clone)]
pub struct Credentials {
    pub properties: BTreeMap<String, String>,
    pub token_command: Option<TokenCommand>,
}

pub struct SignIn {
    pub(super) properties: BTreeMap<String, String>,
    /// `None` unless they ask for OAUTHBEARER.
    pub(super) tokens: Option<Arc<Tokens>>,
}

/// The property whose value is in the file that this one names. A variable's name can give only the second ending.
pub(super) fn property_in_file(name: &str) -> Option<&str> {
    // The only ones of librdkafka's own that end so.
    if name.starts_with("sasl.oauthbearer.assertion.") {
        return None;
    }
    name.strip_suffix("_file").or_else(|| name.strip_suffix(".file"))
}

pub(super) fn wrong_property(name: &str, fault: impl ToString) -> WrongSetting {
    WrongSetting::new(format!("kafka.properties.{name}"), fault)
}

fn check(name: &str, value: &str) -> Result<(), WrongSetting> {
    check_property(name, value).map_err(|fault| wrong_property(name, fault))
}

impl Credentials {
    /// Each property by itself, but for those in files.
    pub fn check_written(&self) -> Result<(), WrongSetting> {
        let mut written = self
            .properties
            .iter()
            .filter(|(name, _)| property_in_file(name).is_none());
        written.try_for_each(|(name, value)| check(name, value))
    }
}

impl SignIn {
    /// A later one takes the place of the first only if it passes [`Self::check`]. That is left to the first one's users.
    pub fn renewed(written: Credentials) -> Result<Arc<Renewed<Self>>, WrongSetting> {
        Renewed::new("[kafka]", move |files| {
            let sign_in = Self::new(&written, files)?;
            if files.is_renewal() {
                sign_in.check()?;
            }
            Ok(sign_in)
        })
    }

    fn new(written: &Credentials, files: &mut Files) -> Result<Self, WrongSetting> {
        let mut properties = BTreeMap::new();
        for (name, value) in &written.properties {
            let setting = format!("kafka.properties.{name}");
            let (name, value) = match property_in_file(name) {
                Some(name) => (name, files.text(&setting, Path::new(value))?),
                None => (name.as_str(), value.clone()),
            };
            if name.ends_with(".location") {
                files.note(Path::new(&value));
            }
            check(name, &value)?;
            if properties.insert(name.to_owned(), value).is_some() {
                return Err(WrongSetting::new(setting, format!("give it or `{name}`, and not both")));
            }
        }
        let read = Credentials {
            properties,
            token_command: written.token_command.clone(),
        };
        Ok(Self {
            tokens: Tokens::of(&read)?.map(Arc::new),
            properties: read.properties,
        })
    }

    /// Why the properties cannot be used together, or librdkafka cannot read the files that they name.
    pub fn check(&self) -> Result<(), WrongSetting> {
        check_client(self).map_err(|error| WrongSetting::new("kafka.properties", error))
    }
}
