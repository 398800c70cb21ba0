//! `--by INDEX`, with a value for each of the index's fields.

use crate::config::{Config, Error};
use crate::event::IndexFields;

/// The index's fields, and the key that the values make.
pub(super) fn group<'a>(config: &'a Config, name: &str, values: &[String]) -> Result<(&'a IndexFields, String), Error> {
    let indexes = &config.rules().indexes;
    let Some(index) = indexes.get(name) else {
        let known: Vec<&str> = indexes.keys().map(String::as_str).collect();
        let fault = format!("it has no `{name}` for --by, only {}", known.join(", "));
        return Err(Error::new("indexes", fault));
    };
    if values.len() != index.0.len() {
        let fault = format!(
            "--by takes one value for each of its fields: {}",
            index.parameters().join(", ")
        );
        return Err(Error::new(&format!("indexes.{name}"), fault));
    }
    Ok((index, values.join(IndexFields::JOINT)))
}
