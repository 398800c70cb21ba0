//! Rows of `carts`, and the one statement that writes them.

use std::collections::HashSet;

use xxhash_rust::xxh3::xxh3_64;

use super::keys::join_keys;
use crate::blob::Blob;
use crate::event::{Cart, Content, Entry, Event, Fact, Field, Outcome, State, values_of};
use crate::postgres::error::Result;
use crate::postgres::param::{Param, column};
use crate::postgres::tx::Tx;

/// One cart's events, and what they make of an entry.
pub(super) struct Merge<'a> {
    /// At least one.
    pub events: &'a [Event],
    pub entry: Entry,
    /// A null value that has reached the cart through a foreign key has none: it is no event of its own.
    pub outcomes: Vec<Outcome>,
    /// The index keys to record. `None` leaves the row those that it has.
    pub keys: Option<Vec<u8>>,
}

impl<'a> Merge<'a> {
    /// `has_keys`: the row that `entry` came from has index keys.
    pub fn new(events: &'a [Event], mut entry: Entry, has_keys: bool, fields: &[Field]) -> Self {
        let mut outcomes = Vec::with_capacity(events.len());
        for event in events {
            let outcome = entry.apply(&event.fact);
            let is_passed_on = matches!(event.fact, Fact::Null(null) if null.foreign_key().is_some());
            outcomes.extend((!is_passed_on).then_some(outcome));
        }
        let with_keys = events.iter().filter_map(|event| event.state().zip(event.keys.as_ref()));
        let best = with_keys.max_by_key(|(state, _)| state.rank());
        let keys = best.filter(|&(state, _)| !has_keys || !is_outranked(state, &entry));
        let keys = match (keys, entry.served()) {
            (Some((state, keys)), _) if entry.winner().map(State::rank) == Some(state.rank()) => Some(join_keys(keys)),
            // A null value may have made an earlier state the winner.
            (_, Ok(cart)) => Some(join_keys(&values_of(cart, fields))),
            (keys, Err(_)) => keys.map(|(_, keys)| join_keys(keys)),
        };
        Self {
            events,
            outcomes,
            keys,
            entry,
        }
    }

    pub fn id(&self) -> &'a str {
        &self.events[0].id
    }

    pub fn served(&self) -> Option<&Cart> {
        self.entry.served().ok()
    }

    fn only_state(&self) -> Option<&State> {
        match self.entry.states() {
            [state] => Some(state),
            _ => None,
        }
    }

    fn only_state_from_log(&self) -> Option<&State> {
        self.only_state().filter(|state| state.is_from_log)
    }

    fn states(&self) -> impl Iterator<Item = &'a State> + use<'a> {
        self.events.iter().filter_map(Event::state)
    }
}

/// Whether the entry's winner has later keys than the state. A delete has none of its own.
fn is_outranked(state: &State, entry: &Entry) -> bool {
    let winner = entry.winner();
    winner.is_some_and(|winner| winner.content != Content::Deleted && winner.rank() > state.rank())
}

/// The same for states that have one source and one foreign key.
fn way_of(state: &State) -> i64 {
    let way = postcard::to_stdvec(&(state.place.source, state.foreign_key)).expect("it has a known length");
    xxh3_64(&way).cast_signed()
}

/// Which stored rows an upsert replaces.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Overwrite {
    /// Those that the events supersede, as the merge has it, and where no null value is in play.
    Beaten,
    /// All: the entries have been merged with the stored ones, under their locks.
    All,
}

/// Inserts or replaces the rows. Locks those that it leaves alone, and returns their ids.
pub(super) async fn upsert<'a>(
    tx: &Tx,
    merges: &[&Merge<'a>],
    key_fields: &[u8],
    overwrite: Overwrite,
) -> Result<Vec<&'a [u8]>> {
    let sql = "SELECT upsert_carts($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) AS only_these";
    let version = |state: &State| state.version.0;
    let ids = column(merges, |merge| merge.id().as_bytes());
    let params: [&dyn Param; 14] = [
        &ids,
        &column(merges, |merge| merge.entry.decisive().map(version)),
        &column(merges, |merge| merge.states().map(version).min()),
        &column(merges, |merge| merge.served().map(|cart| cart.updated_at)),
        &column(merges, |merge| merge.served().map(Cart::digest)),
        &column(merges, |merge| merge.states().filter_map(State::updated_at).max()),
        &column(merges, |merge| merge.entry.has_nulls()),
        &column(merges, |merge| merge.keys.as_deref()),
        &column(merges, |merge| merge.entry.to_blob()),
        &column(merges, |merge| merge.only_state().map(|state| state.time.0)),
        &column(merges, |merge| merge.only_state_from_log().map(way_of)),
        &column(merges, |merge| {
            merge.only_state_from_log().map(|state| state.place.offset)
        }),
        &key_fields,
        &(overwrite == Overwrite::All),
    ];
    let row = tx.one(sql, &params).await?;
    let Some(written) = row.get::<_, Option<Vec<&[u8]>>>("only_these") else {
        return Ok(Vec::new());
    };
    let written: HashSet<&[u8]> = written.into_iter().collect();
    Ok(ids.iter().copied().filter(|id| !written.contains(id)).collect())
}
