//! A stored cart as an event again.

use super::cart::Cart;
use super::decode::Decoder;
use super::json::{List, Raw, quote};
use super::rules::Format;

impl Decoder {
    /// An event that these rules read as `cart`. `unkept` are the values of the filter fields
    /// that the cart does not show, without which the event would be refused.
    pub fn export(&self, cart: &Cart, unkept: &[String]) -> String {
        let mut json = cart.json.to_string();
        // A filter that passes null passes an absent field too.
        for (field, value) in self
            .unkept_filter_fields()
            .zip(unkept)
            .filter(|(_, value)| *value != "null")
        {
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

#[cfg(test)]
mod tests {
    use crate::event::{Content, Record, Source};
    use crate::model::{cart, decoder};
    use crate::time::Time;

    #[test]
    fn an_export_keeps_the_order_of_members_around_a_filter_field_that_is_not_kept() {
        let decoder = decoder("events = { keep = ['zone.id'], filter.'zone.state' = ['open'] }");
        let sent = cart("c1", 1, "w1").replacen('{', r#"{"zone":{"id":"z","state":"open"},"#, 1);
        let record = Record::posted(0, sent.clone());
        let event = decoder
            .decode(Source::Post, &record, Time::system())
            .unwrap()
            .events
            .remove(0);
        let Content::Cart { cart, unkept } = &event.state().unwrap().content else {
            panic!("it was removed")
        };
        assert_eq!(decoder.export(cart, unkept), sent);
    }
}
