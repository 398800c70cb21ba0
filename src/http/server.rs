//! Leads each route to its handler.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::{HttpServiceFactory, Server};
use actix_web::http::{StatusCode, header};
use actix_web::middleware::from_fn;
use actix_web::web::{self, Data, ThinData};
use actix_web::{App, HttpResponse, HttpServer, guard};
use prometheus::HistogramVec;

use super::endpoint::{Endpoint, admit_and_time};
use super::events::{self, Intake};
use super::openapi;
use super::probes::{self, Probes};
use super::problem::Problem;
use super::reads::{self, Reads};
use super::routes::{Kind, Route, routes};
use super::status::{self, Reporter};
use super::watch::{self, Watches};
use crate::config::Config;
use crate::runtime::hand_in_freed_memory;

/// Longer than the idle time of common load balancers, so that they close first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// How long requests may go on once the server is told to stop.
const SHUTDOWN_SECONDS: u64 = 3;

/// Each HTTP thread gets a clone, and each handler its own part of that.
#[derive(Clone)]
pub struct Api {
    pub config: Arc<Config>,
    pub durations: HistogramVec,
    pub reads: Reads,
    pub watches: Watches,
    pub intake: Intake,
    pub probes: Probes,
    pub reporter: Reporter,
}

impl Api {
    pub fn serve(self, listener: TcpListener) -> std::io::Result<Server> {
        let app = move || {
            actix::spawn(hand_in_freed_memory());
            let api = self.clone();
            let mut app = App::new();
            for route in routes(&api.config) {
                app = app.service(api.resource(route));
            }
            app.app_data(Endpoint::new(None, &api.config, &api.durations))
                .default_service(web::to(no_such_route).wrap(from_fn(admit_and_time)))
                .app_data(ThinData(api.config))
                .app_data(Data::new(api.reads))
                .app_data(Data::new(api.watches))
                .app_data(Data::new(api.intake))
                .app_data(Data::new(api.probes))
                .app_data(Data::new(api.reporter))
        };
        let server = HttpServer::new(app)
            .keep_alive(KEEP_ALIVE)
            .tcp_nodelay(true)
            .disable_signals()
            .shutdown_timeout(SHUTDOWN_SECONDS);
        Ok(server.listen(listener)?.run())
    }

    fn resource(&self, route: Route) -> impl HttpServiceFactory + use<> {
        let get_or_head = || web::route().guard(guard::Any(guard::Get()).or(guard::Head()));
        let handler = match route.kind {
            Kind::Get => get_or_head().to(reads::list),
            Kind::Count => get_or_head().to(reads::count),
            Kind::GetById => get_or_head().to(reads::by_id),
            Kind::Watch => web::get().to(watch::open),
            Kind::Events => web::post().to(events::post),
            Kind::Healthz => get_or_head().to(probes::healthz),
            Kind::Readyz => get_or_head().to(probes::readyz),
            Kind::Metrics => get_or_head().to(probes::metrics),
            Kind::OpenApi => get_or_head().to(openapi::serve),
            Kind::Status => get_or_head().to(status::report),
            Kind::Page => get_or_head().to(status::page),
        };
        web::resource(&route.path)
            .app_data(Endpoint::new(Some(&route), &self.config, &self.durations))
            .app_data(Data::new(route))
            .route(handler)
            .default_service(web::to(wrong_method))
            .wrap(from_fn(admit_and_time))
    }
}

async fn no_such_route() -> Result<HttpResponse, Problem> {
    let detail = "there is no such route; /openapi.json lists them";
    Err(Problem::new(StatusCode::NOT_FOUND, detail))
}

async fn wrong_method(route: Data<Route>) -> Result<HttpResponse, Problem> {
    let method = route.method();
    let problem = Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} takes {method}", route.path));
    Err(problem.with(header::ALLOW, method.as_str()))
}
