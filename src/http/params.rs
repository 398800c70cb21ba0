//! A request's parameters: what it demands of the pod's state, and its query.

use std::sync::Arc;
use std::time::Instant;

use super::gate::Demand;
use super::problem::Problem;
use super::routes::Route;
use crate::query::{Parameter, Query, WrongParameter, parameters};

pub(super) struct Params {
    pub demand: Demand,
    /// The value of the route's own parameter.
    pub own: Option<String>,
    query: Option<Query>,
}

impl From<WrongParameter> for Problem {
    fn from(wrong: WrongParameter) -> Self {
        Self::bad_request(wrong.to_string())
    }
}

impl Params {
    pub fn parse(text: &str, route: &Route, arrived: Instant) -> Result<Self, Problem> {
        if text.contains('%') && percent_encoding::percent_decode_str(text).decode_utf8().is_err() {
            return Err(Problem::bad_request("the query is not UTF-8"));
        }
        let mut max_staleness = None;
        let mut incomplete = None;
        let mut own = None;
        let mut others = Vec::new();
        let is_key = |name: &str| {
            route
                .grammar
                .iter()
                .flat_map(|grammar| &grammar.keys)
                .any(|key| key == name)
        };
        for parameter in parameters(text) {
            match &*parameter.name {
                "max_staleness" if route.takes_max_staleness() => {
                    parameter.set(&mut max_staleness, parameter.span()?)?;
                }
                "incomplete" if route.grammar.is_some() => parameter.set(&mut incomplete, check_allow(&parameter)?)?,
                name if route.own_parameter() == Some(name) && !is_key(name) => {
                    parameter.set(&mut own, parameter.value.to_string())?;
                }
                _ => others.push(parameter),
            }
        }
        let query = match (&route.grammar, others.first()) {
            (Some(grammar), _) => Some(grammar.parse(others)?),
            (None, None) => None,
            (None, Some(unknown)) => {
                let known = if route.takes_max_staleness() {
                    "max_staleness"
                } else {
                    "none"
                };
                return Err(unknown
                    .wrong(format!("is unknown; {} takes {known}", route.path))
                    .into());
            }
        };
        let demand = Demand {
            arrived,
            max_staleness,
            allows_incomplete: incomplete.is_some(),
        };
        Ok(Self { demand, own, query })
    }

    /// Only for the routes that read carts.
    pub fn into_query(self) -> (Arc<Query>, Demand) {
        (Arc::new(self.query.expect("the route has a grammar")), self.demand)
    }
}

fn check_allow(parameter: &Parameter) -> Result<(), WrongParameter> {
    match &*parameter.value {
        "allow" => Ok(()),
        _ => Err(parameter.wrong("must be `allow`, or left out")),
    }
}
