//! What a replica would hold that had read only a sample.

use std::collections::BTreeMap;

use serde::Serialize;

use super::lines::result;
use crate::cli::holes;
use crate::cli::sample::Sample;
use crate::config::Config;
use crate::event::{Derived, Entry};
use crate::holes::{Evidence, HoleReport, Tally};

/// The first three count records, and the rest count carts.
#[derive(Default, Serialize)]
pub(in crate::cli) struct Summary {
    pub records: usize,
    pub refused: usize,
    pub ignored: usize,
    pub active: usize,
    pub expired: usize,
    pub filtered: usize,
    pub deleted: usize,
    /// Of the active ones, by index.
    pub in_no_group: BTreeMap<String, usize>,
    pub holes: Vec<HoleReport>,
}

impl Summary {
    pub fn of(config: &Config, sample: &Sample) -> Self {
        let mut summary = Self {
            records: sample.records.len(),
            in_no_group: config.rules().indexes.keys().map(|name| (name.clone(), 0)).collect(),
            ..Self::default()
        };
        let mut evidence = Evidence::default();
        let mut readings = Vec::new();
        for (road, (source, record)) in sample.roads(&config.decoder).zip(sample.each()) {
            let mut tally = Tally::new(&config.decoder, source, sample.taken, false);
            match road.read() {
                Ok(reading) => {
                    tally.add(record, &reading);
                    summary.ignored += usize::from(reading.is_ignored());
                    readings.push(reading);
                }
                Err(refusal) => {
                    tally.add_refused(record, &refusal);
                    summary.refused += 1;
                }
            }
            evidence.merge(&tally.finish());
            evidence.merge(&evidence.conclusions(false));
        }
        summary.holes = holes::report(config, &evidence, sample.taken);

        // A null value for a cart that the sample has no state of says nothing about the carts.
        for entry in Entry::of_all(&readings)
            .values()
            .filter(|entry| !entry.states().is_empty())
        {
            match result(
                entry.winner().map(|winner| &winner.content),
                sample.taken - config.cache.window,
            ) {
                "active" => summary.add_active(entry, config),
                "expired" => summary.expired += 1,
                "filtered" => summary.filtered += 1,
                _ => summary.deleted += 1,
            }
        }
        summary
    }

    fn add_active(&mut self, entry: &Entry, config: &Config) {
        self.active += 1;
        let keys = entry
            .served()
            .map(|cart| Derived::new(cart, config.rules()).memberships);
        for (carts, keys) in self.in_no_group.values_mut().zip(keys.unwrap_or_default()) {
            *carts += usize::from(keys.is_empty());
        }
    }
}
