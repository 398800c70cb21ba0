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

fn graft(object: Raw, path: &str, value: &str, out: &mut String) {
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    let mut members = List::open(out, '{');
    let mut inner = Raw("{}");
    for member in object.object().into_iter().flat_map(|object| object.0) {
        if member.name == name {
            inner = member.value;
        } else {
            member.value.write(members.member(member.label));
        }
    }
    let slot = members.member(Raw(&quote(name)));
    if rest.is_empty() {
        slot.push_str(value);
    } else {
        graft(inner, rest, value, slot);
    }
    members.close('}');
}
