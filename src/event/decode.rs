//! The one decoder behind Kafka, `POST /events` and `check`.

use std::borrow::Cow;

use jiff::tz::TimeZone;

use super::cart::Cart;
use super::debezium::{self, Envelope};
use super::json::{Object, Raw};
use super::keep::Keep;
use super::limits::MAX_EVENT_BYTES;
use super::record::{Place, Record, Source};
use super::refusal::{Refusal, refuse};
use super::rules::{Field, Format, Rules};
use super::state::{Content, Event, Fact, Null, State, Version};
use super::{filter, scalar, times};
use crate::time::Time;

/// The rules, made ready for reading records.
pub struct Decoder {
    pub(super) rules: Rules,
    pub(super) keep: Keep,
    zone: Option<TimeZone>,
}

/// A state as JSON, and what is known of it from outside.
struct Row<'a> {
    object: Object<'a>,
    place: Place,
    arrived: Time,
    /// A number in quotes may be a Debezium decimal whose schema is missing.
    may_hold_base64: bool,
}

impl<'a> Row<'a> {
    fn required(&self, field: &Field) -> Result<Raw<'a>, Refusal> {
        match self.object.find(field)? {
            Some(value) => Ok(value),
            None if debezium::is_envelope(&self.object) => refuse!(
                "`{field}` is missing, and the event looks like a Debezium envelope: set `events.format` to \"debezium\""
            ),
            None => refuse!("`{field}` is missing"),
        }
    }
}

impl Decoder {
    /// Fails if the rules name a time zone that does not exist.
    pub fn new(rules: Rules) -> Result<Self, jiff::Error> {
        let zone = rules.timezone.as_deref().map(TimeZone::get).transpose()?;
        let keep = Keep::of(rules.kept());
        Ok(Self { rules, keep, zone })
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Reads a record that first arrived at the given time. `None` is a record that is about no cart.
    pub fn decode(&self, source: Source, record: &Record, arrived: Time) -> Result<Option<Event>, Refusal> {
        let place = Place {
            source,
            offset: record.offset,
        };
        let null = |id: String| {
            let time = record.time.unwrap_or(arrived);
            let fact = Fact::Null(Null { place, time });
            Ok(Some(Event {
                id,
                fact,
                keys: None,
                absent_keys: Vec::new(),
            }))
        };
        let state = |object: Object, may_hold_base64: bool| {
            let row = Row {
                object,
                place,
                arrived,
                may_hold_base64,
            };
            self.state(&row).map(Some)
        };

        let value = match &record.value {
            None => "null",
            Some(value) if value.len() > MAX_EVENT_BYTES => {
                refuse!("the event is larger than the limit of {} MiB", MAX_EVENT_BYTES >> 20)
            }
            Some(value) => text("event", value, source)?,
        };
        let object = match value.trim_ascii() {
            "" => refuse!("the event is empty; only a null value removes a cart"),
            "null" => return null(self.id_in_key(record, source)?),
            _ => Object::parse(value)?,
        };
        if self.rules.format == Format::Json {
            return state(object, false);
        }
        match debezium::open(object, &self.rules, &self.keep)? {
            Envelope::Row { row, typed } => state(Object::parse(&row)?, !typed),
            Envelope::Delete { before } => match self.id_in_row(before.as_deref())? {
                Some(id) => null(id),
                None => null(self.id_in_key(record, source)?),
            },
            Envelope::Message => Ok(None),
        }
    }

    /// A removal needs only its id and its version, so the other fields are read last.
    fn state(&self, row: &Row) -> Result<Event, Refusal> {
        let id = scalar::key(&self.rules.id, row.required(&self.rules.id)?)?;
        let version = self.version(row)?;
        let (content, keys) = if self.is_deleted(row)? {
            (Content::Deleted, None)
        } else if !self.passes_filter(row)? {
            (Content::Filtered, self.keys(row).ok())
        } else {
            let updated_at = self.updated_at(row)?;
            let keys = self.keys(row)?;
            self.check_sums(row)?;
            (self.kept(row, &id, updated_at)?, Some(keys))
        };
        let state = State {
            version,
            place: row.place,
            content,
        };
        Ok(Event {
            id: id.into_owned(),
            fact: Fact::State(state),
            absent_keys: self.absent_keys(row, keys.as_deref().unwrap_or_default()),
            keys,
        })
    }

    fn updated_at(&self, row: &Row) -> Result<Time, Refusal> {
        let field = &self.rules.updated_at;
        times::time(field, row.required(field)?, self.zone.as_ref(), row.arrived)
    }

    fn version(&self, row: &Row) -> Result<Version, Refusal> {
        let field = &self.rules.version;
        if *field == self.rules.updated_at {
            return Ok(Version(self.updated_at(row)?.0));
        }
        scalar::version(field, row.required(field)?)
    }

    fn is_deleted(&self, row: &Row) -> Result<bool, Refusal> {
        let field = &self.rules.deleted;
        match row.object.find_present(field)? {
            Some(value) => scalar::is_deleted(field, value, row.arrived),
            None => Ok(false),
        }
    }

    /// Every filter field must be there, even once one has failed.
    fn passes_filter(&self, row: &Row) -> Result<bool, Refusal> {
        let mut passes = true;
        for (field, allowed) in &self.rules.filter {
            passes &= filter::passes(field, row.object.find(field)?, allowed)?;
        }
        Ok(passes)
    }

    fn keys(&self, row: &Row) -> Result<Vec<Option<String>>, Refusal> {
        let key = |field| match row.object.find_present(field)? {
            Some(value) => Ok(scalar::group_key(field, value)?.map(Cow::into_owned)),
            None => Ok(None),
        };
        self.rules.indexes.values().map(key).collect()
    }

    fn absent_keys(&self, row: &Row, keys: &[Option<String>]) -> Vec<usize> {
        let indexes = self.rules.indexes.values().zip(keys).enumerate();
        let absent = indexes.filter(|(_, (field, key))| key.is_none() && row.object.lacks(field.path()));
        absent.map(|(index, _)| index).collect()
    }

    fn check_sums(&self, row: &Row) -> Result<(), Refusal> {
        for field in &self.rules.sum {
            let Some(value) = row.object.find_present(field)? else {
                continue;
            };
            if row.may_hold_base64 {
                debezium::refuse_base64(field, value)?;
            }
            scalar::addend(field, value)?;
        }
        Ok(())
    }

    fn kept(&self, row: &Row, id: &str, updated_at: Time) -> Result<Content, Refusal> {
        const USUAL_BYTES: usize = 512;
        let mut json = String::with_capacity(USUAL_BYTES);
        self.keep.write(&row.object, &mut json)?;
        let cart = Cart {
            updated_at,
            json: json.into(),
            id: id.into(),
        };
        let mut unkept = Vec::new();
        for field in self.unkept_filter_fields() {
            unkept.push(row.object.find(field)?.map_or("null", |value| value.0).to_owned());
        }
        Ok(Content::Cart { cart, unkept })
    }

    pub(super) fn unkept_filter_fields(&self) -> impl Iterator<Item = &Field> {
        self.rules.filter.keys().filter(|field| !self.keep.covers(field))
    }

    /// The id in the `before` of a Debezium delete, if it has one.
    fn id_in_row(&self, row: Option<&str>) -> Result<Option<String>, Refusal> {
        let Some(row) = row else { return Ok(None) };
        let value = Object::parse(row)?.find(&self.rules.id)?;
        value.map(|value| self.id(value)).transpose()
    }

    /// The cart that a null value removes: its key is the id as plain text, as a JSON string, or in an object.
    fn id_in_key(&self, record: &Record, source: Source) -> Result<String, Refusal> {
        let field = &self.rules.id;
        let Some(key) = &record.key else {
            refuse!("the event is null, and has no key to give the `{field}` of the cart to remove");
        };
        let key = text("key", key, source)?;
        match serde_json::from_str::<Raw>(key) {
            Ok(value) if value.is_string() => self.id(value),
            Ok(value) if value.0.starts_with('{') => self.id_in_object(&Object::parse(key)?),
            _ => scalar::check_key(field, key).map(|()| key.to_owned()),
        }
    }

    fn id_in_object(&self, key: &Object) -> Result<String, Refusal> {
        let field = &self.rules.id;
        match debezium::payload(key) {
            Some(payload) if !payload.is_nested() => self.id(payload),
            Some(_) => self.id_in_object(&Object::parse(&debezium::typed_payload(key)?)?),
            None => match key.find(field)? {
                Some(value) => self.id(value),
                None => refuse!("the event is null, and its key has no `{field}`"),
            },
        }
    }

    fn id(&self, value: Raw) -> Result<String, Refusal> {
        scalar::key(&self.rules.id, value).map(Cow::into_owned)
    }
}

/// The text of a key or a value, without a byte-order mark or the prefix of Confluent's serializers.
fn text<'a>(what: &str, bytes: &'a [u8], source: Source) -> Result<&'a str, Refusal> {
    let body = match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', 0, ..] => {
            refuse!("the {what} is not UTF-8: it looks like UTF-16")
        }
        [0, _, _, _, _, body @ ..] if !looks_like_json(body) => {
            refuse!(
                "the {what} is a schema id followed by binary: it looks like Avro or Protobuf, and only JSON is read"
            )
        }
        [0, _, _, _, _, ..] if source == Source::Post => {
            refuse!("the {what} starts with a schema id, which is understood only on Kafka")
        }
        [0, _, _, _, _, body @ ..] => body,
        _ => bytes,
    };
    match simdutf8::compat::from_utf8(body) {
        Ok(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
        Err(error) => refuse!("the {what} is not UTF-8 (from byte {})", error.valid_up_to() + 1),
    }
}

/// A bare number does not count: binary data can spell one by chance.
fn looks_like_json(body: &[u8]) -> bool {
    let Ok(body) = simdutf8::basic::from_utf8(body) else {
        return false;
    };
    body.trim_ascii_start().starts_with("{\"")
        || serde_json::from_str::<Raw>(body)
            .is_ok_and(|value| value.is_string() || value.is_nested() || value.is_null())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{cart, decoder, deleted, with};

    const KAFKA: Source = Source::Kafka {
        incarnation: 1,
        partition: 0,
    };

    fn read(settings: &str, json: String) -> Result<Event, Refusal> {
        let event = decoder(settings).decode(KAFKA, &Record::posted(0, json), Time::system())?;
        Ok(event.unwrap())
    }

    #[test]
    fn a_state_keeps_the_fields_that_the_rules_name_and_no_others() {
        let kept = with(cart("c1", 7, "w1"), r#""total":12.50"#);
        let sent = with(kept.clone(), r#""phone":"555""#);
        let event = read("events = { keep = [], sum = ['total'] }", sent).unwrap();
        assert_eq!(event.keys, Some(vec![Some("w1".to_owned())]));
        assert_eq!(event.state().unwrap().version, Version(7));
        assert_eq!(*event.state().unwrap().cart().unwrap().json, kept);
    }

    #[test]
    fn a_removal_needs_only_its_id_its_version_and_the_filter_s_fields() {
        const FILTER: &str = "events = { sum = ['total'], filter.status = ['active'] }";
        let content = |json| read(FILTER, json).map(|event| event.state().unwrap().content.clone());
        let paid = r#"{"cart_id":"c1","version":1,"status":"paid","total":"free","warehouse_id":[]}"#;
        assert_eq!(content(deleted("c1", 1)), Ok(Content::Deleted));
        assert_eq!(content(paid.to_owned()), Ok(Content::Filtered));
        assert_eq!(content(cart("c1", 1, "w1")).unwrap_err().0, "`status` is missing");
    }

    #[test]
    fn a_null_value_takes_its_id_from_the_key_in_any_of_its_forms() {
        let keys = [
            "c1",
            r#""c1""#,
            r#"{"cart_id":"c1"}"#,
            r#"{"schema":{},"payload":"c1"}"#,
            r#"{"schema":{},"payload":{"cart_id":"c1"}}"#,
            "\0\0\0\0\x07\"c1\"",
        ];
        for key in keys {
            let record = Record {
                key: Some(key.into()),
                ..Record::default()
            };
            let event = decoder("").decode(KAFKA, &record, Time(5)).unwrap().unwrap();
            assert_eq!(event.id, "c1", "{key}");
            assert!(matches!(event.fact, Fact::Null(Null { time: Time(5), .. })));
        }
    }
}
