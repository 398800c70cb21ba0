//! The one decoder behind Kafka, `POST /events` and `check`.

use std::borrow::Cow;

use jiff::tz::TimeZone;

use super::debezium::{self, Envelope};
use super::json::{Object, Raw};
use super::keep::Keep;
use super::{
    Cart, Content, Event, Field, Format, MAX_EVENT_BYTES, Null, Place, Record, Refusal, Rules, Source, State,
    Statement, Version, refuse, scalar,
};
use crate::time::Time;

pub struct Decoder {
    pub(super) rules: Rules,
    pub(super) keep: Keep,
    zone: Option<TimeZone>,
}

impl Decoder {
    /// Fails if the rules name a time zone that does not exist.
    pub fn new(rules: Rules) -> Result<Self, jiff::Error> {
        let zone = rules.timezone.as_deref().map(TimeZone::get).transpose()?;
        Ok(Self {
            keep: Keep::of(rules.kept()),
            zone,
            rules,
        })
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
            let null = Null {
                place,
                time: record.time.unwrap_or(arrived),
            };
            Some(Event {
                id,
                statement: Statement::Null(null),
            })
        };
        if record.value.as_ref().is_some_and(|value| value.len() > MAX_EVENT_BYTES) {
            refuse!("the event is larger than the limit of {} MiB", MAX_EVENT_BYTES >> 20);
        }
        let value = record
            .value
            .as_deref()
            .map_or(Ok("null"), |value| text("event", value, source))?;
        match value.trim_ascii() {
            "" => refuse!("the event is empty; only a null value removes a cart"),
            "null" => return self.id_in_key(record, source).map(null),
            _ => {}
        }

        let object = Object::parse(value)?;
        if self.rules.format == Format::Json {
            return self.state(&object, place, arrived, false).map(Some);
        }
        match debezium::open(object, self)? {
            Envelope::Row { row, typed } => self.state(&Object::parse(&row)?, place, arrived, !typed).map(Some),
            Envelope::Delete { before } => {
                let before = before.as_deref().map(Object::parse).transpose()?;
                match before.map(|before| before.find(&self.rules.id)).transpose()?.flatten() {
                    Some(id) => scalar::key(&self.rules.id, id).map(|id| null(id.into_owned())),
                    None => self.id_in_key(record, source).map(null),
                }
            }
            Envelope::Message => Ok(None),
        }
    }

    /// `maybe_base64`: a number in quotes may be a Debezium decimal whose schema is missing.
    fn state(&self, object: &Object, place: Place, arrived: Time, maybe_base64: bool) -> Result<Event, Refusal> {
        let rules = &self.rules;
        let required = |field: &Field| match object.find(field)? {
            Some(value) => Ok(value),
            None if debezium::is_envelope(object) => refuse!(
                "`{field}` is missing, and the event looks like a Debezium envelope: set `events.format` to \"debezium\""
            ),
            None => refuse!("`{field}` is missing"),
        };
        let optional = |field: &Field| Ok(object.find(field)?.filter(|value: &Raw| !value.is_null()));
        let time = || {
            scalar::time(
                &rules.updated_at,
                required(&rules.updated_at)?,
                self.zone.as_ref(),
                arrived,
            )
        };
        let keys = || -> Result<Vec<Option<Cow<str>>>, Refusal> {
            let key = |field| optional(field)?.map(|value| scalar::key(field, value)).transpose();
            rules.indexes.values().map(key).collect()
        };

        let id = scalar::key(&rules.id, required(&rules.id)?)?;
        let version = if rules.version == rules.updated_at {
            Version(time()?.0)
        } else {
            scalar::version(&rules.version, required(&rules.version)?)?
        };
        let event = |content| {
            Ok(Event {
                id: id.to_string(),
                statement: Statement::State(State {
                    version,
                    place,
                    content,
                }),
            })
        };

        if optional(&rules.deleted)?.map_or(Ok(false), |value| scalar::flag(&rules.deleted, value))? {
            return event(Content::Deleted);
        }
        let (mut passes, mut unkept) = (true, Vec::new());
        for (field, allowed) in &rules.filter {
            let value = required(field)?;
            passes &= scalar::is_listed(value, allowed);
            if !self.keep.covers(field) {
                unkept.push(value.0.to_owned());
            }
        }
        if !passes {
            return event(Content::Filtered {
                keys: keys()
                    .unwrap_or_default()
                    .into_iter()
                    .map(|key| key.map(Cow::into_owned))
                    .collect(),
            });
        }

        let (updated_at, keys) = (time()?, keys()?);
        let addend = |field, value| {
            if maybe_base64 {
                debezium::refuse_base64(field, value)?;
            }
            scalar::addend(field, value)
        };
        let sums = rules
            .sum
            .iter()
            .map(|field| optional(field)?.map(|value| addend(field, value)).transpose());
        let sums = sums.collect::<Result<Vec<_>, Refusal>>()?;
        let mut json = String::with_capacity(512);
        self.keep.write(object, &mut json)?;
        event(Content::Cart {
            cart: Cart::new(&id, updated_at, &borrowed(&keys), &borrowed(&sums), &json),
            unkept,
        })
    }

    /// The cart that a null value removes: its key is the id as plain text, as a JSON string, or in an object.
    fn id_in_key(&self, record: &Record, source: Source) -> Result<String, Refusal> {
        let field = &self.rules.id;
        let Some(key) = &record.key else {
            refuse!("the event is null, and has no key to give the `{field}` of the cart to remove");
        };
        let key = text("key", key, source)?;
        let value = match serde_json::from_str::<Raw>(key) {
            Ok(value) if value.is_string() => value,
            Ok(value) if value.0.starts_with('{') => return self.id_in_object(Object::parse(key)?),
            _ => return scalar::check_key(field, key).map(|()| key.to_owned()),
        };
        scalar::key(field, value).map(Cow::into_owned)
    }

    fn id_in_object(&self, key: Object) -> Result<String, Refusal> {
        let field = &self.rules.id;
        let value = match debezium::payload(&key) {
            Some(payload) if !payload.is_nested() => Some(payload),
            Some(_) => return self.id_in_object(Object::parse(&debezium::typed_payload(&key)?)?),
            None => key.find(field)?,
        };
        let Some(value) = value else {
            refuse!("the event is null, and its key has no `{field}`")
        };
        scalar::key(field, value).map(Cow::into_owned)
    }
}

fn borrowed<'a>(values: &'a [Option<Cow<str>>]) -> Vec<Option<&'a str>> {
    values.iter().map(Option::as_deref).collect()
}

/// The text of a key or a value, without a byte-order mark or the prefix of Confluent's serializers.
fn text<'a>(what: &str, bytes: &'a [u8], source: Source) -> Result<&'a str, Refusal> {
    let body = match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', 0, ..] => {
            refuse!("the {what} is not UTF-8: it looks like UTF-16")
        }
        [0, _, _, _, _, body @ ..] => {
            let is_json = simdutf8::basic::from_utf8(body).is_ok_and(|body| {
                body.trim_ascii_start().starts_with("{\"")
                    || serde_json::from_str::<Raw>(body)
                        .is_ok_and(|value| value.is_string() || value.is_nested() || value.is_null())
            });
            if !is_json {
                refuse!(
                    "the {what} is a schema id followed by binary: it looks like Avro or Protobuf, and only JSON is read"
                );
            }
            if source == Source::Post {
                refuse!("the {what} starts with a schema id, which is understood only on Kafka");
            }
            body
        }
        _ => bytes,
    };
    match simdutf8::compat::from_utf8(body) {
        Ok(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
        Err(error) => refuse!("the {what} is not UTF-8 (from byte {})", error.valid_up_to() + 1),
    }
}
