//! The actix actor around a job.
//!
//! It catches the job's panics. actix's own supervisor does not, and would lose the mailbox with the actor.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use actix::prelude::*;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::sync::Notify;

use super::job::{Job, Pause, Receive};
use super::mailbox::{self, Delivery};

const PRESENT: &str = "no message is handled during a turn or after the last";

pub(super) struct Supervised<J: Job> {
    /// A turn takes them, and puts them back. The state is made at its first use, where a panic is caught.
    work: Option<(J, Option<J::State>)>,
    /// Set by each message since the last turn began.
    mail: Rc<Notify>,
    /// A message caused a panic, which the supervisor has yet to hear of.
    panicked: bool,
}

impl<J: Job> Supervised<J> {
    pub fn new(job: J, mail: Rc<Notify>) -> Self {
        Self {
            work: Some((job, None)),
            mail,
            panicked: false,
        }
    }
}

impl<J: Job> Actor for Supervised<J> {
    type Context = Context<Self>;
}

impl<J: Receive<M>, M: mailbox::Message> Handler<Delivery<M>> for Supervised<J> {
    type Result = ();

    fn handle(&mut self, delivery: Delivery<M>, _: &mut Context<Self>) {
        let (job, state) = self.work.as_mut().expect(PRESENT);
        if catch_unwind(AssertUnwindSafe(|| {
            job.receive(state.get_or_insert_default(), delivery);
        }))
        .is_err()
        {
            *state = None;
            self.panicked = true;
        }
        self.mail.notify_one();
    }
}

/// Tells the actor to take a turn.
#[derive(Message)]
#[rtype(result = "Ending")]
pub(super) struct Turn;

/// How a turn ended.
pub(super) enum Ending {
    Worked(Pause),
    Failed(anyhow::Error),
    Panicked,
}

impl<J: Job> Handler<Turn> for Supervised<J> {
    type Result = AtomicResponse<Self, Ending>;

    fn handle(&mut self, _: Turn, _: &mut Context<Self>) -> Self::Result {
        if std::mem::take(&mut self.panicked) {
            return AtomicResponse::new(Box::pin(fut::ready(Ending::Panicked)));
        }
        // This turn sees what the messages so far have said, so they must not end the pause after it.
        self.mail.notified().now_or_never();
        let (job, state) = self.work.take().expect(PRESENT);
        let turn = take_turn(job, state)
            .into_actor(self)
            .map(|(job, state, ending), actor, _| {
                actor.work = Some((job, state));
                ending
            });
        AtomicResponse::new(Box::pin(turn))
    }
}

async fn take_turn<J: Job>(mut job: J, mut state: Option<J::State>) -> (J, Option<J::State>, Ending) {
    let turn = async {
        #[cfg(debug_assertions)]
        super::sabotage::strike(J::NAME).await;
        job.turn(state.get_or_insert_default()).await
    };
    match AssertUnwindSafe(turn).catch_unwind().await {
        Ok(Ok(pause)) => (job, state, Ending::Worked(pause)),
        Ok(Err(error)) => (job, state, Ending::Failed(error)),
        Err(_) => (job, None, Ending::Panicked),
    }
}

/// Tells the actor to finish its job, and stop.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Finish;

impl<J: Job> Handler<Finish> for Supervised<J> {
    type Result = AtomicResponse<Self, ()>;

    fn handle(&mut self, _: Finish, _: &mut Context<Self>) -> Self::Result {
        let (job, state) = self.work.take().expect(PRESENT);
        let finish = OptionFuture::from(state.map(|state| job.finish(state))).into_actor(self);
        // Unlike `stop`, this lets no further message in.
        AtomicResponse::new(Box::pin(finish.map(|_, _, context| context.terminate())))
    }
}
