//! The routes that the settings give. The server, `/openapi.json` and `check` all read this list.

use actix_web::http::{Method, StatusCode};

use crate::config::{Config, Role};

/// A number is an index's place in the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Get(usize),
    Count(usize),
    Watch(usize),
    GetById,
    Events,
    Healthz,
    Readyz,
    Metrics,
    OpenApi,
    Status,
    Page,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub kind: Kind,
    pub path: String,
    /// The parameter that names a group or a cart.
    pub key: Option<String>,
}

pub fn routes(config: &Config) -> Vec<Route> {
    let rules = config.rules();
    let indexed = rules.indexes.iter().enumerate().flat_map(|(index, (name, field))| {
        [
            (Kind::Get(index), "get"),
            (Kind::Count(index), "count"),
            (Kind::Watch(index), "watch"),
        ]
        .map(|(kind, verb)| Route {
            kind,
            path: format!("/{verb}/by-{name}"),
            key: Some(field.parameter()),
        })
    });
    let by_id = Route {
        kind: Kind::GetById,
        path: "/get/by-id".to_owned(),
        key: Some(rules.id.parameter()),
    };
    let fixed = [
        (Kind::Events, "/events"),
        (Kind::Healthz, "/healthz"),
        (Kind::Readyz, "/readyz"),
        (Kind::Metrics, "/metrics"),
        (Kind::OpenApi, "/openapi.json"),
        (Kind::Status, "/status.json"),
        (Kind::Page, "/"),
    ];
    indexed
        .chain([by_id])
        .chain(fixed.map(|(kind, path)| Route {
            kind,
            path: path.to_owned(),
            key: None,
        }))
        .collect()
}

impl Route {
    pub fn method(&self) -> Method {
        if self.kind == Kind::Events {
            Method::POST
        } else {
            Method::GET
        }
    }

    pub fn success(&self) -> StatusCode {
        if self.kind == Kind::Events {
            StatusCode::ACCEPTED
        } else {
            StatusCode::OK
        }
    }

    /// `None` for the routes that show no cart and no key.
    pub fn role(&self) -> Option<Role> {
        match self.kind {
            Kind::Get(_) | Kind::Count(_) | Kind::Watch(_) | Kind::GetById | Kind::Status | Kind::OpenApi => {
                Some(Role::Read)
            }
            Kind::Events => Some(Role::Write),
            Kind::Healthz | Kind::Readyz | Kind::Metrics | Kind::Page => None,
        }
    }

    pub fn needs_key(&self) -> bool {
        matches!(self.kind, Kind::Get(_) | Kind::GetById)
    }

    pub fn takes_within(&self) -> bool {
        matches!(self.kind, Kind::Get(_) | Kind::Count(_) | Kind::GetById)
    }

    pub fn takes_max_staleness(&self) -> bool {
        self.key.is_some() || self.kind == Kind::Readyz
    }
}
