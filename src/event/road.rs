//! The one road that every record takes, from Kafka, `POST /events` or `check`:
//! bytes → JSON → envelope → transform → state.

use std::cell::OnceCell;

use super::codec::{Document, Schemas, Side};
use super::decode::Decoder;
use super::envelope::{self, Opener, Origin, Part};
use super::erasure::Remains;
use super::json::{Object, Raw, quote};
use super::keep::Keep;
use super::limits::{MAX_EVENT_BYTES, MAX_STATES_IN_A_RECORD};
use super::null::{KeyHash, Null, Target};
use super::reading::Reading;
use super::record::{Place, Record, Source};
use super::refusal::{Refusal, refuse};
use super::row::Row;
use super::rules::Format;
use super::state::{Event, Fact};
use super::transform::{Context, Input, Transform};
use super::{export, key};
use crate::time::Time;

/// One record on its way.
pub struct Road<'a> {
    decoder: &'a Decoder,
    schemas: &'a Schemas,
    source: Source,
    record: &'a Record,
    arrived: Time,
    id_in_key: OnceCell<Option<String>>,
}

/// What a record holds, once only reading the states is left.
enum Found<'a> {
    State(Row<'a>),
    /// With the row, if it is a delete.
    Null(Option<Object<'a>>),
    NullFromTransform,
}

type Each<'e> = &'e mut dyn FnMut(Found) -> Result<(), Refusal>;

impl<'a> Road<'a> {
    pub(super) fn new(
        decoder: &'a Decoder,
        schemas: &'a Schemas,
        source: Source,
        record: &'a Record,
        arrived: Time,
    ) -> Self {
        Self {
            decoder,
            // A POST is always JSON.
            schemas: if source == Source::Post {
                &Schemas::None
            } else {
                schemas
            },
            source,
            record,
            arrived,
            id_in_key: OnceCell::new(),
        }
    }

    /// If one of its states is refused, the whole record is.
    pub fn read(&self) -> Result<Reading, Refusal> {
        let mut reading = Reading::default();
        self.walk(&mut |found| match found {
            Found::State(row) => self.add_state(row.event()?, &mut reading),
            Found::Null(row) => self.add_null(row, &mut reading),
            Found::NullFromTransform => {
                reading.transform_gave_null = true;
                self.add_null(None, &mut reading)
            }
        })?;
        reading.settle_ties();
        Ok(reading)
    }

    /// All that is wrong with a record, where `read` stops at the first.
    pub fn faults(&self) -> Vec<Refusal> {
        /// Enough to show every kind.
        const MAX_FAULTS: usize = 20;
        let mut faults: Vec<Refusal> = self.read().err().into_iter().collect();
        _ = self.walk(&mut |found| {
            let Found::State(row) = found else { return Ok(()) };
            for fault in row.faults() {
                if faults.len() < MAX_FAULTS && !faults.contains(&fault) {
                    faults.push(fault);
                }
            }
            Ok(())
        });
        faults
    }

    /// The JSON of each of its states, before any field is read.
    pub fn documents(&self) -> Result<Vec<String>, Refusal> {
        let mut documents = Vec::new();
        self.add_documents(&mut documents)?;
        Ok(documents)
    }

    fn add_documents(&self, documents: &mut Vec<String>) -> Result<(), Refusal> {
        self.walk(&mut |found| {
            let Found::State(row) = found else { return Ok(()) };
            let mut json = String::new();
            Keep::All.write(&row.object, &mut json)?;
            documents.push(json);
            Ok(())
        })
    }

    /// For a record that is refused.
    pub fn remains(&self) -> Remains {
        let text = |side: Side| match self.document(side)? {
            Ok(document) => Some(document.text.into_owned()),
            Err(_) => Some(String::from_utf8_lossy(side.of(self.record)?).into_owned()),
        };
        let mut documents = Vec::new();
        _ = self.add_documents(&mut documents);
        Remains {
            documents,
            value: text(Side::Value).unwrap_or_default(),
            key: text(Side::Key),
            sent: self.record.time.unwrap_or(self.arrived).min(self.arrived),
        }
    }

    /// A POST skips it.
    fn transform(&self) -> Option<&Transform> {
        self.decoder
            .transform
            .as_deref()
            .filter(|_| self.source != Source::Post)
    }

    fn document(&self, side: Side) -> Option<Result<Document<'a>, Refusal>> {
        if side.of(self.record)?.len() > MAX_EVENT_BYTES {
            let cause = format!("the {side} is larger than the limit of {} MiB", MAX_EVENT_BYTES >> 20);
            return Some(Err(Refusal(cause)));
        }
        self.schemas.read(side, self.record)
    }

    fn walk(&self, each: Each) -> Result<(), Refusal> {
        let Some(value) = self.document(Side::Value).transpose()? else {
            return each(Found::Null(None));
        };
        if value.is_json && self.source == Source::Post {
            refuse!("the event starts with a schema id, which is understood only on Kafka");
        }
        let mut count = 0;
        let mut bytes = 0;
        let mut counted = |found: Found| {
            count += 1;
            if count > MAX_STATES_IN_A_RECORD {
                refuse!("the record gives more than the limit of {MAX_STATES_IN_A_RECORD} states");
            }
            // Decimals grow as they become numbers.
            bytes += match &found {
                Found::State(Row { object, .. }) | Found::Null(Some(object)) => object.bytes(),
                Found::Null(None) | Found::NullFromTransform => 0,
            };
            if bytes > 2 * MAX_EVENT_BYTES {
                refuse!(
                    "the record's states are larger than the limit of {} MiB",
                    MAX_EVENT_BYTES >> 20
                );
            }
            each(found)
        };
        let opener = Opener {
            rules: &self.decoder.rules,
            keep: &self.decoder.keep,
            is_from_kafka: self.source != Source::Post,
            is_transformed: self.transform().is_some(),
        };
        opener.open(&value.text, value.types, &mut |part| match (part, self.transform()) {
            (Part::Null(row), _) => counted(Found::Null(row)),
            (Part::Object(object, origin), None) => counted(self.state(object, origin)),
            (Part::Other(value), None) => {
                refuse!("the event is not a JSON object (it is {value}, at line 1 column 1)")
            }
            (Part::Object(object, origin), Some(program)) => {
                self.run(program, Input::Object(object), origin, &mut counted)
            }
            (Part::Other(value), Some(program)) => {
                self.run(program, Input::Value(value), Origin::default(), &mut counted)
            }
        })
    }

    fn run(&self, transform: &Transform, input: Input, origin: Origin, each: Each) -> Result<(), Refusal> {
        let key = transform.uses_key().then(|| self.key_as_json()).flatten();
        let context = Context {
            key: key.as_deref().map(Raw),
            record: self.record,
            arrived: self.arrived,
            source: self.source,
            change_source: origin.source,
        };
        let blame = |Refusal(cause)| Refusal(cause.replacen("the event", "what the transform gave", 1));
        for output in transform.run(input, &context)? {
            if output == "null" {
                each(Found::NullFromTransform)?;
            } else if output.starts_with('[') {
                for element in Raw::parse(&output).map_err(blame)?.array().into_iter().flatten() {
                    each(self.state(Object::parse(element.0).map_err(blame)?, origin))?;
                }
            } else {
                each(self.state(Object::parse(&output).map_err(blame)?, origin))?;
            }
        }
        Ok(())
    }

    fn state<'r>(&'r self, object: Object<'r>, origin: Origin<'r>) -> Found<'r> {
        Found::State(Row {
            decoder: self.decoder,
            object,
            origin,
            source: self.source,
            record: self.record,
            arrived: self.arrived,
        })
    }

    /// What a transform has as `$key`.
    pub fn key_as_json(&self) -> Option<String> {
        let key = self.document(Side::Key)?.ok()?;
        match key.is_json {
            true => Raw::parse(&key.text).ok().map(|json| json.0.to_owned()),
            false => Some(quote(&*key.text)),
        }
    }

    fn key_hash(&self) -> Option<KeyHash> {
        Some(KeyHash::new(self.source.partition()?, self.record.key.as_deref()?))
    }

    fn id_in_key(&self) -> Option<&str> {
        let find = || {
            let key = self.document(Side::Key)?.ok()?;
            key::id_in(&key.text, &self.decoder.rules.id)
        };
        self.id_in_key.get_or_init(find).as_deref()
    }

    fn add_state(&self, mut event: Event, reading: &mut Reading) -> Result<(), Refusal> {
        // That saves reading the key, as a rule.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        let is_plainly_its_key =
            self.record.key.as_deref() == Some(event.id.as_bytes()) && event.id.bytes().all(is_plain);
        if let Fact::State(state) = &mut event.fact
            && !is_plainly_its_key
            && self.id_in_key() != Some(&event.id)
        {
            state.foreign_key = self.key_hash();
        }
        if let Fact::State(state) = &mut event.fact
            && self.exported().is_some()
        {
            state.place.offset = export::OFFSET_OF_STATE;
        }
        reading.events.push(event);
        Ok(())
    }

    /// The states that the record has given so far came before the null value.
    fn add_null(&self, deleted_row: Option<Object>, reading: &mut Reading) -> Result<(), Refusal> {
        let (offset, time) = match self.exported() {
            Some(time) => (export::OFFSET_OF_DELETE, time.min(self.arrived)),
            None => (self.record.offset, self.record.time.unwrap_or(self.arrived)),
        };
        let source = self.source;
        let place = Place { source, offset };
        let null = |target| Null { place, time, target };
        if let Some(id) = deleted_row.and_then(|row| self.id_in_deleted_row(&row)) {
            reading.events.retain(|event| event.id != id);
            // The same cart may have come under another key, as another row.
            let targets = match self.key_hash() {
                None => vec![Target::Cart],
                Some(_) if self.id_in_key() == Some(&id) => vec![Target::OwnKey],
                Some(key) => vec![Target::OwnKey, Target::ForeignKey(key)],
            };
            reading
                .events
                .extend(targets.into_iter().map(|target| Event::null(id.clone(), null(target))));
            return Ok(());
        }
        let Some(key) = self.key_hash() else {
            let field = &self.decoder.rules.id;
            refuse!(
                "the event is null, and has no key to give the `{field}` of the cart to remove: \
                 send a key, or a state whose `{}` is true",
                self.decoder.rules.deleted
            );
        };
        reading.events.retain(|event| event.state().is_none());
        let named = self
            .id_in_key()
            .map(|id| Event::null(id.to_owned(), null(Target::OwnKey)));
        reading.events.extend(named);
        reading.null_by_key = Some(null(Target::ForeignKey(key)));
        Ok(())
    }

    /// Its first time, if it comes from `export`.
    fn exported(&self) -> Option<Time> {
        let may_be = self.source == Source::Post && self.decoder.rules.format == Format::Debezium;
        export::mark(self.record.value.as_deref().filter(|_| may_be)?)
    }

    /// `None` if the record's key is the better guide.
    fn id_in_deleted_row(&self, row: &Object) -> Option<String> {
        let field = &self.decoder.rules.id;
        let id = key::id_in_json(row.find(field).ok()??, field)?;
        let is_doubtful = envelope::is_filler(&id) || self.transform().is_some();
        (!is_doubtful || self.record.key.is_none()).then_some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Content, Version};
    use crate::model::{cart, decoder, deleted, with};

    const KAFKA: Source = Source::Kafka {
        incarnation: 1,
        partition: 0,
    };

    fn read(settings: &str, json: String) -> Result<Event, Refusal> {
        let mut reading = decoder(settings).decode(KAFKA, &Record::posted(0, json), Time::system())?;
        Ok(reading.events.remove(0))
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
}
