//! `/openapi.json`: the API as the settings shape it.

use serde_json::{Map, Value, json};

use super::{Kind, Route, routes};
use crate::config::Config;
use crate::event::Format;

pub fn document(config: &Config) -> Value {
    let path = |route: Route| {
        (
            route.path.clone(),
            json!({route.method().as_str().to_lowercase(): operation(config, &route)}),
        )
    };
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "cart-replica",
            "version": env!("CARGO_PKG_VERSION"),
            "description": format!("The {} that were active in the last {}.", config.http.list_name, humantime::format_duration(config.cache.window)),
        },
        "paths": routes(config).into_iter().map(path).collect::<Map<_, _>>(),
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": {
                "State": {"type": "object", "description": "The kept fields, exactly as they were sent."},
                "Event": event(config),
                "Problem": object(&["title", "status", "detail"], json!({
                    "title": {"type": "string"},
                    "status": {"type": "integer"},
                    "detail": {"type": "string"},
                    "errors": {"type": "array", "items": object(&["event", "cause"], json!({
                        "event": {"type": "integer", "minimum": 1},
                        "cause": {"type": "string"},
                    }))},
                })),
            },
        },
    })
}

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties})
}

fn schema(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn event(config: &Config) -> Value {
    let rules = config.rules();
    let (id, version) = (rules.id.path(), rules.version.path());
    let mut event =
        json!({"type": "object", "description": "One whole state, or a Debezium envelope if the settings say so."});
    if rules.format == Format::Json && !id.contains('.') && !version.contains('.') && id != version {
        event["required"] = json!([id, version]);
        event["properties"] = json!({id: {"type": ["string", "integer"]}, version: {"type": ["number", "string"]}});
        event["examples"] = json!([{id: "example", version: 1, rules.deleted.path(): true}]);
    }
    event
}

fn operation(config: &Config, route: &Route) -> Value {
    let (key, list) = (route.key.as_deref().unwrap_or(""), config.http.list_name.as_str());
    let (text, count) = (json!({"type": "string"}), json!({"type": "integer", "minimum": 0}));
    let sums: Map<_, _> = config
        .rules()
        .sum
        .iter()
        .map(|field| (field.to_string(), json!({"type": "number"})))
        .collect();
    let totals = object(
        &[key, "count", "sum"],
        json!({key: text, "count": count, "sum": {"type": "object", "properties": sums}}),
    );
    let status = object(&["status"], json!({"status": text}));
    let (summary, media, body) = match route.kind {
        Kind::Get(_) => {
            let states = json!({"type": "array", "items": schema("State")});
            (
                "A group's active states, in the order of their ids",
                "application/json",
                object(&[key, "count", list], json!({key: text, "count": count, list: states})),
            )
        }
        Kind::Count(_) => {
            let all = object(&["groups"], json!({"groups": {"type": "array", "items": totals}}));
            (
                "A group's count and sums, or every group's",
                "application/json",
                json!({"oneOf": [totals, all]}),
            )
        }
        Kind::Watch(_) => (
            "A snapshot, then every change: snapshot, synced, upsert, remove and progress events",
            "text/event-stream",
            json!({}),
        ),
        Kind::GetById => ("One active state", "application/json", schema("State")),
        Kind::Events => (
            "Queues all of the events, or none",
            "application/json",
            object(&["accepted"], json!({"accepted": count})),
        ),
        Kind::Healthz => ("Whether the pod's actors are alive", "application/json", status),
        Kind::Readyz => ("Whether the pod should get traffic", "application/json", status),
        Kind::Metrics => ("Metrics for Prometheus", "text/plain", text),
        Kind::OpenApi => ("This document", "application/json", json!({"type": "object"})),
        Kind::Status => (
            "What the status page shows; its shape may change",
            "application/json",
            json!({"type": "object"}),
        ),
        Kind::Page => ("The status page", "text/html", text),
    };

    let mut responses = failures(config, route);
    let mut success = json!({"description": summary, "content": {media: {"schema": body}}});
    if route.key.is_some() {
        let as_of = "Every event that was acknowledged before this time is reflected.";
        success["headers"] = json!({"Replica-As-Of": {"description": as_of, "required": true, "schema": {"type": "string", "format": "date-time"}}});
    }
    if route.takes_within() {
        success["headers"]["ETag"] =
            json!({"description": "The same on every pod.", "required": true, "schema": {"type": "string"}});
        responses.insert("304".to_owned(), json!({"description": "The answer is still the one that If-None-Match names", "headers": success["headers"]}));
    }
    responses.insert(route.success().as_str().to_owned(), success);
    responses.sort_keys();

    let name = route.path.trim_start_matches('/').replace(['/', '.'], "-");
    let mut operation = json!({"operationId": if name.is_empty() { "page" } else { &name }, "summary": summary, "parameters": parameters(route), "responses": responses});
    if route.kind == Kind::Events {
        let events = json!({"anyOf": [schema("Event"), {"type": "array", "items": schema("Event")}]});
        operation["requestBody"] =
            json!({"required": true, "content": {"application/json": {"schema": events}, "application/x-ndjson": {}}});
    }
    if route.role().is_some_and(|role| config.auth.needs_token(role)) {
        operation["security"] = json!([{"token": []}]);
    }
    operation
}

fn parameters(route: &Route) -> Vec<Value> {
    let query = |name: &str, description: &str, required: bool, schema: Value| json!({"name": name, "in": "query", "description": description, "required": required, "schema": schema});
    let duration = |name, description| {
        query(
            name,
            description,
            false,
            json!({"type": "string", "format": "time-span", "examples": ["30s"]}),
        )
    };
    let key = |name| {
        query(
            name,
            "Compared exactly.",
            route.needs_key(),
            json!({"type": "string", "minLength": 1}),
        )
    };
    let parameters = [
        route.key.as_deref().map(key),
        route
            .takes_within()
            .then(|| duration("within", "A window no wider than the cache's, such as 15m.")),
        route.takes_max_staleness().then(|| {
            duration(
                "max_staleness",
                "The oldest state that the client accepts, such as 30s.",
            )
        }),
    ];
    parameters.into_iter().flatten().collect()
}

fn failures(config: &Config, route: &Route) -> Map<String, Value> {
    let posts = route.kind == Kind::Events;
    let failures = [
        (
            true,
            400,
            "A parameter or the body is missing, empty, unknown or malformed",
        ),
        (
            route.role().is_some_and(|role| config.auth.needs_token(role)),
            401,
            "No known token",
        ),
        (
            true,
            403,
            "The other role's token, or a host that is not loopback on a pod without [auth]",
        ),
        (route.kind == Kind::GetById, 404, "Nothing active has that id"),
        (posts, 408, "The body came too slowly"),
        (posts, 413, "The body is over 32 MiB"),
        (posts, 415, "Another Content-Type or Content-Encoding"),
        (posts, 422, "An event is refused, and none is queued"),
        (posts, 429, "The queue is full"),
        (
            posts || route.takes_max_staleness() || route.kind == Kind::Healthz,
            503,
            "The pod cannot answer truthfully now",
        ),
    ];
    let response = |description| json!({"description": description, "content": {"application/problem+json": {"schema": schema("Problem")}}});
    failures
        .into_iter()
        .filter(|(applies, ..)| *applies)
        .map(|(_, status, description)| (status.to_string(), response(description)))
        .collect()
}
