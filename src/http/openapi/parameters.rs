//! The parameters of a route.

use serde_json::{Value, json};

use super::array;
use crate::http::routes::{Kind, Route};
use crate::query::{Grammar, Operator, Verb};

pub(super) fn parameters(route: &Route) -> Vec<Value> {
    let mut parameters = Vec::new();
    if let Some(grammar) = &route.grammar {
        parameters.extend(keys(grammar));
        let is_free = |name: &&&str| grammar.keys.iter().all(|key| key != *name);
        parameters.extend(grammar.verb.options().iter().filter(is_free).map(|name| option(name)));
        parameters.extend(grammar.verb.takes_conditions().then(conditions));
        let description = "Serves the answer even if the replica knows that it lacks something.";
        parameters.push(optional(
            "incomplete",
            description,
            json!({"type": "string", "enum": ["allow"]}),
        ));
    }
    if let Some(name) = route.own_parameter() {
        let description = match route.kind {
            Kind::Status => "Lists only the groups whose key has this text.",
            _ => "The `cursor` of a `progress` event. If it still serves, only what differs is sent.",
        };
        parameters.push(optional(name, description, json!({"type": "string"})));
    }
    if route.takes_max_staleness() {
        let description = "The oldest state that the client accepts, such as 30s.";
        parameters.push(optional("max_staleness", description, span()));
    }
    parameters
}

fn optional(name: &str, description: &str, schema: Value) -> Value {
    json!({"name": name, "in": "query", "description": description, "required": false, "schema": schema})
}

fn text() -> Value {
    json!({"type": "string", "minLength": 1})
}

fn span() -> Value {
    json!({"type": "string", "format": "time-span", "examples": ["30s"]})
}

fn keys(grammar: &Grammar) -> Vec<Value> {
    let mut parameters = Vec::new();
    for key in &grammar.keys {
        let description = match grammar.verb {
            Verb::GetById => "Compared exactly.".to_owned(),
            Verb::Get => format!("Compared exactly. Give either this or `{key}.in`."),
            Verb::Count | Verb::Watch => "Compared exactly. The last keys may be left out.".to_owned(),
        };
        let mut parameter = optional(key, &description, text());
        parameter["required"] = json!(grammar.verb == Verb::GetById);
        parameters.push(parameter);
        if grammar.verb.takes_conditions() {
            let description = format!("In place of `{key}`: several, each in a parameter of its own.");
            parameters.push(optional(&format!("{key}.in"), &description, array(text())));
        }
    }
    parameters
}

fn option(name: &str) -> Value {
    match name {
        "within" => optional(name, "A window no wider than the cache's, such as 15m.", span()),
        "idle" => optional(
            name,
            "Only those last updated at least this long before Replica-As-Of.",
            span(),
        ),
        "after" => optional(
            name,
            "Only those whose ids come after this: the last page's `next`.",
            text(),
        ),
        "limit" => optional(name, "The most in one page.", json!({"type": "integer", "minimum": 1})),
        _ => optional(
            name,
            "Only these fields and the id: dotted paths, with commas between them.",
            text(),
        ),
    }
}

/// An exploded object is how OpenAPI writes parameters whose names are free.
fn conditions() -> Value {
    let operators = Operator::ALL.map(|(_, name)| name).join("|");
    let schema = json!({
        "type": "object",
        "propertyNames": {"pattern": format!(r"^[^.]+(\.[^.]+)*\.({operators})$")},
        "additionalProperties": text(),
    });
    let description = "Each is a parameter such as `total.gt=100`: a kept field's dotted path, and an operator. \
        All must pass. `in` and `ne` may be repeated. Through an array, any element may pass.";
    let mut parameter = optional("conditions", description, schema);
    parameter["style"] = json!("form");
    parameter["explode"] = json!(true);
    parameter
}
