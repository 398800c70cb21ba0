//! An Avro schema as registries and Kafka Connect write it.

use serde_avro_fast::schema::{RegularType, SchemaKey, SchemaMut};
use serde_json::{Map, Value};

use crate::event::envelope::Types;

const NAMED_TYPES: [&str; 3] = ["record", "enum", "fixed"];
const UNNAMED_TYPES: [&str; 10] = [
    "null", "boolean", "int", "long", "float", "double", "bytes", "string", "array", "map",
];
/// Kafka Connect's JSON converter gives these as numbers.
const CONNECT_TIMES: [&str; 3] = [
    "org.apache.kafka.connect.data.Timestamp",
    "org.apache.kafka.connect.data.Date",
    "org.apache.kafka.connect.data.Time",
];
/// Enough for a change event, a row, an array column and its elements.
const CONNECT_LEVELS: usize = 3;
/// Named types can be shared, so a small schema can stand for a huge tree.
const MAX_CONNECT_TYPES: usize = 100_000;

pub(super) fn parse(schema: &str, references: &[&str]) -> Result<SchemaMut, String> {
    let is_debezium = schema.contains("io.debezium") || schema.contains("\"__deleted\"");
    let tidied = |text: &str| {
        let mut json: Value = serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
        tidy(&mut json, is_debezium);
        Ok::<String, String>(json.to_string())
    };
    let references: Vec<String> = references.iter().copied().map(tidied).collect::<Result<_, _>>()?;
    SchemaMut::from_schemata(&tidied(schema)?, references).map_err(|error| error.to_string())
}

/// Respells what Avro allows and the crate does not take, and makes Connect's names logical types, which it keeps.
fn tidy(schema: &mut Value, is_debezium: bool) {
    let object = match schema {
        Value::Array(branches) => return branches.iter_mut().for_each(|branch| tidy(branch, is_debezium)),
        Value::Object(object) => object,
        _ => return,
    };
    let Some(kind) = object.get_mut("type") else { return };
    if kind == "error" {
        *kind = "record".into();
    }
    let is_named = NAMED_TYPES.iter().any(|named| kind == named);
    if !is_named && !UNNAMED_TYPES.iter().any(|unnamed| kind == unnamed) {
        *schema = kind.take();
        return tidy(schema, is_debezium);
    }
    if !is_named {
        object.remove("name");
    }
    tidy_logical_type(object, is_debezium);
    for (name, value) in object {
        match (name.as_str(), value) {
            ("items" | "values", inner) => tidy(inner, is_debezium),
            ("fields", Value::Array(fields)) => {
                let types = fields.iter_mut().filter_map(|field| field.get_mut("type"));
                types.for_each(|inner| tidy(inner, is_debezium));
            }
            _ => {}
        }
    }
}

fn tidy_logical_type(object: &mut Map<String, Value>, is_debezium: bool) {
    let number = |value: Value| value.as_u64().or_else(|| value.as_str()?.parse().ok());
    let scale = object.remove("scale").and_then(number);
    object.insert("scale".to_owned(), scale.unwrap_or(0).into());
    // The crate asks for one, and it makes no difference.
    object.insert("precision".to_owned(), 1.into());

    let connect_name = object.get("connect.name").and_then(Value::as_str).unwrap_or_default();
    if connect_name.starts_with("io.debezium.") || (is_debezium && CONNECT_TIMES.contains(&connect_name)) {
        object.insert("logicalType".to_owned(), connect_name.into());
    }
}

/// What Connect's JSON converter would send as the schema, without the parts that say nothing.
pub(super) fn connect_types(nodes: &SchemaMut) -> Types {
    types_of(nodes, SchemaKey::root(), CONNECT_LEVELS, &mut { MAX_CONNECT_TYPES }).pruned()
}

fn types_of(nodes: &SchemaMut, key: SchemaKey, levels: usize, types_left: &mut usize) -> Types {
    let node = &nodes[key];
    let logical_name = node.logical_type.as_ref().map(|logical| logical.as_str());
    let own_name = node.type_.name().map(|name| name.fully_qualified_name());
    let mut types = Types {
        name: logical_name.or(own_name).map(str::to_owned),
        ..Types::default()
    };
    *types_left = types_left.saturating_sub(1);
    if *types_left == 0 {
        return types;
    }
    match (&node.type_, levels.checked_sub(1)) {
        (RegularType::Union(union), _) => {
            let is_single =
                |&&branch: &&SchemaKey| !matches!(nodes[branch].type_, RegularType::Null | RegularType::Union(_));
            if let [&only] = Vec::from_iter(union.variants.iter().filter(is_single))[..] {
                return types_of(nodes, only, levels, types_left);
            }
        }
        (RegularType::Array(array), Some(levels)) => {
            types.items = Some(types_of(nodes, array.items, levels, types_left).into());
        }
        (RegularType::Record(record), Some(levels)) => {
            let fields = record.fields.iter().map(|field| Types {
                field: Some(field.name.clone()),
                ..types_of(nodes, field.type_, levels, types_left)
            });
            types.fields = fields.collect();
        }
        _ => {}
    }
    types
}
