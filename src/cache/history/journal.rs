//! The departures of the last minutes.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use super::departure::Departure;
use super::position::Stamp;
use crate::cache::carts::Delta;
use crate::query::Subject;
use crate::time::Time;

/// Five minutes, and room for a write that took long to commit.
pub const JOURNAL_SPAN: Duration = Duration::from_secs(360);
/// Two pods' clocks differ by far less.
const CLOCK_MARGIN: Duration = Duration::from_secs(1);
const DEPARTURES_IN_A_PAGE: usize = 512;

/// Which cursors a journal has all the departures for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    pub since: Time,
    /// An erasure leaves no row, so a cache that was loaded after this one cannot tell what it removed.
    pub last_erasure: Option<Stamp>,
}

#[derive(Clone, Default)]
struct Page {
    departures: Vec<Departure>,
    last_noted: Time,
    bytes: usize,
}

/// A clone is cheap, and stays as it is when the original changes.
#[derive(Clone, Default)]
pub struct Journal {
    pub horizon: Horizon,
    pages: VecDeque<Arc<Page>>,
    bytes: usize,
}

impl Journal {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn add(&mut self, departure: Departure) {
        if self
            .pages
            .back()
            .is_none_or(|page| page.departures.len() == DEPARTURES_IN_A_PAGE)
        {
            self.pages.push_back(Arc::default());
        }
        let page = Arc::make_mut(self.pages.back_mut().expect("there is one now"));
        page.last_noted = page.last_noted.max(departure.noted);
        page.bytes += departure.bytes();
        self.bytes += departure.bytes();
        page.departures.push(departure);
    }

    pub(in crate::cache) fn note(&mut self, deltas: &[Delta], indexes: usize, now: Time) {
        for departure in deltas.iter().filter_map(|delta| Departure::of(delta, indexes, now)) {
            self.add(departure);
        }
    }

    /// Forgets what is too old, or does not fit.
    pub fn trim(&mut self, now: Time, max_bytes: usize) {
        while let Some(page) = self.pages.front()
            && (page.last_noted < now - JOURNAL_SPAN || self.bytes > max_bytes)
        {
            self.horizon.since = self.horizon.since.max(page.last_noted + CLOCK_MARGIN);
            self.bytes -= page.bytes;
            self.pages.pop_front();
        }
    }

    /// A cursor from the future is from before Postgres's clock stepped back.
    pub fn reaches(&self, cursor: &Cursor, now: Time) -> bool {
        let has_last_erasure = self
            .horizon
            .last_erasure
            .is_none_or(|erasure| cursor.position.has(erasure));
        (self.horizon.since..now + CLOCK_MARGIN).contains(&cursor.time) && has_last_erasure
    }

    pub fn into_all(self) -> impl Iterator<Item = Departure> {
        self.pages.into_iter().flat_map(|page| page.departures.clone())
    }

    /// Those that a client of the subject, or of all carts, may not have heard of at its cursor, oldest first.
    /// It has dropped the carts from before `cutoff`.
    pub fn news_for(&self, subject: Option<&Subject>, cursor: &Cursor, cutoff: Time) -> Vec<&Departure> {
        let pages = self
            .pages
            .iter()
            .filter(|page| page.last_noted >= cursor.time - CLOCK_MARGIN);
        let is_news = |departure: &&Departure| !cursor.position.has(departure.stamp) || departure.expired >= cutoff;
        let news = pages.flat_map(|page| &page.departures).filter(is_news);
        let Some(subject) = subject else { return news.collect() };
        // Once a cart has left, its end elsewhere matters too: it may come back with a lower version.
        let mut departed = HashSet::new();
        let mut concerning = Vec::new();
        for departure in news {
            if departure.may_have_left(subject) || departed.contains(departure.id()) {
                departed.insert(departure.id());
                concerning.push(departure);
            }
        }
        concerning
    }
}
