//! The names and values in a URL's query.

use std::borrow::Cow;
use std::time::Duration;

use crate::time::parse_span;

/// Why a request is a 400.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the parameter `{name:.100}` {fault}")]
pub struct WrongParameter {
    pub name: String,
    pub fault: String,
}

impl WrongParameter {
    pub fn new(name: impl Into<String>, fault: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            fault: fault.into(),
        }
    }
}

pub struct Parameter<'a> {
    pub name: Cow<'a, str>,
    pub value: Cow<'a, str>,
    /// It has a comma that is not written as `%2C`.
    pub(super) has_bare_comma: bool,
}

pub fn parameters(query: &str) -> impl Iterator<Item = Parameter<'_>> {
    query.split('&').filter_map(|written| {
        let (name, value) = form_urlencoded::parse(written.as_bytes()).next()?;
        let has_bare_comma = written.contains(',');
        Some(Parameter {
            name,
            value,
            has_bare_comma,
        })
    })
}

impl<'a> Parameter<'a> {
    /// One that comes from no URL.
    pub fn new(name: &'a str, value: &'a str) -> Self {
        Self {
            name: name.into(),
            value: value.into(),
            has_bare_comma: false,
        }
    }

    pub fn wrong(&self, fault: impl Into<String>) -> WrongParameter {
        WrongParameter::new(&*self.name, fault)
    }

    pub fn span(&self) -> Result<Duration, WrongParameter> {
        parse_span(&self.value).ok_or_else(|| self.wrong("must be a length of time with its unit, such as 30s or 15m"))
    }

    /// Fills a place that no earlier parameter has.
    pub fn set<T>(&self, place: &mut Option<T>, value: T) -> Result<(), WrongParameter> {
        match place.replace(value) {
            Some(_) => Err(self.wrong("is given twice")),
            None => Ok(()),
        }
    }
}
