//! The routes that the settings give. The server, `/openapi.json` and `check` all read this list.

use std::sync::Arc;

use actix_web::http::{Method, StatusCode};

use crate::config::{Config, Role};
use crate::query::{Grammar, Verb};
use crate::upstream::{CLOCK_PATH, FOLLOW_PATH};

/// Which handler a route has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read(Verb),
    Events,
    Healthz,
    Readyz,
    Metrics,
    OpenApi,
    Status,
    Page,
    /// These two are for followers and mirrors.
    Follow,
    Clock,
}

const FOR_EACH_INDEX: [(Verb, &str); 3] = [(Verb::Get, "get"), (Verb::Count, "count"), (Verb::Watch, "watch")];
const FIXED: [(Kind, &str); 7] = [
    (Kind::Events, "/events"),
    (Kind::Healthz, "/healthz"),
    (Kind::Readyz, "/readyz"),
    (Kind::Metrics, "/metrics"),
    (Kind::OpenApi, "/openapi.json"),
    (Kind::Status, "/status.json"),
    (Kind::Page, "/"),
];

#[derive(Clone)]
pub struct Route {
    pub kind: Kind,
    pub path: String,
    /// Only those that read carts have one.
    pub grammar: Option<Grammar>,
}

pub fn routes(config: &Config) -> Vec<Route> {
    let rules = Arc::new(config.rules().clone());
    let read = |verb, path, index, keys| Route {
        kind: Kind::Read(verb),
        path,
        grammar: Some(Grammar {
            verb,
            index,
            keys,
            window: config.cache.window,
            rules: rules.clone(),
        }),
    };
    let mut routes = Vec::new();
    for (index, (name, fields)) in rules.indexes.iter().enumerate() {
        for (verb, word) in FOR_EACH_INDEX {
            routes.push(read(verb, format!("/{word}/by-{name}"), index, fields.parameters()));
        }
    }
    routes.push(read(
        Verb::GetById,
        "/get/by-id".to_owned(),
        0,
        vec![rules.id.parameter()],
    ));
    let is_there = |(kind, _): &(Kind, &str)| *kind != Kind::Events || config.upstream.is_none();
    routes.extend(FIXED.into_iter().filter(is_there).map(fixed));
    routes
}

/// Those that the documented list leaves out.
pub(super) fn internal_routes() -> [Route; 2] {
    [(Kind::Follow, FOLLOW_PATH), (Kind::Clock, CLOCK_PATH)].map(fixed)
}

pub(super) fn fixed((kind, path): (Kind, &str)) -> Route {
    Route {
        kind,
        path: path.to_owned(),
        grammar: None,
    }
}

impl Route {
    pub fn method(&self) -> Method {
        match self.kind {
            Kind::Events => Method::POST,
            _ => Method::GET,
        }
    }

    pub fn success(&self) -> StatusCode {
        match self.kind {
            Kind::Events => StatusCode::ACCEPTED,
            _ => StatusCode::OK,
        }
    }

    /// Whether its answer may never end.
    pub fn is_stream(&self) -> bool {
        matches!(self.kind, Kind::Read(Verb::Watch) | Kind::Follow)
    }

    /// `None` for the routes that show no cart and no key.
    pub fn role(&self) -> Option<Role> {
        match self.kind {
            Kind::Read(_) | Kind::Follow | Kind::Clock | Kind::Status | Kind::OpenApi => Some(Role::Read),
            Kind::Events => Some(Role::Write),
            Kind::Healthz | Kind::Readyz | Kind::Metrics | Kind::Page => None,
        }
    }

    /// The name of a parameter that is no part of a query, and that its handler reads itself.
    pub fn own_parameter(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Read(Verb::Watch) => Some("resume"),
            Kind::Follow | Kind::Clock => Some("request"),
            Kind::Status => Some("find"),
            _ => None,
        }
    }

    pub fn takes_max_staleness(&self) -> bool {
        matches!(self.kind, Kind::Read(_) | Kind::Readyz)
    }
}
