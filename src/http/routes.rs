//! The routes that the settings give. The server, `/openapi.json` and `check` all read this list.

use actix_web::http::{Method, StatusCode};

use crate::config::{Config, Role};
use crate::query::{Grammar, Verb};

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
    let rules = config.rules();
    let read = |verb, path, index, keys| Route {
        kind: Kind::Read(verb),
        path,
        grammar: Some(Grammar {
            verb,
            index,
            keys,
            window: config.cache.window,
            decoder: config.decoder.clone(),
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
    routes.extend(FIXED.map(|(kind, path)| Route {
        kind,
        path: path.to_owned(),
        grammar: None,
    }));
    routes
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

    /// `None` for the routes that show no cart and no key.
    pub fn role(&self) -> Option<Role> {
        match self.kind {
            Kind::Read(_) | Kind::Status | Kind::OpenApi => Some(Role::Read),
            Kind::Events => Some(Role::Write),
            Kind::Healthz | Kind::Readyz | Kind::Metrics | Kind::Page => None,
        }
    }

    pub fn takes_max_staleness(&self) -> bool {
        matches!(self.kind, Kind::Read(_) | Kind::Readyz)
    }
}
