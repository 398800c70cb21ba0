//! What was posted, as events again.

use super::cart::Cart;
use super::decode::Decoder;
use super::field::{Field, first_name};
use super::json::{List, Raw, quote};
use super::merge::Entry;
use super::rules::Format;
use super::state::{Content, State};
use crate::time::Time;

/// Marks an exported Debezium envelope, with the time of what it stands for in nanoseconds.
const EXPORTED: &str = "exported";
/// Debezium's deletes go by their order, so what is exported comes before all that is posted anew.
pub(super) const OFFSET_OF_DELETE: i64 = -2;
pub(super) const OFFSET_OF_STATE: i64 = -1;

/// That time, if the posted text has the mark.
pub(super) fn mark(value: &[u8]) -> Option<Time> {
    let change = Raw(str::from_utf8(value).ok()?.trim_ascii());
    change.member(EXPORTED)?.0.parse().ok().map(Time)
}

impl Decoder {
    /// The events that give another schema all that this entry has and the topic does not.
    pub fn export<'a>(&'a self, id: &'a str, entry: &'a Entry) -> impl Iterator<Item = String> {
        let null = entry.posted_null_time().map(|Time(nanos)| {
            let row = with("{}", &self.rules.id, &quote(id));
            format!(r#"{{"op":"d","before":{row},"{EXPORTED}":{nanos}}}"#)
        });
        null.into_iter()
            .chain(entry.only_posted().map(move |state| self.event(id, state)))
    }

    /// An event that these rules read as the state. One that was filtered has nothing left but to be a delete.
    fn event(&self, id: &str, state: &State) -> String {
        let json = match &state.content {
            Content::Cart { cart, unkept } => self.cart_with(cart, unkept),
            Content::Deleted | Content::Filtered => self.delete(id, state),
        };
        match self.rules.format {
            Format::Json => json,
            // The schema is empty because the values need no conversion.
            Format::Debezium => {
                let Time(nanos) = state.time;
                format!(r#"{{"schema":{{}},"payload":{{"op":"r","after":{json}}},"{EXPORTED}":{nanos}}}"#)
            }
        }
    }

    /// `unkept` are the values of the filter fields that the cart does not show. Without them it would be refused.
    fn cart_with(&self, cart: &Cart, unkept: &[String]) -> String {
        let values = self.unkept_filter_fields().zip(unkept);
        // A filter that passes null passes an absent field too.
        let needed = values.filter(|(_, value)| *value != "null");
        needed.fold(cart.json.to_string(), |json, (field, value)| with(&json, field, value))
    }

    fn delete(&self, id: &str, state: &State) -> String {
        let rules = &self.rules;
        let mut json = with("{}", &rules.id, &quote(id));
        json = with(&json, &rules.version, &state.version.0.to_string());
        // Where the time is the version, that has given it in nanoseconds.
        if rules.version != rules.updated_at && state.time != State::UNKNOWN_TIME {
            json = with(&json, &rules.updated_at, &format!(r#""{:.9}""#, state.time));
        }
        with(&json, &rules.deleted, "true")
    }
}

fn with(object: &str, field: &Field, value: &str) -> String {
    let mut json = String::new();
    graft(Raw(object), field.path(), value, &mut json);
    json
}

/// Writes `object` with `value` at `path`, and its members in their order.
fn graft(object: Raw, path: &str, value: &str, out: &mut String) {
    if path.is_empty() {
        return out.push_str(value);
    }
    let (name, rest) = first_name(path);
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
    use crate::event::{Content, Entry, Record, Source};
    use crate::model::{cart, cart_at, decoder, seconds};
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
        assert_eq!(decoder.event("c1", event.state().unwrap()), sent);
    }

    #[test]
    fn an_exported_debezium_delete_removes_only_what_it_did_when_it_was_first_posted() {
        let decoder = decoder("events.format = 'debezium'");
        let then = Time::system() - seconds(100);
        let read =
            |source, offset, json, arrived| decoder.decode(source, &Record::posted(offset, json), arrived).unwrap();
        let delete = read(
            Source::Post,
            5,
            r#"{"op":"d","before":{"cart_id":"c1"}}"#.to_owned(),
            then,
        );
        let exported = Vec::from_iter(decoder.export("c1", &Entry::of_all(&[delete])["c1"])).concat();
        let kafka = Source::Kafka {
            incarnation: 1,
            partition: 0,
        };
        for (source, time, is_served) in [
            (kafka, then, false),
            (kafka, then + seconds(1), true),
            (Source::Post, then + seconds(1), true),
        ] {
            let state = format!(r#"{{"op":"c","after":{}}}"#, cart_at("c1", 1, "w1", time));
            let readings = [
                read(source, 1, state, time),
                read(Source::Post, 9, exported.clone(), Time::system()),
            ];
            assert_eq!(Entry::of_all(&readings)["c1"].served().is_ok(), is_served);
        }
    }

    #[test]
    fn an_exported_debezium_state_does_not_undo_a_delete_that_was_posted_meanwhile() {
        let decoder = decoder("events.format = 'debezium'");
        let read = |offset, json| {
            decoder
                .decode(Source::Post, &Record::posted(offset, json), Time::system())
                .unwrap()
        };
        let state = read(1, format!(r#"{{"op":"c","after":{}}}"#, cart("c1", 1, "w1")));
        let exported = Vec::from_iter(decoder.export("c1", &Entry::of_all(&[state])["c1"])).concat();
        let readings = [
            read(9, exported),
            read(2, r#"{"op":"d","before":{"cart_id":"c1"}}"#.to_owned()),
        ];
        assert!(Entry::of_all(&readings[..1])["c1"].served().is_ok());
        assert!(Entry::of_all(&readings)["c1"].served().is_err());
    }

    #[test]
    fn an_exported_removal_has_its_version_and_its_time_under_any_rules() {
        for settings in [
            "",
            "version = 'updated_at'",
            "format = 'debezium'\ndeleted = 'flags.gone'",
        ] {
            let decoder = decoder(&format!("[events]\nfilter.warehouse_id = ['w2']\n{settings}"));
            let read = |json| {
                let reading = decoder.decode(Source::Post, &Record::posted(0, json), Time::system());
                reading.unwrap().events[0].state().unwrap().clone()
            };
            let mut sent = cart("c1", 7, "w1");
            if settings.contains("debezium") {
                sent = format!(r#"{{"op":"u","after":{sent}}}"#);
            }
            let filtered = read(sent);
            let again = read(decoder.event("c1", &filtered));
            assert_eq!(
                (again.version, again.time, again.content),
                (filtered.version, filtered.time, Content::Deleted)
            );
        }
    }
}
