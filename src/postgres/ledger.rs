//! The ledger: the schema's one topic, how far each partition has been queued, and how far it is known to go.

use tokio_postgres::Row;

use super::error::{Error, Result};
use super::param::column;
use super::tx::{Epoch, Tx};
use crate::event::Mark;
use crate::time::Time;

/// The ledger at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ledger {
    pub now: Time,
    pub epoch: Epoch,
    pub replica_id: String,
    /// `None` until a topic has been seen.
    pub topic: Option<Topic>,
}

/// What the ledger has for the topic's current incarnation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topic {
    pub name: String,
    /// Kafka's id for it.
    pub id: String,
    /// Empty if it is not known.
    pub cluster_id: String,
    pub incarnation: i64,
    pub positions: Vec<Position>,
    /// The latest probe's time.
    pub probed_at: Time,
    /// The ends that it found.
    pub ends: Vec<Mark>,
}

/// How far one partition has been queued.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    /// The topic's, or a later one if the partition's log has been cut back.
    pub incarnation: i64,
    /// Everything before it is queued.
    pub next: Mark,
    /// Where the log ended when this incarnation began.
    pub history_end: i64,
}

impl Topic {
    /// Whether a client that knows its cluster by this id reaches some other topic of the same name.
    pub fn is_on_other_cluster(&self, cluster_id: &str) -> bool {
        !self.cluster_id.is_empty() && !cluster_id.is_empty() && self.cluster_id != cluster_id
    }
}

impl Ledger {
    /// The first offset of each partition that is not yet queued.
    pub fn offsets(&self) -> Vec<i64> {
        let positions = self.topic.iter().flat_map(|topic| &topic.positions);
        positions.map(|position| position.next.offset).collect()
    }

    /// The records of each partition that are not yet queued.
    pub fn lags(&self) -> Vec<i64> {
        let Some(topic) = &self.topic else { return Vec::new() };
        let lag = |(end, position): (&Mark, &Position)| (end.offset - position.next.offset).max(0);
        topic.ends.iter().zip(&topic.positions).map(lag).collect()
    }

    /// The records of all partitions that are not yet queued.
    pub fn unread(&self) -> i64 {
        self.lags().iter().sum()
    }

    /// Whether Kafka has answered a probe since, and yet a partition that is behind has not moved.
    pub fn has_stalled_since(&self, earlier: &Self) -> bool {
        let Some((topic, earlier)) = self.topic.as_ref().zip(earlier.topic.as_ref()) else {
            return false;
        };
        let mut partitions = topic.positions.iter().zip(&earlier.positions).zip(self.lags());
        topic.probed_at > earlier.probed_at && partitions.any(|((now, then), lag)| now == then && lag > 0)
    }
}

/// `row` is the overview's.
pub(super) fn ledger_in(row: &Row, epoch: Epoch) -> Result<Ledger> {
    let topic = row.get::<_, Option<String>>("topic").map(|name| Topic {
        name,
        id: row.get("topic_id"),
        cluster_id: row.get("cluster_id"),
        incarnation: row.get("incarnation"),
        positions: positions_in(row),
        probed_at: row.get::<_, Option<_>>("probed_at").unwrap_or_default(),
        ends: marks_in(row, "ends", "end_epochs"),
    });
    let replica_id: Option<String> = row.get("replica_id");
    Ok(Ledger {
        now: row.get("now"),
        epoch,
        replica_id: replica_id.ok_or_else(Error::lost_row)?,
        topic,
    })
}

fn numbers_in(row: &Row, name: &str) -> Vec<i64> {
    row.get::<_, Option<_>>(name).unwrap_or_default()
}

fn marks_in(row: &Row, offsets: &str, epochs: &str) -> Vec<Mark> {
    let epochs: Vec<i32> = row.get::<_, Option<_>>(epochs).unwrap_or_default();
    let marks = numbers_in(row, offsets).into_iter().zip(epochs);
    marks
        .map(|(offset, leader_epoch)| Mark { offset, leader_epoch })
        .collect()
}

fn positions_in(row: &Row) -> Vec<Position> {
    let incarnations = numbers_in(row, "logs");
    let history_ends = numbers_in(row, "history");
    let position = |(partition, next): (usize, Mark)| Position {
        incarnation: incarnations[partition],
        next,
        history_end: history_ends[partition],
    };
    let marks = marks_in(row, "offsets", "epochs");
    marks.into_iter().enumerate().map(position).collect()
}

/// Gives the replica a new id, and so a new consumer group, unless its id or its epoch have changed since `seen`.
pub async fn renew_id(tx: &Tx, seen: &Ledger) -> Result<bool> {
    let sql = "UPDATE replica SET id = right(gen_random_uuid()::text, 12) WHERE id = $1";
    Ok(tx.epoch == seen.epoch && tx.execute(sql, &[&seen.replica_id.as_str()]).await? > 0)
}

/// Above all that the schema has used. Being taken from the clock, it is also above those of a schema that was emptied.
pub async fn next_incarnation(tx: &Tx) -> Result<i64> {
    let sql = "SELECT greatest((extract(epoch FROM now()) * 1000)::bigint, max(incarnation) + 1) FROM positions";
    Ok(tx.one(sql, &[]).await?.get(0))
}

/// Records a topic's name, ids and incarnation, and forgets the positions and the probes of any other.
/// Returns false, and does nothing, if `replaces` is no longer the current incarnation.
pub async fn begin_topic(tx: &Tx, topic: &Topic, replaces: Option<i64>) -> Result<bool> {
    let sql = "
        INSERT INTO topics (name, topic_id, cluster_id, incarnation) VALUES ($1, $2, $3, $4)
        ON CONFLICT ((true)) DO UPDATE SET topic_id = $2, cluster_id = $3, incarnation = $4
        WHERE topics.incarnation = $5";
    let [name, id, cluster_id] = [&topic.name, &topic.id, &topic.cluster_id].map(String::as_str);
    if tx
        .execute(sql, &[&name, &id, &cluster_id, &topic.incarnation, &replaces])
        .await?
        == 0
    {
        return Ok(false);
    }
    tx.script("DELETE FROM probes; DELETE FROM positions").await?;
    Ok(true)
}

/// Keeps every other prober from changing the topic or starting its partitions, until the transaction
/// ends. Returns false if the incarnation is over.
pub async fn hold_topic(tx: &Tx, incarnation: i64, cluster_id: &str) -> Result<bool> {
    let sql = "UPDATE topics SET cluster_id = $2 WHERE incarnation = $1";
    Ok(tx.execute(sql, &[&incarnation, &cluster_id]).await? > 0)
}

/// Gives a partition its first position, or a first one in place of the incarnation that it `replaces`.
/// Returns false if another prober has been quicker.
pub async fn start_partition(tx: &Tx, partition: i32, start: Position, replaces: Option<i64>) -> Result<bool> {
    let sql = "
        INSERT INTO positions (partition, incarnation, next_offset, leader_epoch, history_end)
        VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (partition) DO UPDATE SET incarnation = $2, next_offset = $3, leader_epoch = $4, history_end = $5
        WHERE positions.incarnation = $6";
    let Position {
        incarnation,
        next: Mark { offset, leader_epoch },
        history_end,
    } = start;
    let started = tx
        .execute(
            sql,
            &[
                &partition,
                &incarnation,
                &offset,
                &leader_epoch,
                &history_end,
                &replaces,
            ],
        )
        .await?;
    Ok(started > 0)
}

/// Notes that the leader of a later epoch has the records before a position, unless that has moved or is
/// moving. Waiting for an enqueuer could deadlock with it.
pub async fn confirm_position(tx: &Tx, partition: i32, position: Position, leader_epoch: i32) -> Result<()> {
    let sql = "
        UPDATE positions SET leader_epoch = $5
        WHERE partition = (
            SELECT partition FROM positions
            WHERE (partition, incarnation, next_offset, leader_epoch) = ($1, $2, $3, $4)
            FOR UPDATE SKIP LOCKED)";
    let Position { incarnation, next, .. } = position;
    tx.execute(
        sql,
        &[
            &partition,
            &incarnation,
            &next.offset,
            &next.leader_epoch,
            &leader_epoch,
        ],
    )
    .await?;
    Ok(())
}

/// Records that by `at` the partitions went no further than `ends`. Does nothing if the incarnation is over,
/// or if the last probe has found a later leader.
pub async fn record_probe(tx: &Tx, incarnation: i64, at: Time, ends: &[Mark]) -> Result<()> {
    let sql = "
        WITH from_before_the_clock_stepped_back AS (
            DELETE FROM probes WHERE incarnation = $1 AND at > (SELECT clock_timestamp())
        ), last AS (
            SELECT leader_epochs FROM probes WHERE incarnation = $1 ORDER BY at DESC LIMIT 1
        )
        INSERT INTO probes (incarnation, at, ends, leader_epochs)
        SELECT $1, $2, $3, $4 FROM topics
        WHERE incarnation = $1
          AND NOT EXISTS (SELECT FROM last, unnest(leader_epochs, $4) AS epochs (known, found)
                          WHERE found >= 0 AND found < known)
        ON CONFLICT DO NOTHING";
    let offsets = column(ends, |end| end.offset);
    let epochs = column(ends, |end| end.leader_epoch);
    tx.execute(sql, &[&incarnation, &at, &offsets, &epochs]).await?;
    Ok(())
}

/// Whether a probe later than `time` is recorded. First waits for any prober that holds the topic, and then holds it.
pub async fn has_probe_after(tx: &Tx, time: Time) -> Result<bool> {
    tx.script("SELECT FROM topics FOR UPDATE").await?;
    let sql = "SELECT FROM probes JOIN topics USING (incarnation) WHERE at > $1 LIMIT 1";
    Ok(tx.optional(sql, &[&time]).await?.is_some())
}

/// Deletes the probes that a later one has made useless. Of those still ahead of the store, it
/// keeps one for each thirtieth by which their ages differ, so a long backlog leaves only a few hundred.
/// The last always stays, since only it can show that a log has lost its end.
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
          AND ranked.at < (SELECT max(at) FROM probes)
          AND (ranked.at < as_of
               OR (nth > 1 AND ranked.at < now() - interval '5 s' AND ranked.at IS DISTINCT FROM as_of))";
    tx.execute(sql, &[]).await
}
