//! What a cache's writer is told, by the refresher or by a follower's upstream.

use serde::{Deserialize, Serialize};

use super::checksum::Checksum;
use super::freshness::Freshness;
use super::history::{Departure, Position, Stamp};
use crate::event::{Cart, Change, Changes, Removal};
use crate::holes::Holes;
use crate::time::Time;
use crate::wire::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    Upsert(Stamp, Cart),
    Remove(Stamp, Box<[u8]>, Reason),
}

/// One step on the way from one position to the next. As a rule it is the only one.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub toward: Position,
    /// Those of that position.
    pub holes: Holes,
    /// In the order that the store made them.
    pub edits: Vec<Edit>,
    /// Those that the edits need not show: of an erasure, or of the writes that a resume skips.
    pub departures: Vec<Departure>,
    pub newest_event: Time,
    /// Of a part of the upstream's cache, after this step.
    pub checksum: Option<Checksum>,
}

impl Update {
    pub fn toward(position: &Position, holes: &Holes) -> Self {
        Self {
            toward: position.clone(),
            holes: holes.clone(),
            ..Self::default()
        }
    }

    /// Adds a row of the feed.
    pub fn add(&mut self, stamp: Stamp, changes: Changes) {
        self.newest_event = self.newest_event.max(changes.newest_event);
        for change in changes.carts {
            if let Change::Remove(id, Removal::Erased) = &change {
                // The cache may never have seen where the cart was.
                self.departures
                    .extend(Departure::new(id.as_bytes(), &[], stamp, Reason::Deleted, Time::MIN));
            }
            self.edits.push(match change {
                Change::Upsert(cart) => Edit::Upsert(stamp, cart),
                Change::Remove(id, removal) => Edit::Remove(stamp, id.into_bytes().into(), removal.into()),
            });
        }
    }
}

/// What is known of a cache once it has arrived at a position.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// When the store was read. That goes on while Kafka is away.
    pub read: Freshness,
    pub freshness: Option<Freshness>,
}

impl Arrival {
    /// By Postgres's clock, it is no later than this.
    pub fn latest_now(&self) -> Time {
        self.read.as_of + self.read.age()
    }
}
