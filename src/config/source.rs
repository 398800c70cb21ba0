//! Lays the environment over the file, and gives the result its types.

use std::path::Path;

use toml::{Table, Value};

use super::error::Error;
use super::sections::Written;

const PREFIX: &str = "CART_REPLICA_";
/// For an image, whose own variables must not beat the settings file.
const DEFAULT_LISTEN: &str = "CART_REPLICA_DEFAULT_LISTEN";
/// No setting has a longer name, so a longer word before `=` may be part of a secret.
const MAX_NAME: usize = 23;
const SECTIONS_WITH_SECRETS: [&str; 5] = ["auth", "upstream", "postgres", "kafka", "registry"];
/// A follower has no use for these, or takes them from its upstream.
const ONLY_FOR_PODS: [&str; 9] = [
    "postgres",
    "kafka",
    "registry",
    "events",
    "indexes",
    "store",
    "holes",
    "cache.window",
    "http.list_name",
];

pub(super) fn read(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|error| Error(format!("cannot read {}: {error}", path.display())))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error(format!("{} is not UTF-8 text", path.display()))),
    }
}

pub(super) fn parse(text: &str, environment: impl IntoIterator<Item = (String, String)>) -> Result<Written, Error> {
    let mut table: Table = text.parse().map_err(|error| syntax_error(text, &error))?;
    normalize(&mut table, "kafka", "properties", text_of);
    normalize(&mut table, "events", "filter", |value| match value {
        Value::Array(values) => Value::Array(values.into_iter().map(text_of).collect()),
        other => other,
    });
    let mut default_listen = None;
    for (name, value) in environment {
        if let Some(path) = name.strip_prefix(PREFIX).filter(|path| path.contains("__")) {
            overlay(&mut table, &path.to_lowercase(), value);
        } else if name == DEFAULT_LISTEN {
            default_listen = Some(value);
        }
    }
    if let Some(address) = default_listen.filter(|_| !has(&table, "http.listen")) {
        overlay(&mut table, "http__listen", address);
    }
    if let Some(url) = table.get_mut("upstream").and_then(|upstream| upstream.get_mut("url"))
        && let Some(text) = url.as_str()
    {
        *url = list(text);
    }
    if let Some(setting) = ONLY_FOR_PODS
        .iter()
        .find(|setting| has(&table, "upstream") && has(&table, setting))
    {
        let fault = "it is for a pod, and [upstream] makes this a follower, which takes its rules and carts from there";
        return Err(Error::new(setting, fault));
    }
    let has_own_bound = has(&table, "cache.max_staleness");
    let mut written: Written = serde_path_to_error::deserialize(table)
        .map_err(|error| type_error(&error.path().to_string(), error.inner()))?;
    if let Some(upstream) = &mut written.upstream {
        upstream.has_own_bound = has_own_bound;
    }
    Ok(written)
}

/// Whether the section or the setting is given.
fn has(root: &Table, setting: &str) -> bool {
    match setting.split_once('.') {
        Some((section, name)) => root.get(section).is_some_and(|section| section.get(name).is_some()),
        None => root.contains_key(setting),
    }
}

/// With commas between its items.
fn list(text: &str) -> Value {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    Value::Array(items.map(Value::from).collect())
}

/// The parser's own message quotes the line, which may hold a password.
fn syntax_error(text: &str, error: &toml::de::Error) -> Error {
    let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
    let line_number = before.matches('\n').count() + 1;
    let line = before.rsplit('\n').next().unwrap_or("");
    let is_name =
        |name: &str| name.len() <= MAX_NAME && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'.'));
    let setting = match line.split_once('=') {
        Some((name, _)) if is_name(name.trim()) => format!(", at `{}`", name.trim()),
        _ => String::new(),
    };
    let fault = error.message();
    Error(format!(
        "the settings file is not valid TOML on line {line_number}{setting}: {fault}"
    ))
}

/// Serde's message quotes the value that it found, and then says what it expected.
fn type_error(setting: &str, error: &toml::de::Error) -> Error {
    let fault = error.message().replace("a sequence", "a list, such as [\"one\"]");
    let may_quote_secret = SECTIONS_WITH_SECRETS.iter().any(|section| setting.starts_with(section));
    match fault.rsplit_once(", expected ") {
        Some((_, expected)) if fault.starts_with("unknown field") => {
            Error::new(setting, format!("it is unknown; expected {expected}"))
        }
        Some((_, expected)) if may_quote_secret => Error::new(setting, format!("expected {expected}")),
        _ => Error::new(setting, fault),
    }
}

/// In a table whose names hold dots, TOML reads `a.b` without quotes as a nested table. Undoes that.
fn normalize(root: &mut Table, section: &str, name: &str, convert: fn(Value) -> Value) {
    fn flatten(table: Table, prefix: &str, convert: fn(Value) -> Value, flat: &mut Table) {
        for (name, value) in table {
            match value {
                Value::Table(inner) => flatten(inner, &format!("{prefix}{name}."), convert, flat),
                value => _ = flat.insert(format!("{prefix}{name}"), convert(value)),
            }
        }
    }
    if let Some(Value::Table(table)) = root.get_mut(section).and_then(|section| section.get_mut(name)) {
        flatten(std::mem::take(table), "", convert, table);
    }
}

fn text_of(value: Value) -> Value {
    match value {
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Value::String(value.to_string()),
        other => other,
    }
}

/// Sets the setting that a variable names. `path` is its name in lower case, without the prefix.
fn overlay(root: &mut Table, path: &str, text: String) {
    let mut names: Vec<&str> = path.splitn(3, "__").collect();
    let (name, value) = match names[..] {
        ["kafka", "properties", name] => (name.replace('_', "."), text.into()),
        ["events", "filter", name] => (name.replace("__", "."), list(&text)),
        ["auth", name @ ("read" | "write" | "open")]
        | ["indexes", name]
        | ["events", name @ ("keep" | "sum")]
        | ["holes", name @ "optional"] => (name.to_owned(), list(&text)),
        ["postgres", name @ "pool_size"] => (name.to_owned(), text.trim().parse().map_or(text.into(), Value::Integer)),
        _ => (names[names.len() - 1].to_owned(), text.into()),
    };
    names.pop();
    // Where the file has something else than a table, its type is reported later.
    let table = names.into_iter().try_fold(root, |table, name| {
        table.entry(name).or_insert(Table::new().into()).as_table_mut()
    });
    if let Some(table) = table {
        table.insert(name, value);
    }
}
