//! What the settings must satisfy beyond their types.

use std::collections::BTreeSet;

use super::auth::Auth;
use super::error::Error;
use super::sections::{Http, Kafka, Postgres};
use crate::catalog::{self, Catalog};
use crate::event::Rules;
use crate::{holes, kafka, postgres};

/// Each index and each sum costs memory and time for every cart.
const MAX_FIELDS: usize = 64;
const MAX_FIELDS_OF_AN_INDEX: usize = 8;
const MAX_INDEX_NAME: usize = 64;
const MAX_POOL_SIZE: usize = 1000;
/// Postgres's and Kafka's own limits.
const MAX_SCHEMA_NAME: usize = 63;
const MAX_TOPIC_NAME: usize = 249;

/// Every read takes these beside its key.
const PARAMETERS: [&str; 3] = ["within", "max_staleness", "incomplete"];

pub(super) fn ensure(holds: bool, setting: &str, fault: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(setting, fault)) }
}

/// `extra` are the characters that it may have beside letters and digits.
fn is_name(name: &str, longest: usize, extra: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || extra.contains(letter);
    (1..=longest).contains(&name.len()) && name.chars().all(is_allowed)
}

pub(super) fn check_http(http: &Http, auth: &Auth) -> Result<(), Error> {
    let fault = "with nothing under [auth], a pod serves only on a loopback address: \
                 set `auth.read` and `auth.write`, or `auth.open`";
    ensure(!auth.is_local() || http.listen.ip().is_loopback(), "http.listen", fault)?;
    let is_free = !["", "count"].contains(&http.list_name.as_str());
    ensure(is_free, "http.list_name", "it must not be empty or \"count\"")
}

pub(super) fn check_rules(rules: &Rules, list_name: &str) -> Result<(), Error> {
    let fault = format!("there may be at most {MAX_FIELDS}");
    ensure(rules.indexes.len() <= MAX_FIELDS, "indexes", &fault)?;
    let fault = format!("it may list at most {MAX_FIELDS} fields");
    ensure(rules.sum.len() <= MAX_FIELDS, "events.sum", &fault)?;

    let id = rules.id.parameter();
    let is_taken = PARAMETERS.contains(&id.as_str()) || id == "reason";
    ensure(!is_taken, "events.id", "the API uses that name for something else")?;
    for (name, fields) in &rules.indexes {
        let setting = format!("indexes.{name}");
        ensure(name != "id", &setting, "`id` is reserved for /get/by-id")?;
        let fault = "an index's name must be letters, digits, `_` and `-`";
        ensure(is_name(name, MAX_INDEX_NAME, "_-"), &setting, fault)?;
        let keys = fields.parameters();
        let fault = format!("it must have from 1 to {MAX_FIELDS_OF_AN_INDEX} fields");
        ensure((1..=MAX_FIELDS_OF_AN_INDEX).contains(&keys.len()), &setting, &fault)?;
        let are_distinct = BTreeSet::from_iter(&keys).len() == keys.len();
        ensure(
            are_distinct,
            &setting,
            "two of its fields would have the same parameter",
        )?;
        let mut taken = PARAMETERS.into_iter().chain(["count", "sum", list_name]);
        let is_taken = taken.any(|taken| keys.iter().any(|key| key == taken));
        ensure(!is_taken, &setting, "the API uses that field's name for something else")?;
    }
    for (field, values) in &rules.filter {
        let fault = "it lists no value, so it would remove every cart";
        ensure(!values.is_empty(), &format!("events.filter.{field}"), fault)?;
    }
    Ok(())
}

pub(super) fn check_catalog(registry: &catalog::Settings, rules: &Rules) -> Result<Catalog, Error> {
    let is_in_file = rules.message.is_none() || rules.schema.is_some();
    ensure(
        is_in_file,
        "events.message",
        "it is for `events.schema`; with a registry, each record names its own",
    )?;
    match (&registry.url, &rules.schema) {
        (Some(_), Some(_)) => Err(Error::new(
            "events.schema",
            "it is for a topic with no registry: leave out one of them",
        )),
        (Some(_), None) => Ok(Catalog::of_registry(registry)?),
        (None, Some(path)) => {
            Catalog::of_file(path, rules.message.as_deref()).map_err(|fault| Error::new("events.schema", fault))
        }
        (None, None) => {
            let has_password = registry.password.is_some() || registry.password_file.is_some();
            let is_unused = registry.username.is_none() && !has_password && registry.ca.is_none();
            ensure(
                is_unused,
                "registry.url",
                "it is required with the other settings of [registry]",
            )?;
            Ok(Catalog::default())
        }
    }
}

pub(super) fn check_holes(holes: &holes::Settings, rules: &Rules) -> Result<(), Error> {
    for name in &holes.optional {
        let fault = format!("there is no index named {name:?}");
        ensure(rules.indexes.contains_key(name), "holes.optional", &fault)?;
    }
    Ok(())
}

pub(super) fn check_postgres(written: Postgres) -> Result<Option<postgres::Settings>, Error> {
    let Postgres {
        url,
        url_file,
        password_file,
        schema,
        pool_size,
    } = written;
    let is_schema = is_name(&schema, MAX_SCHEMA_NAME, "_-") && !schema.starts_with("pg_");
    let fault = format!("it must be 1 to {MAX_SCHEMA_NAME} letters, digits, `_` and `-`, and not start with pg_");
    ensure(is_schema, "postgres.schema", &fault)?;
    let fault = format!("it must be from 1 to {MAX_POOL_SIZE}");
    ensure((1..=MAX_POOL_SIZE).contains(&pool_size), "postgres.pool_size", &fault)?;

    if let Some(url) = &url {
        url.parse::<postgres::Url>()
            .map_err(|fault| Error::new("postgres.url", fault))?;
    }
    let is_given = url.is_some() || url_file.is_some();
    Ok(is_given.then_some(postgres::Settings {
        url,
        url_file,
        password_file,
        schema,
        pool_size,
    }))
}

pub(super) fn check_kafka(written: Kafka) -> Result<Option<kafka::Settings>, Error> {
    let fault = "it must be letters, digits, `.`, `_` and `-`";
    ensure(is_name(&written.topic, MAX_TOPIC_NAME, "._-"), "kafka.topic", fault)?;
    ensure(
        !written.group_prefix.is_empty(),
        "kafka.group_prefix",
        "it must not be empty",
    )?;
    let credentials = kafka::Credentials {
        properties: written.properties,
        token_command: written.token_command,
    };
    credentials.check_written()?;

    let Some(brokers) = written.brokers else {
        return Ok(None);
    };
    // An unset variable in a template would otherwise give a pod that is ready and has no carts.
    let fault = "it is empty; leave it out to run without Kafka";
    ensure(!brokers.trim().is_empty(), "kafka.brokers", fault)?;
    Ok(Some(kafka::Settings {
        brokers,
        topic: written.topic,
        group_prefix: written.group_prefix,
        start: written.start,
        sign_in: kafka::SignIn::renewed(credentials.clone())?,
        credentials,
    }))
}
