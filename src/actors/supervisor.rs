//! Keeps an actor working: sends it one `Turn` after another, backs off when a turn fails, and
//! starts it afresh when it panics. actix's own `Supervisor` does not restart after a panic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::prelude::*;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;

use super::Shared;
use super::health::Pulse;
use crate::postgres;

/// An actor's state and its job.
pub trait Job: Unpin + Sized + 'static {
    const NAME: &str;

    /// One bounded pass of work. After an error the same state gets another turn.
    fn turn(&mut self) -> impl Future<Output = anyhow::Result<Pause>>;

    /// Runs after the last turn, unless that panicked.
    fn finish(self) -> impl Future<Output = ()> {
        async {}
    }
}

/// The time until the next turn. The actor's bell ends it, but not before `at_least`.
#[derive(Clone, Copy)]
pub struct Pause {
    pub at_least: Duration,
    pub at_most: Duration,
}

impl Pause {
    pub const NONE: Self = Self::up_to(Duration::ZERO);

    pub const fn up_to(at_most: Duration) -> Self {
        Self {
            at_least: Duration::ZERO,
            at_most,
        }
    }
}

/// The actix actor that holds a job. During a turn, other messages wait in its mailbox.
pub struct Supervised<J>(Option<J>);

impl<J> Supervised<J> {
    pub fn job(&mut self) -> &mut J {
        self.0
            .as_mut()
            .expect("no message is handled during a turn or after the last")
    }
}

impl<J: Job> Actor for Supervised<J> {
    type Context = Context<Self>;
}

#[derive(Message)]
#[rtype(result = "anyhow::Result<Pause>")]
struct Turn;

impl<J: Job> Handler<Turn> for Supervised<J> {
    type Result = AtomicResponse<Self, anyhow::Result<Pause>>;

    fn handle(&mut self, _: Turn, _: &mut Context<Self>) -> Self::Result {
        let mut job = self.0.take().expect("turns do not overlap");
        let turn = async move {
            #[cfg(debug_assertions)]
            sabotage(J::NAME).await;
            (job.turn().await, job)
        };
        AtomicResponse::new(Box::pin(turn.into_actor(self).map(|(outcome, job), actor, _| {
            actor.0 = Some(job);
            outcome
        })))
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Finish;

impl<J: Job> Handler<Finish> for Supervised<J> {
    type Result = AtomicResponse<Self, ()>;

    fn handle(&mut self, _: Finish, _: &mut Context<Self>) -> Self::Result {
        let job = self.0.take().expect("turns do not overlap");
        AtomicResponse::new(Box::pin(
            job.finish().into_actor(self).map(|(), _, context| context.stop()),
        ))
    }
}

/// For the tests, in debug builds only: a file in the folder that `CART_REPLICA_SABOTAGE` names
/// makes an actor panic once (`NAME.once`), panic at every turn (`NAME.always`) or hang (`NAME.hang`).
#[cfg(debug_assertions)]
async fn sabotage(actor: &str) {
    let Some(folder) = std::env::var_os("CART_REPLICA_SABOTAGE") else {
        return;
    };
    let file = |kind| std::path::Path::new(&folder).join(actor).with_extension(kind);
    assert!(
        std::fs::remove_file(file("once")).is_err() && !file("always").exists(),
        "the {actor} was sabotaged"
    );
    while file("hang").exists() {
        sleep(Duration::from_millis(100)).await;
    }
}

/// An actor's address, which follows it through restarts.
pub struct Link<J: Job>(Arc<Mutex<Option<Addr<Supervised<J>>>>>);

impl<J: Job> Link<J> {
    /// Sends a message and waits for the reply. An actor that is restarting counts as an outage.
    pub async fn ask<M, T>(&self, message: M) -> postgres::Result<T>
    where
        M: Message<Result = Option<postgres::Result<T>>> + Send + 'static,
        T: Send + 'static,
        Supervised<J>: Actor<Context = Context<Supervised<J>>> + Handler<M>,
    {
        let gone = || postgres::Error::Unavailable(format!("the {} is restarting", J::NAME));
        let address = self.0.lock().clone().ok_or_else(gone)?;
        address.send(message).await.ok().flatten().ok_or_else(gone)?
    }
}

impl<J: Job> Clone for Link<J> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A running actor. Dropping this stops it after its current turn.
pub struct Child {
    stop: oneshot::Sender<()>,
    stopped: oneshot::Receiver<()>,
}

impl Child {
    pub async fn stop(self) {
        drop(self.stop);
        _ = self.stopped.await;
    }
}

pub struct Supervisor<J: Job> {
    shared: Arc<Shared>,
    bell: Arc<Notify>,
    pulse: Arc<Pulse>,
    link: Link<J>,
}

impl<J: Job> Supervisor<J> {
    pub fn new(shared: &Arc<Shared>, bell: &Arc<Notify>) -> Self {
        Self {
            shared: shared.clone(),
            bell: bell.clone(),
            pulse: shared.health.register(J::NAME),
            link: Link(Arc::default()),
        }
    }

    pub fn link(&self) -> Link<J> {
        self.link.clone()
    }

    pub fn pulse(&self) -> Arc<Pulse> {
        self.pulse.clone()
    }

    /// Runs the actor on the given thread. `fresh` makes its state, at first and after each panic.
    pub fn start(self, thread: &ArbiterHandle, fresh: impl Fn(Arc<Shared>) -> J + Send + 'static) -> Child {
        let ((stop, mut stopping), (done, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
        thread.spawn_fn(move || {
            actix::spawn(async move {
                let _done = done;
                while self.live(fresh(self.shared.clone()), &mut stopping).await.is_err() {
                    self.shared.metrics.actor_restarts.with_label_values(&[J::NAME]).inc();
                    tracing::error!(actor = J::NAME, "the actor panicked, and starts afresh");
                    tokio::select! {
                        () = sleep(back_off(self.pulse.panicked(), Duration::from_secs(5))) => {}
                        _ = &mut stopping => break,
                    }
                }
            });
        });
        Child { stop, stopped }
    }

    /// One life of the actor. A panic closes its mailbox, which is the error.
    async fn live(&self, job: J, stopping: &mut oneshot::Receiver<()>) -> Result<(), MailboxError> {
        let actor = Supervised(Some(job)).start();
        *self.link.0.lock() = Some(actor.clone());
        let (mut failures, mut logged) = (0, Instant::now());
        loop {
            self.pulse.beat();
            let pause = match actor.send(Turn).await? {
                Ok(pause) => {
                    if std::mem::take(&mut failures) > 0 {
                        self.pulse.set_trouble(None);
                        tracing::info!(actor = J::NAME, "working again");
                    }
                    pause
                }
                Err(error) => {
                    failures += 1;
                    self.report(&error, failures, &mut logged);
                    let delay = back_off(failures, Duration::from_secs(1));
                    Pause {
                        at_least: delay,
                        at_most: delay,
                    }
                }
            };
            tokio::select! {
                biased;
                _ = &mut *stopping => break,
                () = self.wait(pause) => {}
            }
        }
        _ = actor.send(Finish).await;
        Ok(())
    }

    /// Logs the start of a run of failures, and a change of cause, but not each retry.
    fn report(&self, error: &anyhow::Error, failures: u32, logged: &mut Instant) {
        if let Some(mismatch @ postgres::Error::Mismatch(_)) = error.downcast_ref() {
            self.shared.mismatch.send_replace(Some(mismatch.clone()));
            return;
        }
        self.shared.metrics.actor_errors.with_label_values(&[J::NAME]).inc();
        let cause = format!("{error:#}");
        if (failures == 1 || logged.elapsed() > Duration::from_secs(5))
            && self.pulse.set_trouble(Some(cause.clone())).as_ref() != Some(&cause)
        {
            tracing::warn!(actor = J::NAME, "{cause}; will keep trying");
            *logged = Instant::now();
        }
    }

    async fn wait(&self, Pause { at_least, at_most }: Pause) {
        if !at_least.is_zero() {
            sleep(at_least).await;
        }
        if at_most > at_least {
            _ = tokio::time::timeout(at_most - at_least, self.bell.notified()).await;
        }
    }
}

/// 100 ms after the first failure, and twice as long after each further one.
pub fn back_off(failures: u32, longest: Duration) -> Duration {
    (Duration::from_millis(50) * 2_u32.pow(failures.min(16))).min(longest)
}
