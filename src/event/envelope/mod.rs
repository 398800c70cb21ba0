//! Finds the states in what Kafka Connect, Debezium and outboxes put around them.

mod connect;
mod debezium;
mod mongodb;

pub use connect::{Types, key_in_wrapper};
pub use debezium::{is_change, is_filler, refuse_base64, refuse_placeholder, refuse_wall_clock};

use self::connect::Treatment;
use super::json::{Object, Raw};
use super::keep::Keep;
use super::refusal::{Refusal, refuse};
use super::rules::{Format, Rules};

/// A wrapper around a string that holds an array of wrappers has as many.
const MAX_LAYERS: usize = 4;

/// What is known of a state from its envelope.
#[derive(Clone, Copy, Default)]
pub struct Origin<'a> {
    /// Debezium sent it.
    pub is_from_log: bool,
    /// A schema said how to read its columns.
    pub is_typed: bool,
    /// It is from a snapshot of the table, and may be of any age.
    pub is_snapshot: bool,
    /// The `source` of a change event.
    pub source: Option<Raw<'a>>,
}

/// One thing that a record's value holds.
pub enum Part<'a> {
    Object(Object<'a>, Origin<'a>),
    /// Any other value but null.
    Other(Raw<'a>),
    /// A null value. For a delete, it has the row, in which all but the key's columns may be filler.
    Null(Option<Object<'a>>),
}

type Each<'e> = &'e mut dyn FnMut(Part) -> Result<(), Refusal>;

/// Opens one record's value.
#[derive(Clone, Copy)]
pub struct Opener<'a> {
    pub rules: &'a Rules,
    pub keep: &'a Keep,
    /// A POST has no flattened rows, and its body's arrays are already split.
    pub is_from_kafka: bool,
    /// A transform comes next, and may read anything.
    pub is_transformed: bool,
}

impl Opener<'_> {
    /// Calls `each` with its parts, in their order. Debezium's own messages have none.
    pub fn open(self, text: &str, types: Option<&Types>, each: Each) -> Result<(), Refusal> {
        if text.trim_ascii().is_empty() {
            refuse!("the event is empty; only a null value removes a cart");
        }
        self.value(text, types, 0, each)
    }

    fn value(self, text: &str, types: Option<&Types>, layers: usize, each: Each) -> Result<(), Refusal> {
        if layers > MAX_LAYERS {
            refuse!("the event has more than {MAX_LAYERS} envelopes, one within another");
        }
        if text.trim_ascii_start().starts_with('{') {
            return self.object(Object::parse(text)?, types, layers, each);
        }
        let value = Raw::parse(text)?;
        if value.is_null() {
            return each(Part::Null(None));
        }
        if let Some(document) = mongodb::document_in(value).filter(|_| self.is_from_kafka) {
            return self.value(&document?, None, layers + 1, each);
        }
        let Some(elements) = value.array().filter(|_| self.is_from_kafka && !self.is_transformed) else {
            return each(Part::Other(value));
        };
        for element in elements {
            match element.object() {
                Some(object) => self.object(object, types.map(Types::items), layers + 1, each)?,
                None => each(Part::Other(element))?,
            }
        }
        Ok(())
    }

    fn object(self, object: Object, types: Option<&Types>, layers: usize, each: Each) -> Result<(), Refusal> {
        let is_debezium = self.rules.format == Format::Debezium;
        let has_id = object.has(self.rules.id.column());
        if let Some(payload) = connect::payload(&object) {
            // Plain rules may reach into the wrapper by themselves, and a lone `payload` may be the producer's own.
            let is_meant = !has_id && (object.has("schema") || !self.is_transformed);
            if is_debezium || is_meant {
                let own_types = Types::in_wrapper(&object)?;
                return self.value(payload.0, own_types.as_ref(), layers + 1, each);
            }
        }
        if !has_id && (is_debezium || self.is_from_kafka) && debezium::is_about_no_row(&object, is_debezium) {
            return Ok(());
        }
        if is_debezium && (is_change(&object) || (object.has("op") && !has_id)) {
            return self.change(&object, types, each);
        }
        if is_debezium && !has_id && !self.is_transformed && !debezium::is_flattened(&object) {
            refuse!("`op` is missing, so the event is not the Debezium envelope that `events.format` expects");
        }

        let origin = Origin {
            is_from_log: is_debezium || (self.is_from_kafka && debezium::is_flattened(&object)),
            is_typed: types.is_some(),
            is_snapshot: object.get("__op") == Some(Raw(r#""r""#)),
            source: None,
        };
        if origin.is_from_log && debezium::is_flattened_delete(&object) {
            return self.delete(Some(object), types, each);
        }
        self.row(object, types, origin, each)
    }

    fn change(self, change: &Object, types: Option<&Types>, each: Each) -> Result<(), Refusal> {
        let side = |name: &str| (change.get(name), types.map(|types| types.field(name)));
        let op = change.get("op").unwrap_or(Raw("null"));
        match op.scalar().as_deref() {
            Some("c" | "u" | "r") => {
                let (after, after_types) = side("after");
                let origin = Origin {
                    is_from_log: true,
                    is_typed: types.is_some(),
                    is_snapshot: op == Raw(r#""r""#),
                    source: change.get("source"),
                };
                if let Some(document) = after.and_then(mongodb::document_in) {
                    let is_typed = true;
                    return each(Part::Object(Object::parse(&document?)?, Origin { is_typed, ..origin }));
                }
                let Some(row) = after.and_then(Raw::object) else {
                    refuse!(
                        "`after` is missing; for MongoDB, set the connector's \
                         `capture.mode=change_streams_update_full` (`op` is {op})"
                    );
                };
                self.row(row, after_types, origin, each)
            }
            Some("d") => {
                let (before, before_types) = side("before");
                self.delete(before.and_then(Raw::object), before_types, each)
            }
            Some("m") => Ok(()),
            Some("t") => Err(Refusal::truncation()),
            _ => refuse!("`op` must be one of c, u, r, d, m and t (it is {op})"),
        }
    }

    fn row(self, row: Object, types: Option<&Types>, origin: Origin, each: Each) -> Result<(), Refusal> {
        if !origin.is_from_log && types.is_none_or(Types::is_plain) {
            return each(Part::Object(row, origin));
        }
        let plain = connect::plain_row(&row, types, &|column| self.treatment(column, origin))?;
        each(Part::Object(Object::parse(&plain)?, origin))
    }

    fn delete(self, row: Option<Object>, types: Option<&Types>, each: Each) -> Result<(), Refusal> {
        let only_the_id = |column: &str| match column == self.rules.id.column() {
            true => Treatment::Typed,
            false => Treatment::Untouched,
        };
        let plain = row
            .map(|row| connect::plain_row(&row, types, &only_the_id))
            .transpose()?;
        each(Part::Null(plain.as_deref().map(Object::parse).transpose()?))
    }

    fn treatment(self, column: &str, Origin { is_from_log, .. }: Origin) -> Treatment {
        let is_read_as_time = column == self.rules.updated_at.column() || column == self.rules.deleted.column();
        if (is_read_as_time || self.is_transformed) && self.rules.timezone.is_some() {
            Treatment::WallClockAsText { is_from_log }
        } else if self.is_transformed || self.keep.member(column).is_some() || self.rules.removes_by(column) {
            Treatment::Typed
        } else {
            Treatment::Untouched
        }
    }
}
