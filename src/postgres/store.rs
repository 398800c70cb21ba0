//! The store: one entry for each cart, written under the version guard.

use std::collections::HashSet;

use super::feed::{self, News};
use super::param::Param;
use super::{Result, Tx};
use crate::blob::Blob;
use crate::event::{Cart, Change, Content, Entry, Event, Outcome, Place, Source, State, Statement, Version};
use crate::time::Time;

/// One cart's events, and what they make of an entry.
struct Merge<'a> {
    events: &'a [Event],
    entry: Entry,
    outcomes: Vec<Outcome>,
}

impl<'a> Merge<'a> {
    fn new(events: &'a [Event], mut entry: Entry) -> Self {
        let outcomes = events.iter().map(|event| entry.apply(&event.statement)).collect();
        Self {
            events,
            entry,
            outcomes,
        }
    }

    fn id(&self) -> &'a str {
        &self.events[0].id
    }

    fn states(&self) -> impl Iterator<Item = &'a State> + use<'a> {
        self.events.iter().filter_map(Event::state)
    }

    fn keys(&self) -> Option<Vec<u8>> {
        let keys = |state: &State| match &state.content {
            Content::Cart { cart, .. } => Some(cart.keys().map(Option::unwrap_or_default).collect::<Vec<_>>().join(&0)),
            Content::Filtered { keys } => Some(
                keys.iter()
                    .map(|key| key.as_deref().unwrap_or("").as_bytes())
                    .collect::<Vec<_>>()
                    .join(&0),
            ),
            Content::Deleted => None,
        };
        self.entry.winner.as_ref().and_then(keys).or_else(|| {
            keys(
                self.states()
                    .filter(|state| state.content != Content::Deleted)
                    .max_by_key(|state| state.version)?,
            )
        })
    }
}

/// Rows of `carts`, column by column.
#[derive(Default)]
struct Rows<'a> {
    id: Vec<&'a [u8]>,
    version: Vec<Option<i64>>,
    lowest_version: Vec<Option<i64>>,
    active_at: Vec<Option<Time>>,
    digest: Vec<Option<i64>>,
    latest: Vec<Option<Time>>,
    has_nulls: Vec<bool>,
    keys: Vec<Option<Vec<u8>>>,
    entry: Vec<Vec<u8>>,
}

impl<'a> Rows<'a> {
    fn push(&mut self, merge: &Merge<'a>) {
        let (entry, served) = (&merge.entry, merge.entry.served().ok());
        self.id.push(merge.id().as_bytes());
        self.version.push(entry.winner.as_ref().map(|winner| winner.version.0));
        self.lowest_version
            .push(merge.states().map(|state| state.version.0).min());
        self.active_at.push(served.map(Cart::updated_at));
        self.digest.push(served.map(Cart::digest));
        self.latest.push(merge.states().filter_map(State::updated_at).max());
        self.has_nulls.push(!entry.nulls.is_empty());
        self.keys.push(merge.keys());
        self.entry.push(entry.to_blob());
    }

    /// Writes the rows that are new, those whose events all beat the stored version, and, if
    /// `merged`, all others. Locks the rest, and returns their ids.
    async fn upsert(&self, tx: &Tx<'_>, merged: bool) -> Result<Vec<&'a [u8]>> {
        let params: [&dyn Param; 10] = [
            &self.id,
            &self.version,
            &self.lowest_version,
            &self.active_at,
            &self.digest,
            &self.latest,
            &self.has_nulls,
            &self.keys,
            &self.entry,
            &merged,
        ];
        let row = tx
            .one(
                "WITH written AS (
                     INSERT INTO carts AS stored
                         (id, version, lowest_version, active_at, digest, touched_at, has_nulls, keys, entry)
                     SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5),
                            greatest(unnest($6), now()), unnest($7), unnest($8), unnest($9)
                     ON CONFLICT (id) DO UPDATE
                     SET version = excluded.version, lowest_version = excluded.lowest_version,
                         active_at = excluded.active_at, digest = excluded.digest,
                         touched_at = greatest(excluded.touched_at, stored.touched_at), has_nulls = excluded.has_nulls,
                         keys = coalesce(excluded.keys, stored.keys), entry = excluded.entry
                     WHERE $10
                        OR (excluded.lowest_version > stored.version AND NOT excluded.has_nulls AND NOT stored.has_nulls)
                     RETURNING id
                 )
                 SELECT CASE WHEN count(*) < cardinality($1) THEN coalesce(array_agg(id), '{}') END FROM written",
                &params,
            )
            .await?;
        let Some(written) = row.get::<_, Option<Vec<&[u8]>>>(0) else {
            return Ok(Vec::new());
        };
        let written: HashSet<_> = written.into_iter().collect();
        Ok(self.id.iter().copied().filter(|id| !written.contains(id)).collect())
    }
}

/// Merges the events into the store, appends what changed to the feed, and returns each event's outcome.
///
/// A higher version replaces an entry whole, so one guarded upsert settles most carts. It also
/// locks the others, in the order of their ids so that writers cannot deadlock; those are then
/// read, merged here, and written back.
pub async fn write(tx: &Tx<'_>, mut events: Vec<Event>, newest: Time) -> Result<Vec<Outcome>> {
    if events.is_empty() {
        return Ok(Vec::new());
    }
    events.sort_unstable_by(|a, b| a.id.cmp(&b.id).then_with(|| a.place().cmp(&b.place())));
    let mut merges: Vec<_> = events
        .chunk_by(|a, b| a.id == b.id)
        .map(|events| Merge::new(events, Entry::default()))
        .collect();
    let mut changes: Vec<_> = merges
        .iter()
        .map(|merge| Some(merge.entry.change(merge.id())))
        .collect();
    let mut rows = Rows::default();
    merges.iter().for_each(|merge| rows.push(merge));
    let contested = rows.upsert(tx, false).await?;

    if !contested.is_empty() {
        let mut rows = Rows::default();
        for row in tx
            .query(
                "SELECT id, entry, keys IS NULL FROM carts WHERE id = ANY ($1)",
                &[&contested],
            )
            .await?
        {
            let (id, stored, lacks_keys): (&[u8], _, bool) = (row.get(0), Entry::from_blob(row.get(1))?, row.get(2));
            let at = merges.partition_point(|merge| merge.id().as_bytes() < id);
            let merge = Merge::new(merges[at].events, stored.clone());
            changes[at] = (merge.entry.served().ok() != stored.served().ok()).then(|| merge.entry.change(merge.id()));
            // A stale state still counts for how long the entry must be remembered, and for `explain`.
            if merge.entry != stored
                || merge.outcomes.contains(&Outcome::Regressed)
                || (lacks_keys && merge.keys().is_some())
            {
                rows.push(&merge);
            }
            merges[at] = merge;
        }
        if !rows.id.is_empty() {
            rows.upsert(tx, true).await?;
        }
    }

    let mut changes: Vec<Change> = changes.into_iter().flatten().collect();
    // Each is for another cart, so their order is free, and carts of one length compress better side by side.
    changes.sort_by_cached_key(|change| {
        if let Change::Upsert(cart) = change {
            cart.json().len()
        } else {
            0
        }
    });
    if !changes.is_empty() {
        feed::append(tx, &News { newest, changes }).await?;
    }
    Ok(merges.into_iter().flat_map(|merge| merge.outcomes).collect())
}

/// Writes a made-up cart, for the caller to roll back. If even this is rejected, the fault is not in any task.
pub async fn write_canary(tx: &Tx<'_>) -> Result<()> {
    let id = format!("canary-{}", fastrand::u64(..));
    let content = Content::Cart {
        cart: Cart::new(&id, Time::system(), &[], &[], "{}"),
        unkept: Vec::new(),
    };
    let state = State {
        version: Version(1),
        place: Place {
            source: Source::Post,
            offset: 0,
        },
        content,
    };
    write(
        tx,
        vec![Event {
            id,
            statement: Statement::State(state),
        }],
        Time(0),
    )
    .await
    .map(drop)
}

/// Streams the entries of the carts that are not removed and were updated at `cutoff` or later.
pub async fn scan_active(tx: &mut Tx<'_>, cutoff: Time, mut each: impl FnMut(Entry) -> Result<()>) -> Result<()> {
    tx.scan("SELECT entry FROM carts WHERE active_at >= $1", &[&cutoff], |row| {
        each(Entry::from_blob(row.get(0))?)
    })
    .await
}

/// Streams the entries that are, or last were, under `key` in the index at this place of the rules.
pub async fn scan_group(tx: &mut Tx<'_>, index: usize, key: &str, mut each: impl FnMut(Entry)) -> Result<()> {
    tx.scan(
        "SELECT keys, entry FROM carts WHERE position($1 IN keys) > 0",
        &[&key.as_bytes()],
        |row| {
            if row.get::<_, &[u8]>(0).split(|&byte| byte == 0).nth(index) == Some(key.as_bytes()) {
                each(Entry::from_blob(row.get(1))?);
            }
            Ok(())
        },
    )
    .await
}

/// Every key in the index at this place of the rules, with how many carts have it and are active since `cutoff`.
pub async fn scan_keys(tx: &mut Tx<'_>, index: usize, cutoff: Time, mut each: impl FnMut(&[u8], i64)) -> Result<()> {
    tx.scan(
        "SELECT keys, count(*) FROM carts WHERE active_at >= $1 GROUP BY keys",
        &[&cutoff],
        |row| {
            each(
                row.get::<_, &[u8]>(0)
                    .split(|&byte| byte == 0)
                    .nth(index)
                    .unwrap_or_default(),
                row.get(1),
            );
            Ok(())
        },
    )
    .await
}

pub async fn entry(tx: &Tx<'_>, id: &str) -> Result<Option<Entry>> {
    let row = tx
        .query("SELECT entry FROM carts WHERE id = $1", &[&id.as_bytes()])
        .await?
        .pop();
    Ok(row.map(|row| Entry::from_blob(row.get(0))).transpose()?)
}

/// A run of ids, and a checksum of the active carts in it.
pub struct Slice {
    pub after: Vec<u8>,
    /// `None` if the slice reaches the end.
    pub last: Option<Vec<u8>>,
    /// The exclusive or of their digests.
    pub checksum: i64,
}

/// The next thousand ids. `cutoff` must be a whole number of microseconds.
pub async fn slice(tx: &Tx<'_>, after: Vec<u8>, cutoff: Time) -> Result<Slice> {
    let row = tx
        .one(
            "SELECT (array_agg(id ORDER BY id))[1000], coalesce(bit_xor(digest) FILTER (WHERE active_at >= $2), 0)
             FROM (SELECT id, digest, active_at FROM carts WHERE id > $1 ORDER BY id LIMIT 1000) slice",
            &[&after, &cutoff],
        )
        .await?;
    Ok(Slice {
        after,
        last: row.get(0),
        checksum: row.get(1),
    })
}

/// The carts behind a slice's checksum.
pub async fn slice_carts(tx: &Tx<'_>, slice: &Slice, cutoff: Time) -> Result<Vec<Cart>> {
    let rows = tx
        .query(
            "SELECT entry FROM (SELECT entry, active_at FROM carts WHERE id > $1 ORDER BY id LIMIT 1000) slice
             WHERE active_at >= $2",
            &[&slice.after, &cutoff],
        )
        .await?;
    let entries = rows.iter().map(|row| Entry::from_blob(row.get(0)));
    Ok(entries
        .filter_map(|entry| entry.map(|entry| entry.served().ok().cloned()).transpose())
        .collect::<std::result::Result<_, _>>()?)
}
