//! The handler, which hands the events to the enqueuer.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;

use super::body::{BodyBudget, check_headers};
use super::check::check;
use crate::actors::messages::QueuePost;
use crate::diagnosis::Observations;
use crate::http::endpoint::Request;
use crate::http::problem::Problem;
use crate::metrics;
use crate::postgres::Database;
use crate::postgres::queue::NewTask;
use crate::runtime::{Mailbox, Offload};
use crate::time::Clock;
use crate::wire::{Accepted, RefusedEvent};

/// How many bodies are checked at once.
const CHECKING_THREADS: usize = 4;
const MAX_WAIT_FOR_CHECKING: Duration = Duration::from_secs(30);
/// As long as the enqueuer may wait for a connection and then for its commit.
const ENQUEUE_TIMEOUT: Duration = Duration::from_secs(15);

/// Its clones share their limits.
#[derive(Clone)]
pub struct Intake {
    /// Only for the rules that it records.
    database: Database,
    clock: Arc<Clock>,
    observations: Observations,
    enqueuer: Mailbox<QueuePost>,
    metrics: metrics::Posts,
    bodies: BodyBudget,
    checking: Offload,
}

impl Intake {
    pub(in crate::http) async fn post(&self, request: Request) -> Result<HttpResponse, Problem> {
        let compression = check_headers(&request.http)?;
        if self.observations.queue_is_full() {
            let detail = "the queue is full; nothing was queued";
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail));
        }
        let (body, _room) = self.bodies.receive(request.body).await?;

        let decoder = self.database.decoder().await.map_err(not_queued)?;
        let clock = self.clock.clone();
        let checking = move || check(&body, compression, &decoder, clock.now());
        let checked = self.checking.reserve().await?.run(checking).await??;
        if !checked.refused.is_empty() {
            self.metrics.events_refused.inc_by(checked.refused.len() as u64);
            return Err(refusal(checked.refused));
        }

        self.enqueue(checked.tasks).await.map_err(not_queued)?;
        self.metrics.records_queued.inc_by(checked.events);
        Ok(HttpResponse::Accepted().json(Accepted {
            accepted: checked.events,
        }))
    }

    pub fn new(
        database: Database,
        clock: Arc<Clock>,
        observations: Observations,
        enqueuer: Mailbox<QueuePost>,
        metrics: metrics::Posts,
    ) -> Self {
        Self {
            database,
            clock,
            observations,
            enqueuer,
            metrics,
            bodies: BodyBudget::new(),
            checking: Offload::new(CHECKING_THREADS, MAX_WAIT_FOR_CHECKING),
        }
    }

    async fn enqueue(&self, tasks: Vec<NewTask>) -> anyhow::Result<()> {
        let asking = self.enqueuer.ask(QueuePost(tasks));
        let Ok(reply) = tokio::time::timeout(ENQUEUE_TIMEOUT, asking).await else {
            anyhow::bail!("Postgres did not confirm them within {ENQUEUE_TIMEOUT:?}");
        };
        Ok(reply??)
    }
}

fn not_queued(error: impl std::fmt::Display) -> Problem {
    Problem::unavailable(format!(
        "the events may not have been queued, and can safely be sent again: {error}"
    ))
}

/// `refused` must not be empty.
fn refusal(refused: Vec<RefusedEvent>) -> Problem {
    let RefusedEvent { event, cause } = &refused[0];
    let detail = format!("nothing was queued, because event {event} is refused: {cause}");
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail).with_errors(refused)
}
