//! Merges events into the store, and appends what that changed to the feed.
//!
//! A later state with a higher version replaces an entry whole, so one guarded upsert settles most carts. It also
//! locks the others, in the order of their ids so that writers cannot deadlock. Those *contested*
//! carts are then read, merged here, and written back.

use super::damage::{COLUMNS, write_off};
use super::keys::join_fields;
use super::read::open_entry;
use super::rows::{Merge, Overwrite, upsert};
use crate::event::{
    Cart, Change, Changes, Content, Entry, Event, Fact, Field, Outcome, Removal, Rules, Source, State, Version,
};
use crate::holes::Evidence;
use crate::postgres::error::Result;
use crate::postgres::feed;
use crate::postgres::tx::Tx;
use crate::time::Time;

/// A merge, and whether the caches need to hear of it.
struct Written<'a> {
    merge: Merge<'a>,
    changes_cache: bool,
    /// The cart is served with a lower version than before.
    restarts: bool,
}

impl Written<'_> {
    fn changes(&self) -> impl Iterator<Item = Change> {
        let id = self.merge.id();
        let removal = self.restarts.then(|| Change::Remove(id.to_owned(), Removal::Deleted));
        let change = (self.changes_cache || self.restarts).then(|| self.merge.entry.change(id));
        removal.into_iter().chain(change)
    }
}

/// What to write together.
#[derive(Default)]
pub struct News {
    pub events: Vec<Event>,
    /// When the latest of them happened.
    pub newest_event: Time,
    /// Of these events, and of the records that gave none.
    pub evidence: Evidence,
    /// Carts whose rows the transaction has deleted. The caches hear of that first.
    pub forgotten: Vec<String>,
}

/// Returns each event's outcome. `rules` are those that the events were decoded under.
pub async fn write(tx: &Tx, rules: &Rules, news: News) -> Result<Vec<Outcome>> {
    let News {
        mut events,
        newest_event,
        mut evidence,
        forgotten,
    } = news;
    let removals = forgotten.into_iter().map(|id| Change::Remove(id, Removal::Erased));
    if events.is_empty() {
        append_to_feed(tx, removals.collect(), newest_event, &evidence).await?;
        return Ok(Vec::new());
    }
    events.sort_unstable_by(|a, b| a.id.cmp(&b.id).then_with(|| a.place().cmp(&b.place())));
    let fields = rules.index_fields();
    let as_if_new = |events| Written {
        merge: Merge::new(events, Entry::default(), false, &fields),
        changes_cache: true,
        restarts: false,
    };
    let mut carts: Vec<Written> = events.chunk_by(|a, b| a.id == b.id).map(as_if_new).collect();

    let key_fields = join_fields(&fields);
    let merges: Vec<&Merge> = carts.iter().map(|cart| &cart.merge).collect();
    let contested = upsert(tx, &merges, &key_fields, Overwrite::Beaten).await?;
    if !contested.is_empty() {
        merge_contested(tx, &mut carts, &contested, &fields, &mut evidence).await?;
    }

    let changes = removals.chain(carts.iter().flat_map(Written::changes)).collect();
    append_to_feed(tx, changes, newest_event, &evidence).await?;
    Ok(carts.into_iter().flat_map(|cart| cart.merge.outcomes).collect())
}

/// `carts` are in the order of their ids, and the contested ones are locked.
async fn merge_contested(
    tx: &Tx,
    carts: &mut [Written<'_>],
    contested: &[&[u8]],
    fields: &[Field],
    evidence: &mut Evidence,
) -> Result<()> {
    let sql = format!("SELECT {COLUMNS}, keys IS NOT NULL AS has_keys FROM carts WHERE id = ANY ($1)");
    let mut to_write = Vec::new();
    for row in tx.query(&sql, &[&contested]).await? {
        let id: &[u8] = row.get("id");
        let has_keys: bool = row.get("has_keys");
        let (stored, is_damaged) = match open_entry(&row)? {
            Ok(stored) => (stored, false),
            Err(damaged) => (write_off(tx, &row, &damaged, evidence).await?, true),
        };
        let at = carts.partition_point(|cart| cart.merge.id().as_bytes() < id);
        let merge = Merge::new(carts[at].merge.events, stored.clone(), has_keys, fields);

        // A state that loses still counts for how long the entry must be remembered, and for `explain`.
        let has_later_time = merge.outcomes.contains(&Outcome::Regressed);
        let has_first_keys = !has_keys && merge.keys.is_some();
        if is_damaged || merge.entry != stored || has_later_time || has_first_keys {
            to_write.push(at);
        }
        carts[at] = Written {
            changes_cache: is_damaged || merge.served() != stored.served().ok(),
            restarts: merge.entry.restarts(&stored),
            merge,
        };
    }
    if !to_write.is_empty() {
        let merges: Vec<&Merge> = to_write.iter().map(|&at| &carts[at].merge).collect();
        upsert(tx, &merges, &join_fields(fields), Overwrite::All).await?;
    }
    Ok(())
}

async fn append_to_feed(tx: &Tx, mut carts: Vec<Change>, newest_event: Time, evidence: &Evidence) -> Result<()> {
    // Carts of one length compress better side by side. A cart that has two changes is removed first, as it must be.
    carts.sort_by_key(|change| match change {
        Change::Upsert(cart) => cart.json.len(),
        Change::Remove(..) => 0,
    });
    feed::append(tx, &Changes { newest_event, carts }, evidence).await
}

/// Writes a made-up cart, for the caller to roll back. If even this is rejected, the fault is not in any task.
pub async fn write_canary(tx: &Tx, rules: &Rules) -> Result<()> {
    let id = format!("canary-{}", fastrand::u64(..));
    let cart = Cart {
        updated_at: Time::system(),
        json: "{}".into(),
        id: id.as_str().into(),
    };
    let unkept = Vec::new();
    let content = Content::Cart { cart, unkept };
    let event = Event {
        id,
        fact: Fact::State(State::made_up(Version(1), content)),
        keys: Some(Vec::new()),
        absent_keys: Vec::new(),
    };
    let news = News {
        events: vec![event],
        ..News::default()
    };
    write(tx, rules, news).await?;
    Ok(())
}

/// For a store that has no cart. What the topic said can be read again, and a posted delete cannot.
pub(in crate::postgres) async fn forget_all_but_posted_deletes(tx: &mut Tx) -> Result<()> {
    let is_posted_delete = |state: &State| state.place.source == Source::Post && state.content == Content::Deleted;
    let mut kept: Vec<Vec<u8>> = Vec::new();
    tx.scan("SELECT id, entry FROM carts", &[], |row| {
        if open_entry(&row)?.is_ok_and(|entry| entry.winner().is_some_and(is_posted_delete)) {
            kept.push(row.get("id"));
        }
        Result::Ok(())
    })
    .await?;
    tx.execute("DELETE FROM carts WHERE id <> ALL ($1)", &[&kept]).await?;
    Ok(())
}
