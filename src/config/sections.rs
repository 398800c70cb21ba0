//! The settings as they are written: one type for each section, with its defaults.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::event::{IndexFields, Rules};
use crate::time::parse_span;
use crate::{catalog, holes, kafka};

/// The settings as they were written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Written {
    pub http: Http,
    pub auth: Auth,
    pub upstream: Option<Upstream>,
    pub postgres: Postgres,
    pub kafka: Kafka,
    pub registry: catalog::Settings,
    pub events: Rules,
    pub indexes: BTreeMap<String, IndexFields>,
    pub cache: Cache,
    pub store: Store,
    pub holes: holes::Settings,
    pub log: Log,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub list_name: String,
    pub(super) tls_cert: Option<PathBuf>,
    pub(super) tls_key: Option<PathBuf>,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 8080)),
            list_name: "carts".to_owned(),
            tls_cert: None,
            tls_key: None,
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
pub(super) struct Auth {
    pub read: Vec<String>,
    pub read_file: Option<PathBuf>,
    pub write: Vec<String>,
    pub write_file: Option<PathBuf>,
    pub open: BTreeSet<Role>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Upstream {
    pub url: Vec<String>,
    pub token: Option<String>,
    pub token_file: Option<PathBuf>,
    pub ca: Option<PathBuf>,
    /// Whether the settings give `cache.max_staleness`.
    #[serde(skip)]
    pub has_own_bound: bool,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Postgres {
    pub url: Option<String>,
    pub url_file: Option<PathBuf>,
    pub password_file: Option<PathBuf>,
    pub schema: String,
    pub pool_size: usize,
}

impl Default for Postgres {
    fn default() -> Self {
        Self {
            url: None,
            url_file: None,
            password_file: None,
            schema: "cart_replica".to_owned(),
            pool_size: 8,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Kafka {
    pub brokers: Option<String>,
    pub topic: String,
    pub group_prefix: String,
    pub start: kafka::Start,
    pub properties: BTreeMap<String, String>,
    pub token_command: Option<kafka::TokenCommand>,
}

impl Default for Kafka {
    fn default() -> Self {
        Self {
            brokers: None,
            topic: "carts".to_owned(),
            group_prefix: "cart-replica".to_owned(),
            start: kafka::Start::Retention,
            properties: BTreeMap::new(),
            token_command: None,
        }
    }
}

#[derive(Clone, Deserialize)]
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

#[derive(Clone, Deserialize)]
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

#[derive(Clone, Default, Deserialize)]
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
        .and_then(|text| parse_span(&text));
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
