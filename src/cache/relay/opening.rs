//! The frames that bring a follower to one view of the cache: everything, or what differs from its cursor.

use std::iter::{self, Peekable};

use super::frame::{Frame, Times};
use crate::cache::carts::Carts;
use crate::cache::history::{Departure, Journal, Past, Position, ids_of};
use crate::cache::packed::PackedCart;
use crate::cache::reader::Cache;
use crate::cache::update::{Arrival, Edit, Update};
use crate::holes::Holes;
use crate::query::Subject;
use crate::time::Time;

/// Making a frame of this much JSON takes about half a millisecond.
const BYTES_IN_A_FRAME: usize = 192 << 10;
/// What anything but a cart counts as.
const SMALL_ITEM_BYTES: usize = 96;

enum Item {
    Departure(Departure),
    Removal(Edit),
    Cart(PackedCart),
}

type Items = Box<dyn Iterator<Item = Item> + Send>;

/// What the items are made of.
struct View {
    carts: Carts,
    journal: Journal,
    subject: Option<Subject>,
    past: Option<Past>,
}

pub(super) struct Opening {
    first: Option<Frame>,
    /// `None` once the items have been found.
    view: Option<View>,
    items: Peekable<Items>,
    position: Position,
    toward: Position,
    holes: Holes,
    newest_event: Time,
    /// `None` once it has been sent.
    arrival: Option<Arrival>,
}

impl Opening {
    /// The cache must be loaded.
    pub fn new(subject: Option<Subject>, past: Option<Past>, cache: &Cache, journal: &Journal) -> Self {
        const IS_LOADED: &str = "the cache is loaded";
        let arrival = cache.arrival().expect(IS_LOADED);
        let standing = cache.standing().expect(IS_LOADED);
        let published = cache.published.read();
        let load = || Frame::Load {
            kept: (*published.kept).clone(),
            horizon: journal.horizon,
            times: Times::from(&arrival),
        };
        let no_items: Items = Box::new(iter::empty());
        Self {
            first: Some(if past.is_some() { Frame::Resume } else { load() }),
            view: Some(View {
                carts: published.carts.clone(),
                journal: journal.clone(),
                subject,
                past,
            }),
            items: no_items.peekable(),
            position: standing.position,
            toward: standing.toward,
            holes: published.holes.clone(),
            newest_event: published.newest_event,
            arrival: Some(arrival),
        }
    }

    pub fn prepare(&mut self) {
        if let Some(view) = self.view.take() {
            self.items = view.into_items().peekable();
        }
    }

    fn fill(&mut self, update: &mut Update) {
        let mut bytes = 0;
        while bytes < BYTES_IN_A_FRAME
            && let Some(item) = self.items.next()
        {
            bytes += SMALL_ITEM_BYTES;
            match item {
                Item::Departure(departure) => update.departures.push(departure),
                Item::Removal(removal) => update.edits.push(removal),
                Item::Cart(cart) => {
                    bytes += cart.json_len();
                    update.edits.push(Edit::Upsert(cart.stamp(), cart.unpack()));
                }
            }
        }
    }
}

impl Iterator for Opening {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        self.prepare();
        if let Some(first) = self.first.take() {
            return Some(first);
        }
        let mut update = Update::toward(&self.toward, &self.holes);
        update.newest_event = self.newest_event;
        if self.items.peek().is_some() {
            self.fill(&mut update);
            return Some(Frame::Update(update, None));
        }
        let arrival = self.arrival.take()?;
        // The view may have been taken on the way to a later position. Then the follower is on that way too.
        let is_under_way = self.toward != self.position;
        self.first = is_under_way.then(|| Frame::Update(Update::toward(&self.toward, &self.holes), None));
        update.toward = self.position.clone();
        Some(Frame::Update(update, Some(Times::from(&arrival))))
    }
}

impl View {
    fn into_items(self) -> Items {
        let Some(Past { cursor, .. }) = &self.past else {
            let carts = self.carts_where(|_| true);
            let departures = self
                .subject
                .is_none()
                .then(|| self.journal.into_all())
                .into_iter()
                .flatten();
            return Box::new(departures.map(Item::Departure).chain(carts.into_iter().map(Item::Cart)));
        };
        // A follower expires carts by itself.
        let departures = self.journal.news_for(self.subject.as_ref(), cursor, Time::MAX);
        let departed = ids_of(&departures);
        let changed = self.carts_where(|cart| !cursor.position.has(cart.stamp()) || departed.contains(cart.id()));

        let mut items = Vec::new();
        for departure in departures {
            items.extend(self.subject.is_none().then(|| Item::Departure(departure.clone())));
            if departure.is_removal_beside(&changed, &cursor.position) {
                items.push(Item::Removal(Edit::Remove(
                    departure.stamp,
                    departure.id().into(),
                    departure.reason,
                )));
            }
        }
        Box::new(items.into_iter().chain(changed.into_iter().map(Item::Cart)))
    }

    /// In the order of their ids.
    fn carts_where(&self, test: impl Fn(&PackedCart) -> bool) -> Vec<PackedCart> {
        match &self.subject {
            Some(subject) => self.carts.scope(subject).carts_where(subject, test),
            None => self.carts.by_id.iter().filter(|cart| test(cart)).cloned().collect(),
        }
    }
}
