//! The properties of every client.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::KafkaError;

use super::inbox::Inbox;
use super::settings::Settings;
use super::sign_in::{SignIn, property_in_file};
use super::token::is_token_property;

/// Users may override these. librdkafka's own values would notice a dead pod after 45 s and a new
/// partition after 5 minutes, and would fetch 50 MB at once, however far that inflates.
const DEFAULTS: [(&str, &str); 11] = [
    ("client.id", "cart-replica"),
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "500"),
    ("topic.metadata.refresh.interval.ms", "2000"),
    ("metadata.max.age.ms", "60000"),
    // Unless `fetch.max.bytes` is set, this is also the most that one fetch asks for.
    ("queued.max.messages.kbytes", "1024"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.timeout.ms", "10000"),
    ("socket.keepalive.enable", "true"),
];

/// The guarantees rest on these: each with its value and the reason.
const FIXED: [(&str, &str, &str); 9] = [
    ("enable.auto.commit", "false", "positions are kept in Postgres"),
    ("auto.commit.enable", "false", "positions are kept in Postgres"),
    ("enable.auto.offset.store", "false", "positions are kept in Postgres"),
    (
        "auto.offset.reset",
        "error",
        "it would skip records silently; see `kafka.start`",
    ),
    (
        "isolation.level",
        "read_committed",
        "aborted transactions must never be served",
    ),
    (
        "enable.partition.eof",
        "true",
        "freshness needs to see each partition's end",
    ),
    (
        "allow.auto.create.topics",
        "false",
        "a misspelt topic would look like an empty one",
    ),
    (
        "partition.assignment.strategy",
        "cooperative-sticky",
        "pods must keep reading through a rebalance",
    ),
    (
        "group.protocol",
        "classic",
        "a dead pod's partitions must move within seconds",
    ),
];

/// Why a property of `[kafka.properties]` cannot be used. Never quotes the value.
pub(super) fn check_property(name: &str, value: &str) -> Result<(), String> {
    let bare = name.strip_prefix("topic.").unwrap_or(name);
    match (bare, FIXED.iter().find(|(fixed, ..)| *fixed == bare)) {
        _ if is_token_property(name) => return Ok(()),
        ("group.id", _) => return Err("two replicas must never share a group; see `kafka.group_prefix`".to_owned()),
        ("group.instance.id", _) => return Err("pods that share it would keep fencing each other".to_owned()),
        ("bootstrap.servers" | "metadata.broker.list", _) => {
            return Err("give the brokers in `kafka.brokers`".to_owned());
        }
        (_, Some((_, fixed, reason))) if value != *fixed => return Err(format!("it must stay {fixed}: {reason}")),
        _ => {}
    }
    match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => Ok(()),
        Err(KafkaError::ClientConfig(_, reason, ..)) if !is_secret(name) => Err(reason),
        Err(_) => Err("librdkafka does not know it, or does not take its value".to_owned()),
    }
}

/// Connects to nothing.
pub(super) fn check_client(sign_in: &SignIn) -> Result<(), KafkaError> {
    config_without_brokers(sign_in)
        .create_with_context::<_, BaseConsumer<_>>(Inbox::default())
        .map(drop)
}

/// Whether the property's value may be one.
pub fn is_secret(name: &str) -> bool {
    let is_address = name.ends_with(".location") || name.ends_with(".url") || property_in_file(name).is_some();
    !is_address
        && ["pass", "secret", "key", "config", "token"]
            .iter()
            .any(|word| name.contains(word))
}

pub(super) fn client_config(settings: &Settings) -> ClientConfig {
    let mut config = config_without_brokers(&settings.sign_in.get());
    config.set("bootstrap.servers", &settings.brokers);
    config
}

fn config_without_brokers(sign_in: &SignIn) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Warning);
    if sign_in.tokens.is_some() {
        config.set("sasl.mechanism", "OAUTHBEARER");
    }
    let chosen = sign_in
        .properties
        .iter()
        .filter(|(name, _)| !is_token_property(name))
        .map(|(name, value)| (name.as_str(), value.as_str()));
    let fixed = FIXED
        .iter()
        .filter(|(name, ..)| *name != "auto.commit.enable")
        .map(|&(name, value, _)| (name, value));
    for (name, value) in DEFAULTS.into_iter().chain(chosen).chain(fixed) {
        config.set(name, value);
    }
    config
}
