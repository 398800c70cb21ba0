//! Leads each route to its handler.

use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::http::{Method, StatusCode, header};
use actix_web::{App, HttpServer, Resource, guard, web};
use openssl::ssl::{SniError, SslAcceptorBuilder};

use super::endpoint::Endpoint;
use super::events::Intake;
use super::follow::Follows;
use super::openapi;
use super::probes::Probes;
use super::problem::Problem;
use super::reads::Reads;
use super::routes::{Kind, Route, fixed, internal_routes, routes};
use super::status::{self, Reporter};
use super::watch::Watches;
use crate::config::{Certificate, Config, tls_server};
use crate::query::Verb;
use crate::runtime::hand_in_freed_memory;

/// Longer than the idle time of common load balancers (Google's is 600 s), so that they close first.
/// It is also how long a connection may wait for its first request, since they open some ahead of need.
const KEEP_ALIVE: Duration = Duration::from_secs(620);
/// For the whole pod. Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 20_000;
/// No more of a body is copied into a connection's buffer while that has this much.
const WRITE_BUFFER_BYTES: usize = 2 << 10;
/// How long requests may go on once the server is told to stop.
const SHUTDOWN_SECONDS: u64 = 3;

/// Each handler is given its own part of this.
#[derive(Clone)]
pub struct Api {
    pub config: Arc<Config>,
    pub reads: Reads,
    pub watches: Watches,
    pub follows: Follows,
    /// A follower has none.
    pub intake: Option<Intake>,
    /// False in a follower that no upstream has told its routes yet.
    pub knows_routes: bool,
    pub probes: Probes,
    pub reporter: Reporter,
}

impl Api {
    pub fn serve(self, listener: TcpListener, threads: usize) -> std::io::Result<Server> {
        let certificate = self.config.certificate.clone();
        let app = move || {
            actix::spawn(hand_in_freed_memory());
            let mut app = App::new();
            let is_known = |route: &Route| self.knows_routes || route.grammar.is_none();
            let mut routes = routes(&self.config);
            routes.retain(is_known);
            routes.extend(internal_routes());
            routes.extend(self.intake.is_none().then(|| fixed((Kind::Events, "/events"))));
            for route in routes {
                app = app.service(self.resource(&route));
            }
            let unknown = match self.knows_routes {
                true => Problem::new(
                    StatusCode::NOT_FOUND,
                    "there is no such route; /openapi.json lists them",
                ),
                false => Problem::unavailable("the follower has not reached its upstream yet; /readyz says more"),
            };
            app.default_service(self.endpoint(None).refuse(unknown))
        };
        let server = HttpServer::new(app)
            .workers(threads)
            .max_connections(MAX_CONNECTIONS / threads)
            .h1_write_buffer_size(WRITE_BUFFER_BYTES)
            .keep_alive(KEEP_ALIVE)
            .client_request_timeout(KEEP_ALIVE)
            .tcp_nodelay(true)
            .disable_signals()
            .shutdown_timeout(SHUTDOWN_SECONDS);
        let server = match certificate {
            Some(certificate) => server.listen_openssl(listener, acceptor(certificate)?)?,
            None => server.listen(listener)?,
        };
        Ok(server.run())
    }

    fn endpoint(&self, route: Option<&Route>) -> Rc<Endpoint> {
        Endpoint::new(route, &self.config, &self.probes.readiness, &self.probes.metrics)
    }

    fn resource(&self, route: &Route) -> Resource {
        let endpoint = self.endpoint(Some(route));
        let handler = match route.kind {
            Kind::Read(Verb::Get) => endpoint.handle(route, self.reads.clone(), Reads::list),
            Kind::Read(Verb::Count) => endpoint.handle(route, self.reads.clone(), Reads::count),
            Kind::Read(Verb::GetById) => endpoint.handle(route, self.reads.clone(), Reads::by_id),
            Kind::Read(Verb::Watch) => endpoint.handle(route, self.watches.clone(), Watches::open),
            Kind::Events => match self.intake.clone() {
                Some(intake) => endpoint.handle(route, intake, Intake::post),
                None => {
                    let problem = Problem::new(
                        StatusCode::METHOD_NOT_ALLOWED,
                        "this is a follower: post events to a pod",
                    );
                    return web::resource(&route.path)
                        .default_service(self.endpoint(None).refuse(problem.with(header::ALLOW, "")));
                }
            },
            Kind::Follow => endpoint.handle(route, self.follows.clone(), Follows::open),
            Kind::Clock => endpoint.handle(route, self.follows.clone(), Follows::clock),
            Kind::Healthz => endpoint.handle(route, self.probes.clone(), Probes::healthz),
            Kind::Readyz => endpoint.handle(route, self.probes.clone(), Probes::readyz),
            Kind::Metrics => endpoint.handle(route, self.probes.clone(), Probes::metrics),
            Kind::OpenApi => endpoint.handle(route, self.config.clone(), openapi::serve),
            Kind::Status => endpoint.handle(route, self.reporter.clone(), Reporter::report),
            Kind::Page => endpoint.handle(route, (), status::page),
        };
        let method = route.method();
        let mut methods = guard::Any(guard::Method(method.clone()));
        // A stream never ends, so it has no HEAD.
        if method == Method::GET && !route.is_stream() {
            methods = methods.or(guard::Head());
        }
        let wrong_method = Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} takes {method}", route.path));
        web::resource(&route.path)
            .route(handler.guard(methods))
            .default_service(endpoint.refuse(wrong_method.with(header::ALLOW, method.as_str())))
    }
}

/// Gives each new connection the latest certificate. OpenSSL asks even if the client names no server.
fn acceptor(certificate: Certificate) -> std::io::Result<SslAcceptorBuilder> {
    let mut acceptor = tls_server()?;
    acceptor.set_servername_callback(move |connection, _| {
        let outcome = connection.set_ssl_context(&certificate.get());
        outcome.map_err(|_| SniError::ALERT_FATAL)
    });
    Ok(acceptor)
}
