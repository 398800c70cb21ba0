//! The HTTP API.

mod access;
mod events;
mod freshness;
mod health;
mod openapi;
mod params;
mod problem;
mod reads;
mod routes;
mod status;
mod watch;

use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::dev::Server;
use actix_web::http::{Method, StatusCode, header};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use params::Params;
use problem::Problem;
use prometheus::Histogram;
pub use routes::{Kind, Route, routes};

use crate::actors::Shared;
use crate::cache::Shape;
use crate::memory;

pub fn serve(shared: Arc<Shared>, listener: TcpListener) -> std::io::Result<Server> {
    let intake = Arc::new(events::Intake::default());
    let app = move || {
        actix::spawn(memory::hand_in());
        let handler = |route: Option<Route>| {
            let endpoint = Rc::new(Endpoint::new(shared.clone(), intake.clone(), route));
            web::to(move |request: HttpRequest, body: web::Payload| endpoint.clone().handle(request, body))
        };
        let known = routes(&shared.config).into_iter();
        known
            .fold(App::new(), |app, route| {
                app.service(web::resource(&route.path).route(handler(Some(route))))
            })
            .default_service(handler(None))
    };
    // Longer than the idle time of common load balancers, so that they close first.
    let server = HttpServer::new(app)
        .keep_alive(Duration::from_secs(75))
        .tcp_nodelay(true);
    Ok(server.disable_signals().shutdown_timeout(3).listen(listener)?.run())
}

/// One route on one thread: checks access and parameters, answers, and times that.
struct Endpoint {
    shared: Arc<Shared>,
    intake: Arc<events::Intake>,
    /// `None` takes every unknown path.
    route: Option<Route>,
    usual: (StatusCode, Histogram),
}

impl Endpoint {
    fn new(shared: Arc<Shared>, intake: Arc<events::Intake>, route: Option<Route>) -> Self {
        let status = route.as_ref().map_or(StatusCode::NOT_FOUND, Route::success);
        Self {
            usual: (status, histogram(&shared, route.as_ref(), status)),
            shared,
            intake,
            route,
        }
    }

    async fn handle(self: Rc<Self>, request: HttpRequest, body: web::Payload) -> HttpResponse {
        let arrived = Instant::now();
        let response = self
            .answer(&request, body, arrived)
            .await
            .unwrap_or_else(Problem::into_response);
        let seconds = arrived.elapsed().as_secs_f64();
        match response.status() {
            status if status == self.usual.0 => self.usual.1.observe(seconds),
            status => histogram(&self.shared, self.route.as_ref(), status).observe(seconds),
        }
        response
    }

    async fn answer(
        &self,
        request: &HttpRequest,
        body: web::Payload,
        arrived: Instant,
    ) -> Result<HttpResponse, Problem> {
        let shared = &self.shared;
        access::check(&shared.config.auth, self.route.as_ref().and_then(Route::role), request)?;
        let route = self.route.as_ref().ok_or_else(|| {
            Problem::new(
                StatusCode::NOT_FOUND,
                "there is no such route; /openapi.json lists them",
            )
        })?;
        let method = route.method();
        if request.method() != method
            && !(request.method() == Method::HEAD && method == Method::GET && !matches!(route.kind, Kind::Watch(_)))
        {
            return Err(
                Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} takes {method}", route.path))
                    .with(header::ALLOW, method.as_str()),
            );
        }
        let params = Params::parse(request.query_string(), route, shared.config.cache.window)?;
        match route.kind {
            Kind::Get(index) => reads::group(shared, request, arrived, params, Shape::List, index).await,
            Kind::Count(index) => reads::group(shared, request, arrived, params, Shape::Count, index).await,
            Kind::GetById => reads::by_id(shared, request, arrived, params).await,
            Kind::Watch(index) => watch::open(shared, arrived, params, index).await,
            // Boxed, or every request would carry the space that its future takes.
            Kind::Events => Box::pin(self.intake.post(shared, request, body)).await,
            Kind::Healthz => health::healthz(shared),
            Kind::Readyz => health::readyz(shared, params.max_staleness),
            Kind::Metrics => health::metrics(shared),
            Kind::OpenApi => Ok(HttpResponse::Ok().json(openapi::document(&shared.config))),
            Kind::Status => Box::pin(status::report(shared)).await,
            Kind::Page => Ok(status::page()),
        }
    }
}

fn histogram(shared: &Shared, route: Option<&Route>, status: StatusCode) -> Histogram {
    shared
        .metrics
        .http_duration
        .with_label_values(&[route.map_or("unknown", |route| &route.path), status.as_str()])
}
