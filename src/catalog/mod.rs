//! Where the schemas of Avro and Protobuf records come from: a registry, or a file.

mod api;
mod file;
mod registry;

use std::path::Path;
use std::sync::Arc;

pub use api::{Error, Settings};
use xxhash_rust::xxh3::xxh3_64;

use self::registry::Registry;
use crate::event::{Record, Schema, Schemas};
use crate::secrets::{Renew, WrongSetting};
use crate::time::Time;

#[derive(Clone, Default)]
pub struct Catalog {
    source: Source,
    fingerprint: Option<u64>,
}

#[derive(Clone, Default)]
enum Source {
    #[default]
    None,
    File(Arc<Schema>),
    Registry(Arc<Registry>),
}

/// When some records were queued, and the time now by the same clock.
#[derive(Clone, Copy)]
pub struct Times {
    pub queued: Time,
    pub now: Time,
}

impl Catalog {
    /// The error says what is wrong with the file.
    pub fn of_file(path: &Path, message: Option<&str>) -> Result<Self, String> {
        let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(Self {
            source: Source::File(file::parse(path, &bytes, message)?.into()),
            fingerprint: Some(xxh3_64(&[&bytes, message.unwrap_or_default().as_bytes()].concat())),
        })
    }

    /// Connects to nothing.
    pub fn of_registry(settings: &Settings) -> Result<Self, WrongSetting> {
        let api = api::Api::new(settings)?;
        Ok(Self {
            fingerprint: Some(xxh3_64(api.address().as_bytes())),
            source: Source::Registry(Registry::new(api).into()),
        })
    }

    /// Differs between catalogs that may give other schemas. `None` for one that gives none.
    pub fn fingerprint(&self) -> Option<u64> {
        self.fingerprint
    }

    /// Fails only if the registry does not say whether it has one of them.
    pub async fn schemas(&self, records: &[Record], times: Times) -> Result<Schemas, Error> {
        match &self.source {
            Source::None => Ok(Schemas::None),
            Source::File(schema) => Ok(Schemas::File(schema.clone())),
            Source::Registry(registry) => registry.find_all(records, times).await.map(Schemas::Registry),
        }
    }

    /// The registry's settings, without its password.
    pub fn registry_settings(&self) -> Option<Settings> {
        match &self.source {
            Source::Registry(registry) => Some(registry.api.settings()),
            Source::None | Source::File(_) => None,
        }
    }

    pub fn secrets(&self) -> Option<Arc<dyn Renew>> {
        match &self.source {
            Source::Registry(registry) => Some(registry.api.secrets()),
            Source::None | Source::File(_) => None,
        }
    }

    /// Why the registry has lately failed, unless it has answered since.
    pub fn trouble(&self) -> Option<Error> {
        match &self.source {
            Source::Registry(registry) => registry.trouble(),
            Source::None | Source::File(_) => None,
        }
    }
}
