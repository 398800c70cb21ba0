//! Writes what the workers hand it, together, in one transaction: the tasks go, and their events,
//! feed row and dead letters come, or nothing happens.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::messages::{Decoded, Progress, StoreChanged, Write};
use crate::event::{Outcome, Rules};
use crate::metrics;
use crate::postgres::dead_letters::{self, Letter};
use crate::postgres::erasures::{self, Horizon};
use crate::postgres::queue::{self, TaskId};
use crate::postgres::{Database, Mode, Result, Tx, store};
use crate::runtime::{Delivery, Job, Mailbox, Pause, Pending, Receive};

const IDLE: Pause = Pause::up_to(Duration::from_secs(1));

pub struct Writer {
    pub database: Database,
    pub rules: Arc<Rules>,
    pub refresher: Mailbox<StoreChanged>,
    pub metrics: metrics::Writer,
}

#[derive(Default)]
pub struct State {
    writes: Pending<Write>,
    refusals: RefusalLog,
}

impl Receive<Write> for Writer {
    fn receive(&mut self, state: &mut State, delivery: Delivery<Write>) {
        state.writes.push(delivery);
    }
}

impl Writer {
    async fn write(&self, mut tasks: Vec<Decoded>, refusals: &mut RefusalLog) -> Result<Progress> {
        let _timer = self.metrics.duration.start_timer();
        let tx = self.database.begin(Mode::Durable).await?;
        let erased = self.leave_out_erased(&tx, &mut tasks).await?;
        let events = tasks.iter().flat_map(|decoded| &decoded.events);
        let nulls_by_key = tasks.iter().flat_map(|decoded| &decoded.nulls_by_key).copied();
        let met = store::meet(&tx, events, nulls_by_key).await?;
        let mut news = store::News {
            events: met.nulls,
            ..store::News::default()
        };
        if met.is_unfinished {
            store::write(&tx, &self.rules, news).await?;
            tx.commit().await?;
            self.refresher.tell(StoreChanged);
            return Ok(Progress::Unfinished);
        }

        // A task that outlived its lease may have been finished by another pod, or be here twice.
        let ids: Vec<&TaskId> = tasks.iter().map(|decoded| &decoded.task).collect();
        let mut ours: HashSet<TaskId> = queue::finish(&tx, &ids).await?.into_iter().collect();
        tasks.retain(|decoded| ours.remove(&decoded.task));

        let mut letters = Vec::new();
        for decoded in &mut tasks {
            news.events.append(&mut decoded.events);
            news.newest_event = news.newest_event.max(decoded.newest_event);
            news.evidence.merge(&decoded.evidence);
            letters.append(&mut decoded.letters);
        }
        let outcomes = store::write(&tx, &self.rules, news).await?;
        let buried = dead_letters::bury(&tx, &letters).await?;
        tx.commit().await?;

        self.refresher.tell(StoreChanged);
        self.count(&tasks, &outcomes);
        self.metrics.events.with(Outcome::Stale).inc_by(erased as u64);
        self.metrics.events.count_refused(letters.len(), buried);
        refusals.note(&letters, buried);
        Ok(Progress::Finished)
    }

    /// Returns how many events and letters that was. As a rule all are later than the last erasure, and none is looked up.
    async fn leave_out_erased(&self, tx: &Tx, tasks: &mut [Decoded]) -> Result<usize> {
        let Some(Horizon { until, mut erasures }) = erasures::hold(tx).await? else {
            return Ok(0);
        };
        let fields = self.rules.index_fields();
        let id_field = &self.rules.id;
        let mut candidates = Vec::new();
        for decoded in tasks.iter() {
            let events = decoded.events.iter().filter(|event| event.fact.time() <= until);
            candidates.extend(events.flat_map(|event| erasures.candidates(event, &fields)));
            let letters = decoded.letters.iter().filter(|letter| letter.remains.sent <= until);
            candidates.extend(letters.flat_map(|letter| erasures.candidates_in(&letter.remains, id_field)));
        }
        if candidates.is_empty() {
            return Ok(0);
        }
        erasures.extend(erasures::find(tx, &candidates).await?);

        let size = |decoded: &Decoded| decoded.events.len() + decoded.letters.len();
        let mut left_out = 0;
        for decoded in tasks {
            let before = size(decoded);
            let events = std::mem::take(&mut decoded.events).into_iter();
            decoded.events = events.filter_map(|event| erasures.sift(event, &fields)).collect();
            decoded
                .letters
                .retain(|letter| !erasures.reaches_remains(&letter.remains, id_field));
            left_out += before - size(decoded);
        }
        Ok(left_out)
    }

    fn count(&self, tasks: &[Decoded], outcomes: &[Outcome]) {
        for outcome in Outcome::ALL {
            let events = outcomes.iter().filter(|&&each| each == outcome).count();
            self.metrics.events.with(outcome).inc_by(events as u64);
        }
        let unnamed_nulls = tasks.iter().map(|decoded| decoded.unnamed_nulls).sum();
        self.metrics.events.with(Outcome::Applied).inc_by(unnamed_nulls);
        let ignored = tasks.iter().map(|decoded| decoded.ignored).sum();
        self.metrics.events_ignored.inc_by(ignored);
        let buried = tasks.iter().filter(|decoded| decoded.is_buried).count();
        self.metrics.tasks_buried.inc_by(buried as u64);
        self.metrics.tasks_done.inc_by((tasks.len() - buried) as u64);
    }
}

impl Job for Writer {
    const NAME: &str = "writer";
    type State = State;

    async fn turn(&mut self, state: &mut State) -> anyhow::Result<Pause> {
        let joins = |batch: &[Write], next: &Write| !batch[0].alone && !next.alone;
        if let Some((batch, replies)) = state.writes.take_batch(joins) {
            let tasks = batch.into_iter().flat_map(|write| write.tasks).collect();
            let outcome = self.write(tasks, &mut state.refusals).await;
            if outcome.is_err() {
                self.metrics.errors.inc();
            }
            // The workers decide what a failure means for their tasks.
            replies.send_all(outcome);
        }
        Ok(if state.writes.is_empty() { IDLE } else { Pause::NONE })
    }
}

/// Gives a flood of bad events one log line now and then.
#[derive(Default)]
struct RefusalLog {
    last_line: Option<Instant>,
    since_then: usize,
}

impl RefusalLog {
    const EVERY: Duration = Duration::from_secs(10);

    fn note(&mut self, letters: &[Letter], buried: usize) {
        let Some(latest) = letters.last() else { return };
        self.since_then += letters.len();
        if self.last_line.is_some_and(|last| last.elapsed() < Self::EVERY) {
            return;
        }
        let fate = match buried < letters.len() {
            true => "dropped, as the dead letters are full",
            false => "kept as dead letters",
        };
        let events = std::mem::take(&mut self.since_then);
        // Only the gist, since a transform's error may quote any of the event's fields.
        let latest_cause = latest.gist();
        tracing::warn!(events, latest_cause, "events were refused, and {fate}");
        self.last_line = Some(Instant::now());
    }
}
