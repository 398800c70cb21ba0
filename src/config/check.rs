//! What the settings must satisfy beyond their types.

use std::sync::Arc;

use super::{Config, Error, Kafka, Postgres, Written};
use crate::event::{Decoder, Rules};
use crate::{kafka, postgres};

/// A cart has room for more, but each one costs memory and time for every cart.
const MAX_FIELDS: usize = 64;

fn ensure(holds: bool, setting: &str, fault: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::new(setting, fault)) }
}

fn is_name(name: &str, longest: usize, extra: &str) -> bool {
    (1..=longest).contains(&name.len())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || extra.contains(letter))
}

pub fn check(written: Written) -> Result<Config, Error> {
    let Written {
        http,
        auth,
        postgres,
        kafka,
        events: mut rules,
        indexes,
        cache,
        store,
        log,
    } = written;
    ensure(
        !auth.is_local() || http.listen.ip().is_loopback(),
        "http.listen",
        "with nothing under [auth], a pod serves only on a loopback address: set `auth.read` and `auth.write`, or `auth.open`",
    )?;
    ensure(
        !["", "count"].contains(&http.list_name.as_str()),
        "http.list_name",
        "it must not be empty or \"count\"",
    )?;
    for (setting, tokens) in [("auth.read", &auth.read), ("auth.write", &auth.write)] {
        let fits_header = |token: &String| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure(
            tokens.iter().all(fits_header),
            setting,
            "a token must be visible ASCII, and not empty",
        )?;
    }
    ensure(
        store.retention >= cache.window,
        "store.retention",
        "it must be at least `cache.window`",
    )?;

    if !indexes.is_empty() {
        rules.indexes = indexes;
    }
    check_rules(&rules, &http.list_name)?;
    let decoder = Decoder::new(rules)
        .map_err(|_| Error::new("events.timezone", "it must name a time zone, such as \"Europe/Moscow\""))?;
    Ok(Config {
        http,
        auth,
        postgres: check_postgres(postgres)?,
        kafka: check_kafka(kafka)?,
        decoder: Arc::new(decoder),
        cache,
        store,
        log,
    })
}

fn check_rules(rules: &Rules, list_name: &str) -> Result<(), Error> {
    const PARAMETERS: [&str; 2] = ["within", "max_staleness"];
    ensure(rules.indexes.len() <= MAX_FIELDS, "indexes", "there may be at most 64")?;
    ensure(
        rules.sum.len() <= MAX_FIELDS,
        "events.sum",
        "it may list at most 64 fields",
    )?;
    let id = rules.id.parameter();
    ensure(
        !PARAMETERS.contains(&id.as_str()) && id != "reason",
        "events.id",
        "the API uses that name for something else",
    )?;
    for (name, field) in &rules.indexes {
        let (setting, parameter) = (format!("indexes.{name}"), field.parameter());
        ensure(name != "id", &setting, "`id` is reserved for /get/by-id")?;
        ensure(
            is_name(name, 64, "_-"),
            &setting,
            "an index's name must be letters, digits, `_` and `-`",
        )?;
        let taken = PARAMETERS
            .into_iter()
            .chain(["count", "sum", list_name])
            .any(|taken| taken == parameter);
        ensure(!taken, &setting, "the API uses that field's name for something else")?;
    }
    for (field, values) in &rules.filter {
        ensure(
            !values.is_empty(),
            &format!("events.filter.{field}"),
            "it lists no value, so it would remove every cart",
        )?;
    }
    Ok(())
}

fn check_postgres(Postgres { url, schema, pool_size }: Postgres) -> Result<Option<postgres::Settings>, Error> {
    let is_schema = is_name(&schema, 63, "_-") && !schema.starts_with("pg_");
    ensure(
        is_schema,
        "postgres.schema",
        "it must be 1 to 63 letters, digits, `_` and `-`, and not start with pg_",
    )?;
    ensure(
        (1..=1000).contains(&pool_size),
        "postgres.pool_size",
        "it must be from 1 to 1000",
    )?;
    let url = url
        .map(|url| url.parse())
        .transpose()
        .map_err(|fault| Error::new("postgres.url", fault))?;
    Ok(url.map(|url| postgres::Settings { url, schema, pool_size }))
}

fn check_kafka(
    Kafka {
        brokers,
        topic,
        group_prefix,
        start,
        properties,
    }: Kafka,
) -> Result<Option<kafka::Settings>, Error> {
    ensure(
        is_name(&topic, 249, "._-"),
        "kafka.topic",
        "it must be letters, digits, `.`, `_` and `-`",
    )?;
    ensure(!group_prefix.is_empty(), "kafka.group_prefix", "it must not be empty")?;
    // An unset variable in a template would otherwise give a pod that is ready and has no carts.
    ensure(
        brokers.as_ref().is_none_or(|brokers| !brokers.trim().is_empty()),
        "kafka.brokers",
        "it is empty; leave it out to run without Kafka",
    )?;
    for (name, value) in &properties {
        kafka::check_property(name, value).map_err(|fault| Error::new(&format!("kafka.properties.{name}"), fault))?;
    }
    Ok(brokers.map(|brokers| kafka::Settings {
        brokers,
        topic,
        group_prefix,
        start,
        properties,
    }))
}
