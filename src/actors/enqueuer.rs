//! Commits what the pod's readers have taken, together. At a modest rate it is the number of
//! transactions that costs, not the number of records.

use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use tokio::sync::oneshot;

use super::Shared;
use super::supervisor::{Job, Pause, Supervised};
use crate::postgres::queue::{self, Advance};
use crate::postgres::{Mode, Result};

/// The most batches in one statement.
const TOGETHER: usize = 32;

/// The reply says whether the position was still the reader's, and is `None` if the enqueuer
/// panicked. Each reader waits for it, which bounds what is pending.
#[derive(Message)]
#[rtype(result = "Option<Result<bool>>")]
pub struct Enqueue(pub Advance);

pub struct Enqueuer {
    shared: Arc<Shared>,
    pending: Vec<(Advance, oneshot::Sender<Result<bool>>)>,
}

impl Handler<Enqueue> for Supervised<Enqueuer> {
    type Result = ResponseFuture<Option<Result<bool>>>;

    fn handle(&mut self, Enqueue(advance): Enqueue, _: &mut Context<Self>) -> Self::Result {
        let (enqueuer, (reply, queued)) = (self.job(), oneshot::channel());
        enqueuer.pending.push((advance, reply));
        enqueuer.shared.bells.enqueuer.notify_one();
        Box::pin(async { queued.await.ok() })
    }
}

impl Enqueuer {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            pending: Vec::new(),
        }
    }

    async fn enqueue(&self, advances: &[Advance]) -> Result<Vec<bool>> {
        // A crash may lose this commit, but then it loses the new positions too.
        let tx = self.shared.database.begin(Mode::OneCall).await?;
        let moved = queue::advance(&tx, advances).await?;
        tx.commit().await?;
        self.shared.bells.worker.notify_one();
        Ok(moved)
    }
}

impl Job for Enqueuer {
    const NAME: &str = "enqueuer";

    async fn turn(&mut self) -> anyhow::Result<Pause> {
        if self.pending.is_empty() {
            return Ok(Pause::up_to(Duration::from_secs(1)));
        }
        let (advances, replies): (Vec<_>, Vec<_>) = self.pending.drain(..self.pending.len().min(TOGETHER)).unzip();
        let outcome = self.enqueue(&advances).await;
        if let Err(error) = &outcome {
            // In an outage, those still waiting would each wait out a deadline of their own.
            self.pending
                .drain(..)
                .for_each(|(_, reply)| _ = reply.send(Err(error.clone())));
        }
        for (nth, reply) in replies.into_iter().enumerate() {
            _ = reply.send(outcome.as_ref().map(|moved| moved[nth]).map_err(Clone::clone));
        }
        Ok(Pause::NONE)
    }
}
