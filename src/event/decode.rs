//! The rules, made ready for reading records.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::codec::Schemas;
use super::field::Field;
use super::keep::Keep;
use super::reading::Reading;
use super::record::{Record, Source};
use super::refusal::Refusal;
use super::road::Road;
use super::rules::Rules;
use super::transform::Transform;
use crate::time::Time;

#[derive(Clone)]
pub struct Decoder {
    /// The schema's. They alone decide what is kept and what is refused, so that all pods agree on that.
    pub(super) rules: Rules,
    pub(super) keep: Arc<Keep>,
    /// Of this pod's own indexes.
    index_fields: Vec<Field>,
    pub(super) zone: Option<TimeZone>,
    pub(super) transform: Option<Arc<Transform>>,
}

/// A rule that cannot be used.
#[derive(Debug)]
pub struct WrongRule {
    pub setting: &'static str,
    pub fault: String,
}

impl Decoder {
    pub fn new(rules: Rules) -> Result<Self, WrongRule> {
        let zone = rules.timezone.as_deref().map(TimeZone::get).transpose();
        let zone = zone.map_err(|_| WrongRule {
            setting: "events.timezone",
            fault: "it must name a time zone, such as \"Europe/Moscow\"".to_owned(),
        })?;
        let transform = rules.transform.as_deref().map(Transform::new).transpose();
        let transform = transform.map_err(|fault| WrongRule {
            setting: "events.transform",
            fault,
        })?;
        Ok(Self {
            keep: Arc::new(Keep::of(rules.kept())),
            index_fields: rules.index_fields(),
            rules,
            zone,
            transform: transform.map(Arc::new),
        })
    }

    /// For a schema that was made with the `recorded` rules. Its own must not conflict with those.
    pub fn for_schema(&self, recorded: Rules) -> Self {
        Self {
            keep: Arc::new(Keep::of(recorded.kept())),
            rules: recorded,
            ..self.clone()
        }
    }

    pub fn kept(&self) -> &Arc<Keep> {
        &self.keep
    }

    /// Those that [`Event::keys`](super::Event::keys) is for.
    pub fn index_fields(&self) -> &[Field] {
        &self.index_fields
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Reads a record that first arrived at the given time, and needs no schema.
    pub fn decode(&self, source: Source, record: &Record, arrived: Time) -> Result<Reading, Refusal> {
        self.road(&Schemas::None, source, record, arrived).read()
    }

    pub fn road<'a>(&'a self, schemas: &'a Schemas, source: Source, record: &'a Record, arrived: Time) -> Road<'a> {
        Road::new(self, schemas, source, record, arrived)
    }

    pub(super) fn unkept_filter_fields(&self) -> impl Iterator<Item = &Field> {
        self.rules.filter.keys().filter(|field| !self.keep.covers(field))
    }
}
