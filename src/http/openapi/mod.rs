//! `/openapi.json`: the API as the settings shape it.

mod parameters;

use std::sync::Arc;

use actix_web::HttpResponse;
use serde_json::{Map, Value, json};

use self::parameters::parameters;
use super::endpoint::Request;
use super::problem::Problem;
use super::routes::{Kind, Route, routes};
use crate::config::Config;
use crate::event::Format;
use crate::query::Verb;

const JSON: &str = "application/json";

pub(super) async fn serve(config: &Arc<Config>, _: Request) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok().json(document(config)))
}

fn document(config: &Config) -> Value {
    let mut paths = Map::new();
    for route in routes(config) {
        let method = route.method().as_str().to_lowercase();
        paths.insert(route.path.clone(), json!({method: operation(config, &route)}));
    }
    let window = humantime::format_duration(config.cache.window);
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "cart-replica",
            "version": env!("CARGO_PKG_VERSION"),
            "description": format!("The {} that were active in the last {window}.", config.http.list_name),
        },
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {
                "State": {"type": "object", "description": "The kept fields, or those in `fields`, exactly as they were sent."},
                "Event": event_schema(config),
                "Problem": problem_schema(),
            },
        },
    })
}

fn typed(name: &str) -> Value {
    json!({"type": name})
}

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties})
}

fn array(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn problem_schema() -> Value {
    let refused_event = json!({"event": {"type": "integer", "minimum": 1}, "cause": typed("string")});
    let properties = json!({
        "type": {"type": "string", "enum": ["incomplete"]},
        "title": typed("string"),
        "status": typed("integer"),
        "detail": typed("string"),
        "errors": array(object(&["event", "cause"], refused_event)),
    });
    object(&["title", "status", "detail"], properties)
}

fn event_schema(config: &Config) -> Value {
    let rules = config.rules();
    let id = rules.id.path();
    let version = rules.version.path();
    let description = "One whole state, or a Debezium envelope if the settings say so.";
    let mut event = json!({"type": "object", "description": description});
    let has_plain_fields = !id.contains('.') && !version.contains('.') && id != version;
    if rules.format == Format::Json && has_plain_fields {
        event["required"] = json!([id, version]);
        event["properties"] = json!({id: {"type": ["string", "integer"]}, version: {"type": ["number", "string"]}});
        event["examples"] = json!([{id: "example", version: 1, rules.deleted.path(): true}]);
    }
    event
}

fn summary(kind: Kind) -> &'static str {
    match kind {
        Kind::Read(Verb::Get) => "The active states of one group or several, in the order of their ids",
        Kind::Read(Verb::Count) => "The count and sums of one group, several or all",
        Kind::Read(Verb::Watch) => {
            "A snapshot, then every change: snapshot or resumed, synced, upsert, remove, progress and end events"
        }
        Kind::Read(Verb::GetById) => "One active state",
        Kind::Events => "Queues all of the events, or none",
        Kind::Healthz => "Whether the pod's actors are alive",
        Kind::Readyz => "Whether the pod should get traffic",
        Kind::Metrics => "Metrics for Prometheus",
        Kind::OpenApi => "This document",
        Kind::Status => "What the status page shows; its shape may change",
        Kind::Page => "The status page",
        Kind::Follow | Kind::Clock => "For followers and mirrors",
    }
}

/// The media type and the schema of a route's answer.
fn answer(config: &Config, route: &Route) -> (&'static str, Value) {
    let count = json!({"type": "integer", "minimum": 0});
    match route.kind {
        Kind::Read(Verb::Get) => {
            let mut schema = groups(route, &config.http.list_name, array(reference("State")));
            let description = "The `after` of the following page. The last has none.";
            schema["properties"] = json!({"next": {"type": "string", "description": description}});
            (JSON, schema)
        }
        Kind::Read(Verb::Count) => {
            let fields = config.rules().sum.iter();
            let sums: Map<_, _> = fields.map(|field| (field.to_string(), typed("number"))).collect();
            (
                JSON,
                groups(route, "sum", json!({"type": "object", "properties": sums})),
            )
        }
        Kind::Read(Verb::Watch) => ("text/event-stream", json!({})),
        Kind::Read(Verb::GetById) => (JSON, reference("State")),
        Kind::Events => (JSON, object(&["accepted"], json!({"accepted": count}))),
        Kind::Healthz | Kind::Readyz => (JSON, object(&["status"], json!({"status": typed("string")}))),
        Kind::OpenApi | Kind::Status | Kind::Follow | Kind::Clock => (JSON, typed("object")),
        Kind::Metrics => ("text/plain", typed("string")),
        Kind::Page => ("text/html", typed("string")),
    }
}

/// One group, or several. Each has its keys, its count, and a member with this name and schema.
fn groups(route: &Route, name: &str, schema: Value) -> Value {
    let keys = route.grammar.iter().flat_map(|grammar| &grammar.keys);
    let mut properties: Map<_, _> = keys.map(|key| (key.clone(), typed("string"))).collect();
    properties.insert("count".to_owned(), json!({"type": "integer", "minimum": 0}));
    properties.insert(name.to_owned(), schema);
    let required: Vec<&str> = properties.keys().map(String::as_str).collect();
    let one = object(&required, json!(properties));
    let several = object(&["groups"], json!({"groups": array(one.clone())}));
    json!({"type": "object", "oneOf": [one, several]})
}

fn needs_token(config: &Config, route: &Route) -> bool {
    route.role().is_some_and(|role| config.auth.needs_token(role))
}

fn operation(config: &Config, route: &Route) -> Value {
    let mut responses = failures(config, route);
    responses.extend(successes(config, route));
    responses.sort_keys();
    let name = route.path.trim_start_matches('/').replace(['/', '.'], "-");
    let mut operation = json!({
        "operationId": if name.is_empty() { "page" } else { &name },
        "summary": summary(route.kind),
        "parameters": parameters(route),
        "responses": responses,
    });
    if route.kind == Kind::Events {
        let events = json!({"anyOf": [reference("Event"), array(reference("Event"))]});
        let content = json!({JSON: {"schema": events}, "application/x-ndjson": {}});
        operation["requestBody"] = json!({"required": true, "content": content});
    }
    if needs_token(config, route) {
        operation["security"] = json!([{"token": []}]);
    }
    operation
}

fn successes(config: &Config, route: &Route) -> Map<String, Value> {
    let header = |description, schema| json!({"description": description, "required": true, "schema": schema});
    let (media, schema) = answer(config, route);
    let mut success = json!({"description": summary(route.kind), "content": {media: {"schema": schema}}});
    let mut responses = Map::new();
    if route.grammar.is_some() {
        let description = "Every event that was acknowledged before this time is reflected.";
        success["headers"]["Replica-As-Of"] = header(description, json!({"type": "string", "format": "date-time"}));
        let description = "The causes of the holes that the answer meets, if it meets any.";
        success["headers"]["Replica-Incomplete"] = json!({"description": description, "schema": typed("string")});
    }
    if matches!(route.kind, Kind::Read(verb) if verb != Verb::Watch) {
        success["headers"]["ETag"] = header("The same on every pod.", typed("string"));
        let description = "The answer is still the one that If-None-Match names";
        let unchanged = json!({"description": description, "headers": success["headers"]});
        responses.insert("304".to_owned(), unchanged);
    }
    responses.insert(route.success().as_str().to_owned(), success);
    responses
}

fn failures(config: &Config, route: &Route) -> Map<String, Value> {
    let mut failures = vec![
        (400, "A parameter or the body is missing, empty, unknown or malformed"),
        (
            403,
            "The other role's token, or a host that is not loopback on a pod without [auth]",
        ),
    ];
    if needs_token(config, route) {
        failures.push((401, "No known token"));
    }
    if route.kind == Kind::Read(Verb::GetById) {
        failures.push((404, "Nothing active has that id"));
    }
    if route.kind == Kind::Events {
        failures.extend([
            (408, "The body came too slowly"),
            (413, "The body is over 32 MiB"),
            (415, "Another Content-Type or Content-Encoding"),
            (422, "An event is refused, and none is queued"),
            (429, "The queue is full"),
        ]);
    }
    if route.takes_max_staleness() || matches!(route.kind, Kind::Events | Kind::Healthz) {
        failures.push((503, "The pod cannot answer truthfully now"));
    }
    let content = json!({"application/problem+json": {"schema": reference("Problem")}});
    let response = |(status, description): (u16, &str)| {
        (
            status.to_string(),
            json!({"description": description, "content": content}),
        )
    };
    failures.into_iter().map(response).collect()
}
