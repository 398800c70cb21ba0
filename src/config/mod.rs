//! The settings: the only reader of the settings file and the environment.

mod check;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::event::{Decoder, Field, Rules};
use crate::{kafka, postgres};

/// A wrong setting. The message names it, and never shows a password or a token.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub fn new(setting: &str, fault: impl std::fmt::Display) -> Self {
        Self(format!("setting `{setting}`: {fault}"))
    }
}

/// The settings, checked.
pub struct Config {
    pub http: Http,
    pub auth: Auth,
    postgres: Option<postgres::Settings>,
    /// `None` if events come by POST alone.
    pub kafka: Option<kafka::Settings>,
    pub decoder: Arc<Decoder>,
    pub cache: Cache,
    pub store: Store,
    pub log: Log,
}

impl Config {
    /// Reads the file, if one is given, and the environment over it.
    pub fn load(file: Option<&Path>) -> Result<Self, Error> {
        let environment = std::env::vars_os().map(|(name, value)| {
            (
                name.to_string_lossy().into_owned(),
                value.to_string_lossy().into_owned(),
            )
        });
        Self::parse(&file.map(source::read).transpose()?.unwrap_or_default(), environment)
    }

    pub fn parse(toml: &str, environment: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        check::check(source::parse(toml, environment)?)
    }

    pub fn rules(&self) -> &Rules {
        self.decoder.rules()
    }

    pub fn topic(&self) -> Option<&str> {
        self.kafka.as_ref().map(|kafka| kafka.topic.as_str())
    }

    pub fn database(&self, access: postgres::Access) -> Result<postgres::Database, Error> {
        let missing = || {
            Error::new(
                "postgres.url",
                "it is required: give it in the file, or as CART_REPLICA_POSTGRES__URL",
            )
        };
        postgres::Database::new(self.postgres.as_ref().ok_or_else(missing)?, self.rules(), access)
            .map_err(|error| Error::new("postgres.url", error))
    }
}

/// The settings as they were written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    http: Http,
    auth: Auth,
    postgres: Postgres,
    kafka: Kafka,
    events: Rules,
    indexes: BTreeMap<String, Field>,
    cache: Cache,
    store: Store,
    log: Log,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub list_name: String,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 8080)),
            list_name: "carts".to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Write,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub open: BTreeSet<Role>,
}

impl Auth {
    /// With nothing set, the pod serves its own machine only.
    pub fn is_local(&self) -> bool {
        self.read.is_empty() && self.write.is_empty() && self.open.is_empty()
    }

    pub fn needs_token(&self, role: Role) -> bool {
        !self.is_local() && !self.open.contains(&role)
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Postgres {
    url: Option<String>,
    schema: String,
    pool_size: usize,
}

impl Default for Postgres {
    fn default() -> Self {
        Self {
            url: None,
            schema: "cart_replica".to_owned(),
            pool_size: 8,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Kafka {
    brokers: Option<String>,
    topic: String,
    group_prefix: String,
    start: kafka::Start,
    properties: BTreeMap<String, String>,
}

impl Default for Kafka {
    fn default() -> Self {
        let (topic, group_prefix) = ("carts".to_owned(), "cart-replica".to_owned());
        Self {
            brokers: None,
            topic,
            group_prefix,
            start: kafka::Start::Retention,
            properties: BTreeMap::new(),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    #[serde(deserialize_with = "duration")]
    pub window: Duration,
    #[serde(deserialize_with = "duration")]
    pub max_staleness: Duration,
}

impl Default for Cache {
    fn default() -> Self {
        Self {
            window: Duration::from_secs(2 * 3600),
            max_staleness: Duration::from_secs(120),
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    #[serde(deserialize_with = "duration")]
    pub retention: Duration,
    #[serde(deserialize_with = "duration")]
    pub gc_every: Duration,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            retention: Duration::from_secs(6 * 3600),
            gc_every: Duration::from_secs(60),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Log {
    pub format: LogFormat,
    pub level: LogLevel,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    Error,
    Warn,
    #[default]
    Info,
    Debug,
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    let duration = String::deserialize(deserializer)
        .ok()
        .and_then(|text| crate::time::parse_span(&text));
    duration
        .filter(|duration| !duration.is_zero() && *duration <= CENTURY)
        .ok_or_else(|| {
            de::Error::custom("it must be a length of time above zero, with its unit, such as \"90s\" or \"2h\"")
        })
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let address = String::deserialize(deserializer)?.replacen("localhost:", "127.0.0.1:", 1);
    address
        .parse()
        .map_err(|_| de::Error::custom("it must be an IP address and a port, such as \"127.0.0.1:8080\""))
}
