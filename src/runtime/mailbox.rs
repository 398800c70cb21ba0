//! Typed and bounded ways to reach an actor.
//!
//! actix lets every clone of an address past its mailbox's capacity, so the bound is kept here.

use std::sync::Arc;

use actix::Recipient;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// Something that one actor tells or asks another.
pub trait Message: Send + 'static {
    type Reply: Send + 'static;

    /// How many an actor may hold without having replied. The default suits a notice that says "look again".
    const CAPACITY: usize = 1;
}

/// The way back to a message's sender. It holds the message's place in the mailbox until it is used or dropped.
pub struct Reply<T> {
    /// `None` if nobody waits.
    sender: Option<oneshot::Sender<T>>,
    _place: OwnedSemaphorePermit,
}

impl<T> Reply<T> {
    pub fn send(self, value: T) {
        if let Some(sender) = self.sender {
            _ = sender.send(value);
        }
    }

    /// Whether the sender asked, and has since stopped waiting.
    pub fn is_abandoned(&self) -> bool {
        self.sender.as_ref().is_some_and(oneshot::Sender::is_closed)
    }
}

/// A message as its actor gets it.
pub struct Delivery<M: Message> {
    pub message: M,
    pub reply: Reply<M::Reply>,
}

impl<M: Message> actix::Message for Delivery<M> {
    type Result = ();
}

/// The actor panicked or stopped before it replied. It may or may not have done what was asked.
#[derive(Debug, thiserror::Error)]
#[error("the {0} actor gave no reply, and is restarting")]
pub struct NoReply(&'static str);

/// Where one actor takes one kind of message. It stays good through the actor's panics.
pub struct Mailbox<M: Message> {
    actor: &'static str,
    recipient: Recipient<Delivery<M>>,
    places: Arc<Semaphore>,
}

impl<M: Message> Clone for Mailbox<M> {
    fn clone(&self) -> Self {
        Self {
            actor: self.actor,
            recipient: self.recipient.clone(),
            places: self.places.clone(),
        }
    }
}

impl<M: Message> Mailbox<M> {
    pub(super) fn new(actor: &'static str, recipient: Recipient<Delivery<M>>) -> Self {
        Self {
            actor,
            recipient,
            places: Arc::new(Semaphore::new(M::CAPACITY)),
        }
    }

    fn deliver(&self, message: M, sender: Option<oneshot::Sender<M::Reply>>, place: OwnedSemaphorePermit) {
        let reply = Reply { sender, _place: place };
        self.recipient.do_send(Delivery { message, reply });
    }

    /// Sends a notice and does not wait. If the mailbox is full, the actor is about to hear the same
    /// anyway: then this drops the notice, and returns false.
    pub fn tell(&self, notice: M) -> bool {
        let place = self.places.clone().try_acquire_owned();
        place.map(|place| self.deliver(notice, None, place)).is_ok()
    }

    /// Waits for room in the mailbox, and then for the reply.
    pub async fn ask(&self, request: M) -> Result<M::Reply, NoReply> {
        let place = self.places.clone().acquire_owned().await;
        let (sender, reply) = oneshot::channel();
        self.deliver(request, Some(sender), place.expect("the semaphore is never closed"));
        reply.await.map_err(|_| NoReply(self.actor))
    }
}

/// The mailboxes of several actors, any one of which will do.
#[derive(Clone)]
pub struct AnyOf<M: Message>(pub Vec<Mailbox<M>>);

impl<M: Message + Clone> AnyOf<M> {
    /// Tells the first actor that does not have the notice waiting already.
    pub fn tell(&self, notice: M) {
        for mailbox in &self.0 {
            if mailbox.tell(notice.clone()) {
                return;
            }
        }
    }
}
