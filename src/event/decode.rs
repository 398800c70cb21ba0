//! The rules, made ready for reading records.

use jiff::tz::TimeZone;

use super::codec::Schemas;
use super::keep::Keep;
use super::reading::Reading;
use super::record::{Record, Source};
use super::refusal::Refusal;
use super::road::Road;
use super::rules::{Field, Rules};
use super::transform::Transform;
use crate::time::Time;

pub struct Decoder {
    pub(super) rules: Rules,
    pub(super) keep: Keep,
    pub(super) zone: Option<TimeZone>,
    pub(super) transform: Option<Transform>,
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
            keep: Keep::of(rules.kept()),
            rules,
            zone,
            transform,
        })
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
