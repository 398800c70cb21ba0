//! A stored cart as an event again.

use super::json::{List, Raw};
use super::{Cart, Decoder, Format, quote};

impl Decoder {
    /// An event that these rules read as `cart`. `unkept` are the values of the filter fields
    /// that the cart does not show, without which the event would be refused.
    pub fn export(&self, cart: &Cart, unkept: &[String]) -> String {
        let fields = self.rules.filter.keys().filter(|field| !self.keep.covers(field));
        let mut json = String::from_utf8_lossy(cart.json()).into_owned();
        for (field, value) in fields.zip(unkept) {
            let mut grafted = String::new();
            graft(Raw(&json), field.path(), value, &mut grafted);
            json = grafted;
        }
        match self.rules.format {
            Format::Json => json,
            // The schema is empty because the values need no conversion.
            Format::Debezium => format!(r#"{{"schema":{{}},"payload":{{"op":"r","after":{json}}}}}"#),
        }
    }
}

/// Writes `object` with `value` at `path`, and its members in their order.
fn graft(object: Raw, path: &str, value: &str, out: &mut String) {
    if path.is_empty() {
        return out.push_str(value);
    }
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    let present = object.object().map(|object| object.0).unwrap_or_default();
    let mut members = List::open(out, '{');
    for member in &present {
        if member.name == name {
            graft(member.value, rest, value, members.member(member.label));
        } else {
            member.value.write(members.member(member.label));
        }
    }
    if present.iter().all(|member| member.name != name) {
        graft(Raw("{}"), rest, value, members.member(Raw(&quote(name))));
    }
    members.close('}');
}
