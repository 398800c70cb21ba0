//! Query parameters. A misspelt one must not pass for an unfiltered question, so none is ignored.

use std::time::Duration;

use super::{Problem, Route};
use crate::time::parse_span;

#[derive(Default)]
pub struct Params {
    pub key: Option<String>,
    pub within: Option<Duration>,
    pub max_staleness: Option<Duration>,
}

impl Params {
    pub fn parse(query: &str, route: &Route, window: Duration) -> Result<Self, Problem> {
        if percent_encoding::percent_decode_str(query).decode_utf8().is_err() {
            return Err(Problem::bad_request("the query is not UTF-8"));
        }
        let mut params = Self::default();
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let wrong = |fault: &str| Problem::bad_request(format!("the parameter `{name:.100}` {fault}"));
            let duration = || {
                parse_span(&value).ok_or_else(|| wrong("must be a length of time with its unit, such as 30s or 15m"))
            };
            let repeated = match &*name {
                "within" if route.takes_within() => params.within.replace(duration()?).is_some(),
                "max_staleness" if route.takes_max_staleness() => params.max_staleness.replace(duration()?).is_some(),
                _ if route.key.as_deref() != Some(&name) => {
                    return Err(wrong(&format!("is unknown; {}", known(route))));
                }
                _ if value.is_empty() => return Err(wrong("is empty")),
                _ => params.key.replace(value.into_owned()).is_some(),
            };
            if repeated {
                return Err(wrong("is given twice"));
            }
        }
        if let Some(name) = route.key.as_ref().filter(|_| route.needs_key() && params.key.is_none()) {
            return Err(Problem::bad_request(format!("the parameter `{name}` is missing")));
        }
        if params.within.is_some_and(|within| within > window) {
            let window = humantime::format_duration(window);
            return Err(Problem::bad_request(format!(
                "the parameter `within` is wider than the cache's window of {window}"
            )));
        }
        Ok(params)
    }
}

fn known(route: &Route) -> String {
    let names = [
        route.key.as_deref(),
        route.takes_within().then_some("within"),
        route.takes_max_staleness().then_some("max_staleness"),
    ];
    let names: Vec<_> = names.into_iter().flatten().collect();
    format!(
        "{} takes {}",
        route.path,
        if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        }
    )
}
