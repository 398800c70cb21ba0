//! The changes that one audience's watchers have yet to send. All of them share it.
//!
//! A watcher works in *rounds*. Each takes its client from the state at one moment to the state at a
//! later one, with each cart's last change in between. So a slow client skips versions, every round
//! ends, and the log needs at most two changes of a cart for each round that is under way.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use super::piece::{Part, Piece};
use crate::cache::packed::PackedCart;
use crate::wire::{End, Reason};

/// Changes are numbered from 1. A *moment* is the number of the next change.
type Number = u64;

const LONG_AGO: Number = 0;
const NOT_YET: Number = Number::MAX;

/// An allowance for an entry, and its id in the map.
const ENTRY_BYTES: usize = 128;

struct Entry {
    number: Number,
    cart: PackedCart,
    /// `None` if it is an upsert.
    removed: Option<Reason>,
    /// The change that last made the query select the cart.
    joined_at: Number,
    /// The change after an upsert.
    replaced_at: Number,
}

impl Entry {
    /// An upsert is sent by rounds that end in this span of moments, and a removal by those that begin
    /// in it: only their clients have the cart.
    fn moments(&self) -> std::ops::RangeInclusive<Number> {
        match self.removed {
            None => self.number + 1..=self.replaced_at,
            Some(_) => self.joined_at + 1..=self.number,
        }
    }

    fn part_for(&self, round: &Round) -> Option<Part> {
        match self.removed {
            None => self
                .moments()
                .contains(&round.to)
                .then(|| Part::Upsert(self.cart.clone())),
            Some(reason) => {
                let is_known = self.moments().contains(&round.from);
                is_known.then(|| Part::Remove(self.cart.id().into(), reason))
            }
        }
    }
}

struct Round {
    from: Number,
    to: Number,
    /// The first change that has not been looked at.
    next: Number,
    began: Instant,
}

impl Round {
    fn new(from: Number, to: Number) -> Self {
        Self {
            from,
            to,
            next: from,
            began: Instant::now(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct WatcherId(u64);

#[derive(Default)]
pub(super) struct Log {
    /// In the order of their numbers.
    entries: VecDeque<Entry>,
    changes: u64,
    /// By cart id: the upsert that nothing has replaced, if that is among the entries.
    latest: HashMap<Box<[u8]>, Number>,
    rounds: HashMap<WatcherId, Round>,
    watchers_ever: u64,
    /// Why all its watches have ended.
    ended: Option<End>,
}

impl Log {
    fn now(&self) -> Number {
        self.changes + 1
    }

    fn place_of(&self, number: Number) -> usize {
        self.entries.partition_point(|entry| entry.number < number)
    }

    /// `was_member`: the query selected the cart before this change.
    pub fn append(&mut self, cart: &PackedCart, was_member: bool, removed: Option<Reason>) {
        let number = self.now();
        self.changes += 1;
        let earlier = match removed {
            None => self.latest.insert(cart.id().into(), number),
            Some(_) => self.latest.remove(cart.id()),
        };
        let mut joined_at = if was_member { LONG_AGO } else { number };
        if let Some(earlier) = earlier {
            let place = self.place_of(earlier);
            self.entries[place].replaced_at = number;
            joined_at = self.entries[place].joined_at;
        }
        self.entries.push_back(Entry {
            number,
            cart: cart.clone(),
            removed,
            joined_at,
            replaced_at: NOT_YET,
        });
    }

    /// For a client that is given the present state.
    pub fn add_watcher(&mut self) -> WatcherId {
        self.watchers_ever += 1;
        let id = WatcherId(self.watchers_ever);
        self.rounds.insert(id, Round::new(self.now(), self.now()));
        id
    }

    pub fn remove_watcher(&mut self, id: WatcherId) {
        self.rounds.remove(&id);
    }

    pub fn watchers(&self) -> usize {
        self.rounds.len()
    }

    /// The one whose round has been going on for longest, and since when.
    pub fn slowest(&self) -> Option<(Instant, WatcherId)> {
        let rounds = self.rounds.iter().map(|(&id, round)| (round.began, id));
        rounds.min_by_key(|&(began, _)| began)
    }

    pub fn end(&mut self, reason: End) {
        *self = Self {
            ended: Some(reason),
            ..Self::default()
        };
    }

    /// Fails once the watch has ended. A watcher that was removed by itself was too slow.
    fn round(&mut self, id: WatcherId) -> Result<&mut Round, End> {
        self.rounds.get_mut(&id).ok_or(self.ended.unwrap_or(End::Overloaded))
    }

    pub fn is_round_over(&mut self, id: WatcherId) -> Result<bool, End> {
        self.round(id).map(|round| round.next == round.to)
    }

    /// The last one must be over. This one reaches to the present.
    pub fn begin_round(&mut self, id: WatcherId) -> Result<(), End> {
        let now = self.now();
        self.round(id).map(|round| *round = Round::new(round.to, now))
    }

    /// Adds as many of the round's next changes as there is room for.
    pub fn fill(&mut self, id: WatcherId, piece: &mut Piece) -> Result<(), End> {
        let next = self.round(id)?.next;
        let round = &self.rounds[&id];
        let rest = self.entries.range(self.place_of(next)..self.place_of(round.to));
        let mut to_send = rest.filter_map(|entry| Some((entry.number, entry.part_for(round)?)));
        let left_out = to_send.find_map(|(number, part)| (!piece.add(part)).then_some(number));
        let next = left_out.unwrap_or(round.to);
        self.round(id)?.next = next;
        Ok(())
    }

    /// Drops the entries that no round will send. Every later round begins and ends at one of these
    /// moments, or after all the entries.
    pub fn vacuum(&mut self) {
        if self.entries.is_empty() {
            return;
        }
        let mut moments: Vec<Number> = self.rounds.values().flat_map(|round| [round.from, round.to]).collect();
        moments.push(self.now());
        moments.sort_unstable();
        self.entries.retain(|entry| {
            let span = entry.moments();
            let first_in_span = moments.get(moments.partition_point(|moment| moment < span.start()));
            let is_needed = entry.number >= moments[0] && first_in_span.is_some_and(|moment| span.contains(moment));
            if !is_needed && entry.removed.is_none() && entry.replaced_at == NOT_YET {
                self.latest.remove(entry.cart.id());
            }
            is_needed
        });
        self.entries.shrink_to(4 * self.entries.len());
        self.latest.shrink_to(4 * self.latest.len());
    }

    /// An estimate of the memory that it takes, without its carts.
    pub fn bytes(&self) -> usize {
        self.entries.len() * ENTRY_BYTES
    }
}
