//! What surrounds every handler: the check of access, and the timing.

use std::sync::Arc;
use std::time::Instant;

use actix_web::body::BoxBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::middleware::Next;
use prometheus::{Histogram, HistogramVec};

use super::access;
use super::routes::Route;
use crate::config::{Config, Role};

/// One route on one thread.
pub(super) struct Endpoint {
    config: Arc<Config>,
    role: Option<Role>,
    /// Never the requested path, which could hold anything.
    label: String,
    durations: HistogramVec,
    /// The series of the status that it nearly always gives, to save looking it up.
    usual_status: StatusCode,
    usual_durations: Histogram,
}

impl Endpoint {
    /// `None` is every unknown path.
    pub fn new(route: Option<&Route>, config: &Arc<Config>, durations: &HistogramVec) -> Self {
        let label = route.map_or("unknown", |route| &route.path);
        let usual_status = route.map_or(StatusCode::NOT_FOUND, Route::success);
        Self {
            config: config.clone(),
            role: route.and_then(Route::role),
            label: label.to_owned(),
            durations: durations.clone(),
            usual_status,
            usual_durations: durations.with_label_values(&[label, usual_status.as_str()]),
        }
    }

    fn observe(&self, status: StatusCode, arrived: Instant) {
        let seconds = arrived.elapsed().as_secs_f64();
        if status == self.usual_status {
            self.usual_durations.observe(seconds);
        } else {
            let labels = [self.label.as_str(), status.as_str()];
            self.durations.with_label_values(&labels).observe(seconds);
        }
    }
}

pub(super) async fn admit_and_time(request: ServiceRequest, next: Next<BoxBody>) -> actix_web::Result<ServiceResponse> {
    const PRESENT: &str = "the app and each resource have an endpoint";
    let arrived = Instant::now();
    let endpoint = request.app_data::<Endpoint>().expect(PRESENT);
    let response = match access::check(&endpoint.config.auth, endpoint.role, request.headers()) {
        Ok(()) => next.call(request).await?,
        Err(problem) => request.error_response(problem),
    };
    let endpoint = response.request().app_data::<Endpoint>().expect(PRESENT);
    endpoint.observe(response.status(), arrived);
    Ok(response)
}
