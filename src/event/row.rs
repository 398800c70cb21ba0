//! Reads one state out of a JSON object.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::cart::Cart;
use super::decode::Decoder;
use super::envelope::{self, Origin};
use super::field::{Field, IndexFields};
use super::json::{Member, Object, Raw};
use super::keep::Keep;
use super::path::PathEnd;
use super::record::{Place, Record, Source};
use super::refusal::{Refusal, refuse};
use super::rules::Format;
use super::state::{Content, Event, Fact, State, Version};
use super::{derive, filter, scalar, times};
use crate::time::Time;

/// A state as JSON, and what is known of it from outside.
pub(super) struct Row<'a> {
    pub decoder: &'a Decoder,
    pub object: Object<'a>,
    pub origin: Origin<'a>,
    pub source: Source,
    pub record: &'a Record,
    pub arrived: Time,
}

impl<'a> Row<'a> {
    /// With no foreign key. A removal needs only its id and its version, so the other fields are read last.
    pub fn event(&self) -> Result<Event, Refusal> {
        let id = self.id()?;
        let version = self.version()?;
        let (content, keys) = if self.is_deleted()? {
            (Content::Deleted, None)
        } else if !self.passes_filter()? {
            (Content::Filtered, Some(self.keys()))
        } else {
            self.object.0.iter().try_for_each(|column| self.check_kept(column))?;
            let updated_at = self.updated_at()?;
            let rules = &self.decoder.rules;
            rules.indexes.values().try_for_each(|index| self.check_index(index))?;
            rules.sum.iter().try_for_each(|field| self.check_sum(field))?;
            (self.kept(&id, updated_at)?, Some(self.keys()))
        };
        let time = match &content {
            Content::Cart { cart, .. } => cart.updated_at,
            _ => self.updated_at().unwrap_or(self.sent()),
        };
        let state = State {
            version,
            place: Place {
                source: self.source,
                offset: self.record.offset,
            },
            time,
            foreign_key: None,
            is_from_log: self.origin.is_from_log,
            content,
        };
        Ok(Event {
            id: id.into_owned(),
            fact: Fact::State(state),
            absent_keys: self.absent_keys(keys.as_deref().unwrap_or_default()),
            keys,
        })
    }

    /// All the reasons for which `event` could refuse it, of which that gives the first.
    pub fn faults(&self) -> Vec<Refusal> {
        let rules = &self.decoder.rules;
        let mut faults = vec![self.id().err(), self.version().err(), self.is_deleted().err()];
        if self.is_deleted() != Ok(true) {
            faults.extend(rules.filter.keys().map(|field| self.passes(field).err()));
        }
        if self.is_deleted() != Ok(true) && self.passes_filter() != Ok(false) {
            faults.extend(self.object.0.iter().map(|column| self.check_kept(column).err()));
            faults.push(self.updated_at().err());
            faults.extend(rules.indexes.values().map(|index| self.check_index(index).err()));
            faults.extend(rules.sum.iter().map(|field| self.check_sum(field).err()));
            faults.push(self.kept("", Time::MIN).err());
        }
        faults.into_iter().flatten().collect()
    }

    fn required(&self, field: &Field) -> Result<Raw<'a>, Refusal> {
        match self.object.find(field)? {
            Some(value) => Ok(value),
            None if envelope::is_change(&self.object) => refuse!(
                "`{field}` is missing, and the event looks like a Debezium envelope: set `events.format` to \"debezium\""
            ),
            None => refuse!(
                "`{field}` is missing: name another field in the settings, or have `events.transform` add it to Kafka's records"
            ),
        }
    }

    fn id(&self) -> Result<Cow<'a, str>, Refusal> {
        let field = &self.decoder.rules.id;
        scalar::key(field, self.required(field)?)
    }

    fn updated_at(&self) -> Result<Time, Refusal> {
        let field = &self.decoder.rules.updated_at;
        let value = self.required(field)?;
        if let Some(zone) = &self.decoder.zone {
            envelope::refuse_wall_clock(field, value, self.origin, self.sent(), zone)?;
        }
        times::time(field, value, self.decoder.zone.as_ref(), self.arrived)
    }

    fn sent(&self) -> Time {
        self.record.time.unwrap_or(self.arrived)
    }

    fn version(&self) -> Result<Version, Refusal> {
        let field = &self.decoder.rules.version;
        if *field == self.decoder.rules.updated_at {
            return Ok(Version(self.updated_at()?.0));
        }
        let value = self.required(field)?;
        scalar::version(field, value).map_err(|refusal| self.blame_base64(field, value, refusal))
    }

    /// A better reason why a value is no number, if there is one.
    fn blame_base64(&self, field: &Field, value: Raw, refusal: Refusal) -> Refusal {
        let better = envelope::refuse_base64(field, value).err();
        better.filter(|_| self.is_padded(value)).unwrap_or(refusal)
    }

    fn is_padded(&self, value: Raw) -> bool {
        value.0.ends_with("=\"") && !self.origin.is_typed
    }

    fn is_deleted(&self) -> Result<bool, Refusal> {
        let field = &self.decoder.rules.deleted;
        // Debezium's mark on a row that is not deleted would pass for a near twin of `deleted`.
        let mark = self
            .object
            .get("__deleted")
            .filter(|_| !self.object.has(field.column()));
        if mark.is_some_and(|mark| scalar::is_deleted(field, mark, self.arrived) == Ok(false)) {
            return Ok(false);
        }
        match self.object.find(field)? {
            Some(value) => scalar::is_deleted(field, value, self.arrived),
            None => Ok(false),
        }
    }

    /// Every filter field must be readable, even once one has failed.
    fn passes_filter(&self) -> Result<bool, Refusal> {
        let mut fields = self.decoder.rules.filter.keys();
        fields.try_fold(true, |passes, field| Ok(self.passes(field)? && passes))
    }

    fn passes(&self, field: &Field) -> Result<bool, Refusal> {
        let mut columns = self.object.0.iter().filter(|column| column.name == field.column());
        columns.try_for_each(|column| self.check_present(column))?;
        filter::passes(field, self.object.find(field)?, &self.decoder.rules.filter[field])
    }

    fn check_present(&self, column: &Member) -> Result<(), Refusal> {
        let may_be_debezium = self.origin.is_from_log || self.source != Source::Post;
        if may_be_debezium {
            envelope::refuse_placeholder(column)
        } else {
            Ok(())
        }
    }

    /// Debezium's rows, when nothing has told how to read them.
    fn lacks_types(&self) -> bool {
        self.decoder.rules.format == Format::Debezium && !self.origin.is_typed
    }

    fn check_kept(&self, column: &Member) -> Result<(), Refusal> {
        let Some(keep) = self.decoder.keep.member(&column.name) else {
            return Ok(());
        };
        self.check_present(column)?;
        if self.lacks_types() && column.value.is_string() && matches!(keep, Keep::Only(_)) {
            refuse!(
                "`{}` is a string, and the settings reach into it: reading JSON columns takes the converter's \
                 `schemas.enable=true`, or `fromjson` in `events.transform`",
                column.name
            );
        }
        Ok(())
    }

    fn keys(&self) -> Vec<Option<String>> {
        derive::values_in(&self.object, self.decoder.index_fields())
    }

    fn absent_keys(&self, keys: &[Option<String>]) -> Vec<usize> {
        let fields = self.decoder.index_fields().iter().zip(keys).enumerate();
        let absent = fields.filter(|(_, (field, key))| {
            key.as_deref().is_none_or(|key| key == derive::NOT_PLAIN) && self.object.lacks(field)
        });
        absent.map(|(place, _)| place).collect()
    }

    fn check_index(&self, index: &IndexFields) -> Result<(), Refusal> {
        let mut fault = None;
        derive::memberships(&self.object, index, &BTreeSet::new(), &mut fault);
        fault.map_or(Ok(()), Err)
    }

    fn check_sum(&self, field: &Field) -> Result<(), Refusal> {
        let mut fault = None;
        derive::addend(&self.object, field, &mut fault);
        if fault.is_none() && !self.lacks_types() {
            return Ok(());
        }
        self.base64_in(field).or(fault).map_or(Ok(()), Err)
    }

    /// Debezium writes a decimal in base64, and some of that looks like a number.
    fn base64_in(&self, field: &Field) -> Option<Refusal> {
        let mut found = None;
        self.object.any_at(field, |end| {
            if let PathEnd::Value(value) = end
                && (self.lacks_types() || self.is_padded(value))
            {
                found = envelope::refuse_base64(field, value).err();
            }
            found.is_some()
        });
        found
    }

    fn kept(&self, id: &str, updated_at: Time) -> Result<Content, Refusal> {
        const USUAL_BYTES: usize = 512;
        let mut json = String::with_capacity(USUAL_BYTES);
        self.decoder.keep.write(&self.object, &mut json)?;
        let cart = Cart {
            updated_at,
            json: json.into(),
            id: id.into(),
        };
        let mut unkept = Vec::new();
        for field in self.decoder.unkept_filter_fields() {
            unkept.push(self.object.find(field)?.map_or("null", |value| value.0).to_owned());
        }
        Ok(Content::Cart { cart, unkept })
    }
}
