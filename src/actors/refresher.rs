//! Brings the store to the cache writer: first the whole window, then the feed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::audit::Audit;
use super::beat::Looks;
use super::messages::{Apply, ClientWaiting, Replace, StoreChanged, TasksWaiting};
use crate::blob::Blob;
use crate::cache::{Arrival, Cache, Freshness, Loader, Update};
use crate::event::{Changes, Rules};
use crate::holes::{Evidence, Hole, Holes, Judge, Survey};
use crate::metrics;
use crate::postgres::feed::{self, Cursor, FeedRow, Pages, Rows};
use crate::postgres::{self, Database, Mode, Tx, evidence, store};
use crate::runtime::{AnyOf, Job, Mailbox, Pause, Receive, Vitals};
use crate::time::{Clock, Time};

const MIN_PAUSE: Duration = Duration::from_millis(5);
/// After this long without a change, the refresher leaves the beat and looks less often.
const QUIET_AFTER: Duration = Duration::from_secs(1);
const QUIET_PAUSE: Duration = Duration::from_millis(100);
/// After this long, it looks less often still, and audits less often too.
const IDLE_AFTER: Duration = Duration::from_secs(3);
const IDLE_PAUSE: Duration = Duration::from_millis(250);
/// A long load shows that it is alive once in this many carts.
const CARTS_BETWEEN_SIGNS: usize = 4096;
/// Rows are handed on together until they come to this.
const BYTES_IN_AN_UPDATE: usize = 512 << 10;
const DISCARDED_AT_ONCE: usize = 100;

/// Where the cache writer takes the cache's content.
#[derive(Clone)]
pub struct CacheMailboxes {
    pub replace: Mailbox<Replace>,
    pub apply: Mailbox<Apply>,
}

pub struct Refresher {
    pub database: Database,
    pub rules: Arc<Rules>,
    pub judge: Judge,
    pub topic: Option<String>,
    /// It is the refresher that sets it.
    pub clock: Arc<Clock>,
    /// Only to read.
    pub cache: Cache,
    pub cache_writer: CacheMailboxes,
    pub workers: AnyOf<TasksWaiting>,
    pub vitals: Arc<Vitals>,
    pub metrics: metrics::Refresher,
}

/// How the cache stands to the feed.
#[derive(Default)]
enum CacheState {
    /// It is empty, or applying changes to it failed halfway. Applying them again would take versions back.
    #[default]
    Unknown,
    /// It reflects this cursor, and the feed can take it on from there.
    Following(Cursor),
    /// The same, but the changes since are too many for one reply.
    FarBehind(Cursor),
    /// It reflects this cursor, but the feed no longer has all the changes since.
    LeftBehind(Cursor),
}

#[derive(Default)]
pub struct State {
    cache: CacheState,
    /// All of it, up to the cursor.
    evidence: Evidence,
    last_change: Option<Instant>,
    looks: Looks,
    /// Until the next look, while the store is busy.
    pause: Duration,
    audit: Audit,
}

impl State {
    fn has_changed_within(&self, span: Duration) -> bool {
        self.last_change.is_some_and(|last| last.elapsed() < span)
    }
}

impl Receive<StoreChanged> for Refresher {}
impl Receive<ClientWaiting> for Refresher {}

/// What one snapshot of the store shows.
struct Snapshot {
    cursor: Cursor,
    now: Time,
    oldest_read: Option<Time>,
    arrival: Arrival,
    rows: Rows,
    new_evidence: Evidence,
}

impl Refresher {
    async fn snapshot(&self, tx: &Tx, from: Option<&Cursor>) -> postgres::Result<Snapshot> {
        let progress = feed::follow(tx, self.topic.as_deref(), from).await?;
        self.clock.set(progress.now, tx.began());
        if progress.work_waits {
            self.workers.tell(TasksWaiting);
        }
        let freshness = |as_of| Freshness::new(as_of, progress.now, tx.began());
        Ok(Snapshot {
            arrival: Arrival {
                read: freshness(progress.now),
                freshness: progress.as_of.map(freshness),
            },
            cursor: progress.cursor,
            now: progress.now,
            oldest_read: progress.oldest_read,
            rows: progress.rows,
            new_evidence: progress.evidence,
        })
    }

    /// Builds a new cache beside the old one, which goes on serving.
    async fn load(&self, state: &mut State) -> anyhow::Result<()> {
        let mut tx = self.database.begin(Mode::Snapshot).await?;
        feed::hold_trims(&tx).await?;
        let snapshot = self.snapshot(&tx, None).await?;
        let evidence = evidence::read(&tx).await?;
        let decoder = self.database.decoder().await?;
        let mut loader = Loader::new(self.rules.clone(), decoder.kept().clone(), &self.cache);
        let mut survey = Survey::new(decoder.index_fields(), &evidence);
        let cutoff = self.cache.cutoff(snapshot.now, None);
        let damaged = store::scan_active(&mut tx, cutoff, |entry, stamp| {
            if let Ok(cart) = entry.served() {
                loader.add(cart, stamp);
                survey.add(cart, snapshot.now);
            }
            if loader.count().is_multiple_of(CARTS_BETWEEN_SIGNS) {
                self.vitals.report_alive();
            }
            postgres::Result::Ok(())
        })
        .await?;
        store::scan_departures(&mut tx, &self.rules, snapshot.now, cutoff, |departure| {
            loader.add_departure(departure);
        })
        .await?;
        let horizon = store::horizon(&tx, &evidence, snapshot.now, snapshot.now.since(cutoff)).await?;
        let began = tx.began();
        tx.commit().await?;
        if !damaged.is_empty() {
            // The next load finds the hole that this makes.
            return Ok(self.discard(&damaged).await?);
        }
        // The feed will bring it back, so it counts here only for the first holes.
        let mut surveyed = survey.finish();
        self.record(&surveyed).await?;
        surveyed.merge(&evidence);
        let carts = loader.count();
        let loaded = loader.finish(snapshot.cursor.position(), horizon);
        tracing::info!(carts, took = ?began.elapsed(), "loaded the window");

        // In an unbroken history, what was true of an earlier state is true of this one.
        let still_true = match std::mem::take(&mut state.cache) {
            CacheState::LeftBehind(earlier) if snapshot.cursor.continues(&earlier) => self.cache.freshness(),
            _ => None,
        };
        let known = still_true.into_iter().chain(snapshot.arrival.freshness);
        let arrival = Arrival {
            read: snapshot.arrival.read,
            freshness: known.max_by_key(|freshness| freshness.as_of),
        };
        let holes = self.judge(&surveyed);
        self.cache_writer.replace.ask(Replace(loaded, arrival, holes)).await?;
        state.evidence = evidence;
        state.last_change = Some(Instant::now());
        state.cache = CacheState::Following(snapshot.cursor);
        self.metrics.full_refreshes.inc();
        Ok(())
    }

    async fn discard(&self, damaged: &[store::Damaged]) -> postgres::Result<()> {
        for some in damaged.chunks(DISCARDED_AT_ONCE) {
            tracing::error!(carts = some.len(), "{}, so it is set aside", some[0]);
            let tx = self.database.begin(Mode::Lazy).await?;
            store::discard(&tx, some).await?;
            tx.commit().await?;
            self.vitals.report_alive();
        }
        Ok(())
    }

    async fn follow(&self, state: &mut State, from: Cursor) -> anyhow::Result<()> {
        // The audit must see the very snapshot that the new cursor names.
        let audits = state.audit.is_due(!state.has_changed_within(IDLE_AFTER));
        let keeps_snapshot = audits || matches!(state.cache, CacheState::FarBehind(_));
        let mode = if keeps_snapshot { Mode::Snapshot } else { Mode::OneCall };
        let mut tx = self.database.begin(mode).await?;
        let snapshot = self.snapshot(&tx, Some(&from)).await?;
        let (rows, mut pages) = match snapshot.rows {
            Rows::Here(rows) => (rows, Pages::default()),
            Rows::TooMany if keeps_snapshot => (Vec::new(), Pages::after(&tx, &from).await?),
            Rows::TooMany => {
                state.cache = CacheState::FarBehind(from);
                return Ok(tx.commit().await?);
            }
            Rows::Gone => {
                state.cache = CacheState::LeftBehind(from);
                return Ok(tx.commit().await?);
            }
        };

        state.cache = CacheState::Unknown;
        state.evidence.merge(&snapshot.new_evidence);
        let holes = self.judge(&state.evidence);
        let position = snapshot.cursor.position();
        let mut update = Update::toward(&position, &holes);
        self.add_rows(rows, &mut update, state).await?;
        while let Some(rows) = pages.next(&mut tx).await? {
            self.add_rows(rows, &mut update, state).await?;
            self.vitals.report_alive();
        }
        let is_complete = snapshot.cursor.has_as_of() && !holes.keeps_unready();
        self.cache_writer
            .apply
            .ask(Apply(update, Some(snapshot.arrival)))
            .await??;
        state.cache = CacheState::Following(snapshot.cursor);
        self.metrics.incremental_refreshes.inc();

        if audits {
            self.audit(&mut state.audit, &tx, Update::toward(&position, &holes))
                .await?;
        }
        tx.commit().await?;
        state.pause = state
            .looks
            .pause_after(snapshot.now, snapshot.oldest_read, self.clock.now());
        Ok(self.record(&state.evidence.conclusions(is_complete)).await?)
    }

    /// Whenever the update is full, it goes to the cache writer, and another takes its place.
    async fn add_rows(&self, rows: Vec<FeedRow>, update: &mut Update, state: &mut State) -> anyhow::Result<()> {
        let mut bytes = 0;
        for (stamp, blob) in rows {
            let changes = Changes::from_blob(&blob)?;
            self.metrics.changes.inc_by(changes.carts.len() as u64);
            bytes += changes.bytes();
            update.add(stamp, changes);
            if bytes >= BYTES_IN_AN_UPDATE {
                let next = Update::toward(&update.toward, &update.holes);
                self.cache_writer
                    .apply
                    .ask(Apply(std::mem::replace(update, next), None))
                    .await??;
                bytes = 0;
            }
            state.last_change = Some(Instant::now());
        }
        Ok(())
    }

    /// Logs each cause that comes or goes.
    fn judge(&self, evidence: &Evidence) -> Holes {
        let now = self.clock.now();
        let cutoff = self.cache.cutoff(now, None);
        let holes = self.judge.holes(evidence, cutoff);
        let earlier = self.cache.holes();
        let is_in = |hole: &Hole, holes: &Holes| holes.all().iter().any(|each| each.cause.name() == hole.cause.name());
        for hole in holes.all().iter().filter(|hole| !is_in(hole, &earlier)) {
            tracing::error!("a hole: reads that meet it get 503. {}", hole.describe(now, cutoff));
        }
        for hole in earlier.all().iter().filter(|hole| !is_in(hole, &holes)) {
            tracing::info!(cause = hole.cause.name(), "a hole has closed");
        }
        holes
    }

    async fn record(&self, conclusions: &Evidence) -> postgres::Result<()> {
        if conclusions.is_empty() {
            return Ok(());
        }
        let tx = self.database.begin(Mode::Lazy).await?;
        feed::append_evidence(&tx, conclusions).await?;
        tx.commit().await
    }

    /// `update` is an empty one, for the position that the cache is at.
    async fn audit(&self, audit: &mut Audit, tx: &Tx, mut update: Update) -> anyhow::Result<()> {
        let findings = audit.step(tx, &self.cache, &self.clock).await?;
        self.metrics.audited_carts.inc_by(findings.carts_compared as u64);
        let carts = findings.repairs.len();
        if carts > 0 {
            tracing::error!(
                carts,
                "the audit found the cache different from the store, and repaired it"
            );
            self.metrics.audit_differences.inc_by(carts as u64);
            let repairs = Changes {
                carts: findings.repairs,
                ..Changes::default()
            };
            // No cursor has this stamp yet.
            update.add(update.toward.next, repairs);
            self.cache_writer.apply.ask(Apply(update, None)).await??;
        }
        Ok(())
    }
}

impl Job for Refresher {
    const NAME: &str = "refresher";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let _timer = self.metrics.duration.start_timer();
        match &state.cache {
            CacheState::Following(cursor) | CacheState::FarBehind(cursor) => self.follow(state, cursor.clone()).await?,
            CacheState::Unknown | CacheState::LeftBehind(_) => self.load(state).await?,
        }
        Ok(match state.cache {
            CacheState::FarBehind(_) | CacheState::LeftBehind(_) => Pause::NONE,
            _ if state.has_changed_within(QUIET_AFTER) => Pause::between(MIN_PAUSE.min(state.pause), state.pause),
            _ if state.has_changed_within(IDLE_AFTER) => Pause::between(MIN_PAUSE, QUIET_PAUSE),
            _ => Pause::between(MIN_PAUSE, IDLE_PAUSE),
        })
    }
}
