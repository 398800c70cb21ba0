//! Lays the environment over the file, and gives the result its types.

use std::path::Path;

use toml::{Table, Value};

use super::{Error, Written};

const PREFIX: &str = "CART_REPLICA_";

pub fn read(path: &Path) -> Result<String, Error> {
    let bytes = std::fs::read(path).map_err(|error| Error(format!("cannot read {}: {error}", path.display())))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error(format!("{} is not UTF-8 text", path.display()))),
    }
}

pub fn parse(text: &str, environment: impl IntoIterator<Item = (String, String)>) -> Result<Written, Error> {
    // The parser's own message quotes the line, which may hold a password.
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or("");
        let line = before.rsplit('\n').next().unwrap_or("");
        let is_name =
            |name: &&str| name.len() < 24 && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'.'));
        let name = line.split_once('=').map(|(name, _)| name.trim()).filter(is_name);
        let setting = name.map_or(String::new(), |name| format!(", at `{name}`"));
        Error(format!(
            "the settings file is not valid TOML on line {}{setting}: {}",
            before.matches('\n').count() + 1,
            error.message()
        ))
    })?;
    normalize(&mut table, "kafka", "properties", text_of);
    normalize(&mut table, "events", "filter", |value| match value {
        Value::Array(values) => Value::Array(values.into_iter().map(text_of).collect()),
        other => other,
    });
    for (name, value) in environment {
        if let Some(path) = name.strip_prefix(PREFIX).filter(|path| path.contains("__")) {
            overlay(&mut table, &path.to_lowercase(), value);
        }
    }
    serde_path_to_error::deserialize(table).map_err(|error| {
        let (setting, fault) = (
            error.path().to_string(),
            error
                .inner()
                .message()
                .replace("a sequence", "a list, such as [\"one\"]"),
        );
        let may_quote_secret = ["auth", "postgres", "kafka"]
            .iter()
            .any(|section| setting.starts_with(section));
        match fault.rsplit_once(", expected ") {
            Some((_, expected)) if fault.starts_with("unknown field") => {
                Error::new(&setting, format!("it is unknown; expected {expected}"))
            }
            Some((_, expected)) if may_quote_secret => Error::new(&setting, format!("expected {expected}")),
            _ => Error::new(&setting, fault),
        }
    })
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

fn overlay(root: &mut Table, path: &str, text: String) {
    let list = |text: &str| {
        Value::Array(
            text.split(',')
                .map(str::trim)
                .filter(|item| !item.is_empty())
                .map(Value::from)
                .collect(),
        )
    };
    let mut names: Vec<&str> = path.splitn(3, "__").collect();
    let (name, value) = match names[..] {
        ["kafka", "properties", name] => (name.replace('_', "."), text.into()),
        ["events", "filter", name] => (name.replace("__", "."), list(&text)),
        ["auth", name] | ["events", name @ ("keep" | "sum")] => (name.to_owned(), list(&text)),
        ["postgres", name @ "pool_size"] => (name.to_owned(), text.trim().parse().map_or(text.into(), Value::Integer)),
        _ => (names[names.len() - 1].to_owned(), text.into()),
    };
    names.pop();
    // Where the file has something else than a table, its type is reported later.
    let table = names.into_iter().try_fold(root, |table, name| {
        table.entry(name).or_insert(Table::new().into()).as_table_mut()
    });
    table.map(|table| table.insert(name, value));
}
