//! Query parameters. A misspelt one must not pass for an unfiltered question, so none is ignored.

use std::time::{Duration, Instant};

use super::gate::Demand;
use super::problem::Problem;
use super::routes::Route;
use crate::cache::Subject;
use crate::time::parse_span;

pub(super) struct Params {
    index: Option<usize>,
    pub key: Option<String>,
    pub within: Option<Duration>,
    pub demand: Demand,
}

fn wrong(name: &str, fault: &str) -> Problem {
    Problem::bad_request(format!("the parameter `{name:.100}` {fault}"))
}

impl Params {
    pub fn parse(query: &str, route: &Route, arrived: Instant) -> Result<Self, Problem> {
        if percent_encoding::percent_decode_str(query).decode_utf8().is_err() {
            return Err(Problem::bad_request("the query is not UTF-8"));
        }
        let mut params = Self {
            index: route.index,
            key: None,
            within: None,
            demand: Demand {
                arrived,
                max_staleness: None,
                allows_incomplete: false,
            },
        };
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            params.set(&name, &value, route)?;
        }
        if let Some(name) = &route.key
            && route.needs_key()
            && params.key.is_none()
        {
            return Err(wrong(name, "is missing"));
        }
        if params.within.is_some_and(|within| within > route.window) {
            let window = humantime::format_duration(route.window);
            return Err(wrong(
                "within",
                &format!("is wider than the cache's window of {window}"),
            ));
        }
        Ok(params)
    }

    fn set(&mut self, name: &str, value: &str, route: &Route) -> Result<(), Problem> {
        let not_a_span = || wrong(name, "must be a length of time with its unit, such as 30s or 15m");
        let span = || parse_span(value).ok_or_else(not_a_span);
        let was_set = match name {
            "within" if route.takes_within() => self.within.replace(span()?).is_some(),
            "max_staleness" if route.takes_max_staleness() => self.demand.max_staleness.replace(span()?).is_some(),
            "incomplete" if route.takes_incomplete() => match value {
                "allow" => std::mem::replace(&mut self.demand.allows_incomplete, true),
                _ => return Err(wrong(name, "must be `allow`, or left out")),
            },
            _ if route.key.as_deref() != Some(name) => {
                let fault = format!("is unknown; {} takes {}", route.path, known_names(route));
                return Err(wrong(name, &fault));
            }
            _ if value.is_empty() => return Err(wrong(name, "is empty")),
            _ => self.key.replace(value.to_owned()).is_some(),
        };
        if was_set {
            Err(wrong(name, "is given twice"))
        } else {
            Ok(())
        }
    }

    /// Only for the routes of an index.
    pub fn take_subject(&mut self) -> Subject {
        Subject {
            index: self.index.expect("the route has an index"),
            key: self.key.take(),
        }
    }
}

fn known_names(route: &Route) -> String {
    let mut names = Vec::from_iter(route.key.as_deref());
    names.extend(route.takes_within().then_some("within"));
    names.extend(route.takes_max_staleness().then_some("max_staleness"));
    names.extend(route.takes_incomplete().then_some("incomplete"));
    if names.is_empty() {
        "none".to_owned()
    } else {
        names.join(", ")
    }
}
