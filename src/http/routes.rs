//! The routes that the settings give. The server, `/openapi.json` and `check` all read this list.

use std::time::Duration;

use actix_web::http::{Method, StatusCode};

use crate::config::{Config, Role};

/// Which handler a route has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Get,
    Count,
    Watch,
    GetById,
    Events,
    Healthz,
    Readyz,
    Metrics,
    OpenApi,
    Status,
    Page,
}

const FOR_EACH_INDEX: [(Kind, &str); 3] = [(Kind::Get, "get"), (Kind::Count, "count"), (Kind::Watch, "watch")];
const FIXED: [(Kind, &str); 7] = [
    (Kind::Events, "/events"),
    (Kind::Healthz, "/healthz"),
    (Kind::Readyz, "/readyz"),
    (Kind::Metrics, "/metrics"),
    (Kind::OpenApi, "/openapi.json"),
    (Kind::Status, "/status.json"),
    (Kind::Page, "/"),
];

#[derive(Clone, Debug)]
pub struct Route {
    pub kind: Kind,
    pub path: String,
    /// The parameter that names a group or a cart.
    pub key: Option<String>,
    /// Its index's place in the rules, if it has one.
    pub index: Option<usize>,
    /// The widest `within`.
    pub window: Duration,
}

pub fn routes(config: &Config) -> Vec<Route> {
    let rules = config.rules();
    let route = |kind, path: &str| Route {
        kind,
        path: path.to_owned(),
        key: None,
        index: None,
        window: config.cache.window,
    };
    let mut routes = Vec::new();
    for (index, (name, field)) in rules.indexes.iter().enumerate() {
        routes.extend(FOR_EACH_INDEX.map(|(kind, verb)| Route {
            key: Some(field.parameter()),
            index: Some(index),
            ..route(kind, &format!("/{verb}/by-{name}"))
        }));
    }
    routes.push(Route {
        key: Some(rules.id.parameter()),
        ..route(Kind::GetById, "/get/by-id")
    });
    routes.extend(FIXED.map(|(kind, path)| route(kind, path)));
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
            Kind::Get | Kind::Count | Kind::Watch | Kind::GetById | Kind::Status | Kind::OpenApi => Some(Role::Read),
            Kind::Events => Some(Role::Write),
            Kind::Healthz | Kind::Readyz | Kind::Metrics | Kind::Page => None,
        }
    }

    pub fn needs_key(&self) -> bool {
        matches!(self.kind, Kind::Get | Kind::GetById)
    }

    pub fn takes_within(&self) -> bool {
        matches!(self.kind, Kind::Get | Kind::Count | Kind::GetById)
    }

    pub fn takes_incomplete(&self) -> bool {
        self.key.is_some()
    }

    pub fn takes_max_staleness(&self) -> bool {
        self.key.is_some() || self.kind == Kind::Readyz
    }
}
