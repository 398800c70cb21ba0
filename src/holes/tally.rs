//! The evidence in one task's records.

use super::buckets::Counts;
use super::evidence::Evidence;
use super::loss::Loss;
use super::streak::{Stamp, Streak};
use crate::event::{Content, Decoder, Event, Field, Reading, Record, Refusal, Source};
use crate::time::Time;

/// Takes each record with what became of it.
pub struct Tally<'a> {
    index_fields: &'a [Field],
    is_from_kafka: bool,
    /// These records were counted before, as refused.
    is_replay: bool,
    arrived: Time,
    evidence: Evidence,
    /// In the order of the fields.
    absences: Vec<Streak>,
}

impl<'a> Tally<'a> {
    pub fn new(decoder: &'a Decoder, source: Source, arrived: Time, is_replay: bool) -> Self {
        let index_fields = decoder.index_fields();
        Self {
            index_fields,
            is_from_kafka: source != Source::Post,
            is_replay,
            arrived,
            evidence: Evidence::default(),
            absences: vec![Streak::default(); index_fields.len()],
        }
    }

    /// A producer may give any timestamp, so it places only the records whose arrival says nothing.
    fn stamp(&self, record: &Record) -> Stamp {
        let sent = record.time.unwrap_or(self.arrived).min(self.arrived);
        let placed = if record.is_history { sent } else { self.arrived };
        Stamp {
            placed,
            sent_millis: sent.millis() - placed.millis(),
            offset: record.offset,
        }
    }

    pub fn add(&mut self, record: &Record, reading: &Reading) {
        let stamp = self.stamp(record);
        if self.is_from_kafka {
            self.count_readable(stamp);
        }
        // Null values and ignored records do not show that states can be read, so they end no run of refusals.
        if self.is_from_kafka && reading.events.iter().any(|event| event.state().is_some()) {
            self.evidence.refusals.add(stamp, true);
        }
        let is_filtered = |event: &Event| event.state().is_some_and(|state| state.content == Content::Filtered);
        if reading.is_ignored() || reading.transform_gave_null || reading.events.iter().any(is_filtered) {
            self.evidence.passed_over += 1;
        }
        let has_cart = |event: &&Event| event.state().is_some_and(|state| state.cart().is_some());
        for event in reading.events.iter().filter(has_cart) {
            self.evidence.has_served = true;
            for (place, absences) in self.absences.iter_mut().enumerate() {
                absences.add(stamp, !event.absent_keys.contains(&place));
            }
        }
    }

    pub fn add_refused(&mut self, record: &Record, refusal: &Refusal) {
        if !self.is_from_kafka || self.is_replay {
            return;
        }
        let stamp = self.stamp(record);
        self.evidence
            .records
            .add(stamp.placed, Counts { records: 1, refused: 1 });
        self.evidence.refusals.add(stamp, false);
        if refusal.is_truncation() {
            self.evidence.add_loss(Loss::Truncated, stamp.placed);
        }
    }

    fn count_readable(&mut self, stamp: Stamp) {
        let (records, refused) = if self.is_replay { (0, -1) } else { (1, 0) };
        self.evidence.records.add(stamp.placed, Counts { records, refused });
    }

    pub fn finish(mut self) -> Evidence {
        if self.evidence.has_served {
            let paths = self.index_fields.iter().map(|field| field.path().to_owned());
            self.evidence.absences = paths.zip(self.absences).collect();
        }
        self.evidence
    }
}
