//! What surrounds every handler: the checks of access and of the parameters, the rules for caches and
//! connections, and the timing.
//!
//! Middleware and extractors would do the same, and cost a read a few percent of its time.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use actix_web::http::header::{CACHE_CONTROL, HeaderValue};
use actix_web::http::{ConnectionType, StatusCode};
use actix_web::{HttpRequest, HttpResponse, ResponseError, web};
use prometheus::Histogram;

use super::access::{self, WhileAllowed};
use super::params::Params;
use super::problem::Problem;
use super::routes::Route;
use crate::config::{Config, Role};
use crate::diagnosis::Readiness;
use crate::metrics::Metrics;

/// A request that has been let in.
pub(super) struct Request {
    pub http: HttpRequest,
    pub params: Params,
    pub body: web::Payload,
}

/// One route on one thread.
pub(super) struct Endpoint {
    config: Arc<Config>,
    readiness: Readiness,
    role: Option<Role>,
    /// Never the requested path, which could hold anything.
    label: String,
    metrics: Arc<Metrics>,
    /// The series of the status that it nearly always gives, to save looking it up.
    usual_status: StatusCode,
    usual_durations: Histogram,
}

impl Endpoint {
    /// `None` is every unknown path.
    pub fn new(route: Option<&Route>, config: &Arc<Config>, readiness: &Readiness, metrics: &Arc<Metrics>) -> Rc<Self> {
        let label = route.map_or("unknown", |route| &route.path);
        let usual_status = route.map_or(StatusCode::NOT_FOUND, Route::success);
        Rc::new(Self {
            config: config.clone(),
            readiness: readiness.clone(),
            role: route.and_then(Route::role),
            label: label.to_owned(),
            metrics: metrics.clone(),
            usual_status,
            usual_durations: metrics.http_duration.with_label_values(&[label, usual_status.as_str()]),
        })
    }

    /// Leads the route's requests to a handler, which is given `part`.
    pub fn handle<T: 'static>(
        self: &Rc<Self>,
        route: &Route,
        part: T,
        handler: impl AsyncFn(&T, Request) -> Result<HttpResponse, Problem> + 'static,
    ) -> actix_web::Route {
        let shared = Rc::new((self.clone(), route.clone(), part, handler));
        web::to(move |http: HttpRequest, body: web::Payload| {
            let shared = shared.clone();
            async move {
                let (endpoint, route, part, handler) = &*shared;
                let arrived = Instant::now();
                let admitted = endpoint.admit(&http);
                let auth = &endpoint.config.auth;
                let outlasts_check = route.is_stream() && auth.needs_token(Role::Read);
                let guard = outlasts_check.then(|| WhileAllowed::guard(auth, http.headers()));
                let mut outcome = match admitted.and_then(|()| Params::parse(http.query_string(), route, arrived)) {
                    Ok(params) => handler(part, Request { http, params, body }).await,
                    Err(problem) => Err(problem),
                };
                if let Some(guard) = guard {
                    outcome = outcome.map(|response| response.map_body(|_, body| guard(body)).map_into_boxed_body());
                }
                endpoint.finish(outcome, arrived)
            }
        })
    }

    /// Gives this problem to every request that has access.
    pub fn refuse(self: &Rc<Self>, problem: Problem) -> actix_web::Route {
        let endpoint = self.clone();
        web::to(move |http: HttpRequest| {
            let arrived = Instant::now();
            let outcome = endpoint.admit(&http).and(Err(problem.clone()));
            std::future::ready(endpoint.finish(outcome, arrived))
        })
    }

    fn admit(&self, request: &HttpRequest) -> Result<(), Problem> {
        access::check(&self.config.auth, self.role, request.headers())
    }

    fn finish(&self, outcome: Result<HttpResponse, Problem>, arrived: Instant) -> HttpResponse {
        if outcome.as_ref().is_err_and(|problem| problem.is_shedding) {
            self.metrics.shed_requests.inc();
        }
        let mut response = outcome.unwrap_or_else(|problem| problem.error_response());
        // A proxy may keep any answer that does not say otherwise, and a 404 too.
        if !response.headers().contains_key(CACHE_CONTROL) {
            let no_store = HeaderValue::from_static("no-store");
            response.headers_mut().insert(CACHE_CONTROL, no_store);
        }
        // So that the client's next request goes elsewhere, and is not cut off when the pod stops.
        if self.readiness.is_draining() {
            response.head_mut().set_connection_type(ConnectionType::Close);
        }
        let status = response.status();
        let seconds = arrived.elapsed().as_secs_f64();
        if status == self.usual_status {
            self.usual_durations.observe(seconds);
        } else {
            let labels = [self.label.as_str(), status.as_str()];
            self.metrics.http_duration.with_label_values(&labels).observe(seconds);
        }
        response
    }
}
