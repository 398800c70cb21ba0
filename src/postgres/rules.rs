//! The settings that a schema was filled under. A pod must agree with them, unless there is nothing to lose yet.

use serde_json::Value;

use super::error::{Error, Result};
use super::settings::{Access, Purpose};
use super::tx::Tx;
use super::upkeep::POD_LOCK_CLASS;
use super::{evidence, store};
use crate::event::Rules;

/// What a schema has recorded.
pub(super) struct Recorded {
    /// It changes when the rules are replaced.
    pub replica_id: String,
    pub rules: Rules,
}

/// The first pod records its settings. One that is starting replaces them, if no cart has been stored.
/// `known_id` is the replica's id, as the last call gave it.
pub(super) async fn check(tx: &mut Tx, purpose: &Purpose, known_id: Option<&str>) -> Result<Recorded> {
    let is_pod = purpose.access == Access::Pod;
    if purpose.access != Access::Tool {
        record(tx, purpose).await?;
    }
    let sql = "SELECT id, rules, catalog, (SELECT name FROM topics) AS topic FROM replica";
    let row = tx.one(sql, &[]).await?;
    let ours = purpose.decoder.rules();
    let rules = serde_json::from_str(row.get("rules"))
        .and_then(|record| Rules::from_record(&record))
        .map_err(|error| Error::Mismatch(format!("the schema's recorded rules are damaged: {error}")))?;
    let differences = ours.conflicts_with(&rules);
    let has_other_catalog = is_pod && purpose.catalog != row.get("catalog");
    let topics = purpose.topic.as_deref().zip(row.get::<_, Option<&str>>("topic"));
    let has_other_topic = topics.is_some_and(|(ours, recorded)| ours != recorded);

    let reads_otherwise = ours.record() != rules.record() || has_other_catalog || has_other_topic;
    if reads_otherwise && is_pod && known_id.is_none() && start_again(tx).await? {
        tracing::warn!("the schema has no cart yet, so it takes these settings, and reads the topic again");
        record(tx, purpose).await?;
        return Ok(Recorded {
            replica_id: tx.one("SELECT id FROM replica", &[]).await?.get("id"),
            rules: ours.clone(),
        });
    }
    if !differences.is_empty() {
        return Err(Error::Mismatch(format!(
            "schema {} was filled under other rules: {}. To change the rules, give the new pods a new \
             `postgres.schema`: it fills itself from the topic while the old pods keep serving. Carry over what \
             was posted with `cart-replica export`, and erasures with `cart-replica erasures`.",
            tx.schema(),
            differences.join("; ")
        )));
    }
    let id: String = row.get("id");
    // Any pod may decode any record, so one that lacks the schemas would refuse its share.
    let was_corrected = known_id.is_some_and(|known| known != id);
    if has_other_catalog && (purpose.catalog.is_none() || was_corrected) {
        return Err(Error::Mismatch(format!(
            "schema {} is filled with a `registry.url` or an `events.schema` that this pod does not have",
            tx.schema()
        )));
    }
    if has_other_catalog && known_id.is_none() {
        tx.execute("UPDATE replica SET catalog = $1", &[&purpose.catalog])
            .await?;
    }
    Ok(Recorded { replica_id: id, rules })
}

async fn record(tx: &Tx, purpose: &Purpose) -> Result<()> {
    let sql = "
        INSERT INTO replica (id, rules, catalog) SELECT right(gen_random_uuid()::text, 12), $1, $2
        WHERE NOT EXISTS (SELECT FROM replica)";
    let rules = Value::from(purpose.decoder.rules().record()).to_string();
    tx.execute(sql, &[&rules.as_str(), &purpose.catalog]).await?;
    Ok(())
}

/// Forgets all that came from the topic, and ends the epoch, so that the running pods check their settings again.
/// Returns false, and does nothing, if the schema has had a cart.
async fn start_again(tx: &mut Tx) -> Result<bool> {
    if has_had_cart(tx).await? {
        return Ok(false);
    }
    // Waits for the transactions that pods have begun, and keeps out new ones.
    let lock = "SELECT pg_advisory_xact_lock($1, hashtext($2))";
    tx.query(lock, &[&POD_LOCK_CLASS, &tx.schema()]).await?;
    if has_had_cart(tx).await? {
        return Ok(false);
    }
    store::forget_all_but_posted_deletes(tx).await?;
    let tables = [
        "replica",
        "epoch",
        "topics",
        "positions",
        "probes",
        "tasks",
        "feed",
        "evidence",
        "record_keys",
        "keyed_carts",
    ];
    let deletes = tables.map(|table| format!("DELETE FROM {table};")).concat();
    tx.script(&(deletes + "DELETE FROM dead_letters WHERE partition IS NOT NULL"))
        .await?;
    Ok(true)
}

/// A posted event that is still in the queue may be one.
async fn has_had_cart(tx: &Tx) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM tasks WHERE incarnation IS NULL) OR EXISTS (SELECT FROM carts WHERE active_at IS NOT NULL)";
    Ok(evidence::read(tx).await?.has_served() || tx.one(sql, &[]).await?.get(0))
}
