//! A record's key: its bytes, and the cart that it may name.

use std::borrow::Cow;

use super::envelope::key_in_wrapper;
use super::field::Field;
use super::json::Raw;
use super::scalar;

/// The id in a key that is plain text, a JSON string or an object, or one of those wrapped by Kafka Connect.
pub fn id_in(key: &str, field: &Field) -> Option<String> {
    let json = Raw::parse(key)
        .ok()
        .filter(|json| json.is_string() || json.0.starts_with('{'));
    let Some(json) = json else {
        return scalar::check_key(field, key).ok().map(|()| key.to_owned());
    };
    match json.object().as_ref().and_then(key_in_wrapper) {
        Some(inner) => id_in_json(Raw(&inner), field).or_else(|| id_in_json(json, field)),
        None => id_in_json(json, field),
    }
}

pub fn id_in_json(json: Raw, field: &Field) -> Option<String> {
    let id = match json.object() {
        Some(object) => object.find(field).ok()??,
        None => json,
    };
    scalar::key(field, id).ok().map(Cow::into_owned)
}
