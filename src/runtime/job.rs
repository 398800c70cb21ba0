//! What an actor does.

use std::time::Duration;

use super::mailbox::{Delivery, Message};

/// An actor's work. The value itself holds what the actor is given: its handles, and the mailboxes
/// that it sends to.
pub trait Job: Send + Unpin + Sized + 'static {
    /// For logs and metrics.
    const NAME: &str;

    /// What the actor remembers between turns. After a panic it starts from the default again.
    type State: Default + Unpin;

    /// One bounded pass of work. Messages wait meanwhile. After an error there is another turn, with the same state.
    fn turn(&mut self, state: &mut Self::State) -> impl Future<Output = anyhow::Result<Pause>>;

    /// Runs after the last turn, unless that panicked.
    fn finish(self, _state: Self::State) -> impl Future<Output = ()> {
        async {}
    }
}

/// A kind of message that the actor takes. Each one ends its pause.
pub trait Receive<M: Message>: Job {
    /// Runs between turns. A message that only says "look again" needs nothing here.
    fn receive(&mut self, _state: &mut Self::State, _delivery: Delivery<M>) {}
}

/// The time until the next turn. A message ends it, but not before `at_least`.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    pub at_least: Duration,
    pub at_most: Duration,
}

impl Pause {
    pub const NONE: Self = Self::exactly(Duration::ZERO);

    pub const fn between(at_least: Duration, at_most: Duration) -> Self {
        Self { at_least, at_most }
    }

    pub const fn up_to(at_most: Duration) -> Self {
        Self::between(Duration::ZERO, at_most)
    }

    pub const fn exactly(time: Duration) -> Self {
        Self::between(time, time)
    }
}
