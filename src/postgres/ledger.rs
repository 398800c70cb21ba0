//! The ledger: how far each partition has been queued, and how far it is known to go.

use super::error::Result;
use super::tx::Tx;
use crate::time::Time;

/// The ledger at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ledger {
    pub now: Time,
    pub replica_id: String,
    /// `None` until the topic has been seen.
    pub topic: Option<Topic>,
}

/// What the ledger has for the topic's current incarnation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topic {
    /// Kafka's id for it.
    pub id: String,
    pub incarnation: i64,
    /// For each partition, the first offset that is not yet queued.
    pub positions: Vec<i64>,
    /// The latest probe's time.
    pub probed_at: Time,
    /// The ends that it found.
    pub ends: Vec<i64>,
}

impl Ledger {
    /// The records of each partition that are not yet queued.
    pub fn lags(&self) -> Vec<i64> {
        let Some(topic) = &self.topic else { return Vec::new() };
        let partitions = topic.ends.iter().zip(&topic.positions);
        partitions.map(|(end, position)| (end - position).max(0)).collect()
    }

    /// The records of all partitions that are not yet queued.
    pub fn unread(&self) -> i64 {
        self.lags().iter().sum()
    }
}

pub async fn read(tx: &Tx, topic: Option<&str>) -> Result<Ledger> {
    // Every pod sends this each second, so it is no longer than it must be.
    let sql = "SELECT now(), replica.id, topic_id, incarnation, \
        ARRAY(SELECT next_offset FROM positions WHERE incarnation = topics.incarnation ORDER BY partition) positions, \
        at, ends \
        FROM replica \
        LEFT JOIN topics ON name = $1 \
        LEFT JOIN LATERAL (\
            SELECT at, ends FROM probes WHERE incarnation = topics.incarnation ORDER BY at DESC LIMIT 1\
        ) probe ON true";
    let row = tx.one(sql, &[&topic]).await?;
    let topic = row.get::<_, Option<String>>("topic_id").map(|id| Topic {
        id,
        incarnation: row.get("incarnation"),
        positions: row.get("positions"),
        probed_at: row.get::<_, Option<_>>("at").unwrap_or_default(),
        ends: row.get::<_, Option<_>>("ends").unwrap_or_default(),
    });
    Ok(Ledger {
        now: row.get("now"),
        replica_id: row.get("id"),
        topic,
    })
}

/// Starts a new incarnation of the topic and forgets the one it replaces.
/// Returns `None` if `replaces` is no longer the current one.
pub async fn begin_incarnation(tx: &Tx, topic: &str, topic_id: &str, replaces: Option<i64>) -> Result<Option<i64>> {
    // Taken from the clock, an incarnation is not given out again by a database that was emptied.
    let begin = "
        INSERT INTO topics VALUES ($1, $2, greatest((extract(epoch FROM now()) * 1000)::bigint, $3 + 1))
        ON CONFLICT (name) DO UPDATE SET topic_id = $2, incarnation = excluded.incarnation
        WHERE topics.incarnation = $3
        RETURNING incarnation";
    let Some(row) = tx.optional(begin, &[&topic, &topic_id, &replaces]).await? else {
        return Ok(None);
    };
    let forget = "
        WITH forgotten AS (DELETE FROM probes WHERE incarnation = $1)
        DELETE FROM positions WHERE incarnation = $1";
    tx.execute(forget, &[&replaces]).await?;
    Ok(Some(row.get("incarnation")))
}

/// Records that by `at` the partitions went no further than `ends`. One that has no position yet
/// gets its offset in `starts`. Does nothing if the incarnation is over.
pub async fn record_probe(tx: &Tx, incarnation: i64, at: Time, starts: &[i64], ends: &[i64]) -> Result<()> {
    let sql = "
        WITH current AS (
            SELECT incarnation FROM topics WHERE incarnation = $1
        ), added AS (
            INSERT INTO positions
            SELECT $1, nth - 1, start FROM current, unnest($3) WITH ORDINALITY AS starts(start, nth)
            WHERE nth > (SELECT count(*) FROM positions WHERE incarnation = $1)
            ON CONFLICT DO NOTHING
        ), from_before_the_clock_stepped_back AS (
            DELETE FROM probes WHERE incarnation = $1 AND at > (SELECT clock_timestamp())
        )
        INSERT INTO probes SELECT $1, $2, $4 FROM current ON CONFLICT DO NOTHING";
    tx.execute(sql, &[&incarnation, &at, &starts, &ends]).await?;
    Ok(())
}

/// Deletes the probes that a later one has made useless. Of those still ahead of the store, it
/// keeps one for each thirtieth by which their ages differ, so a long backlog leaves only a few hundred.
pub async fn prune_probes(tx: &Tx) -> Result<u64> {
    let sql = "
        WITH reached AS MATERIALIZED (
            SELECT incarnation, topic_as_of(incarnation) AS as_of FROM topics
        ), ranked AS (
            SELECT incarnation, at, as_of, row_number() OVER (
                PARTITION BY incarnation, floor(30 * ln(greatest(extract(epoch FROM now() - at), 0.001))) ORDER BY at
            ) AS nth
            FROM probes JOIN reached USING (incarnation)
        )
        DELETE FROM probes USING ranked
        WHERE (probes.incarnation, probes.at) = (ranked.incarnation, ranked.at)
          AND (ranked.at < as_of
               OR (nth > 1 AND ranked.at < now() - interval '5 s' AND ranked.at IS DISTINCT FROM as_of))";
    tx.execute(sql, &[]).await
}
