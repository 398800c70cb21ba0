//! Requests that wait to be served together. At a modest rate it is the number of transactions that
//! costs, not their size.

use std::collections::VecDeque;

use super::mailbox::{Delivery, Message, Reply};

/// Each keeps its place in the mailbox until it has its reply, so [`Message::CAPACITY`] bounds these too.
pub struct Pending<M: Message>(VecDeque<Delivery<M>>);

impl<M: Message> Default for Pending<M> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<M: Message> Pending<M> {
    pub fn push(&mut self, delivery: Delivery<M>) {
        self.0.push_back(delivery);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the oldest request, and each next one for as long as it `joins` those taken so far.
    /// Drops any that nobody waits for any more.
    pub fn take_batch(&mut self, joins: impl Fn(&[M], &M) -> bool) -> Option<(Vec<M>, Replies<M::Reply>)> {
        self.0.retain(|delivery| !delivery.reply.is_abandoned());
        let first = self.0.pop_front()?;
        let mut batch = vec![first.message];
        let mut replies = vec![first.reply];
        while self.0.front().is_some_and(|next| joins(&batch, &next.message))
            && let Some(next) = self.0.pop_front()
        {
            batch.push(next.message);
            replies.push(next.reply);
        }
        Some((batch, Replies(replies)))
    }

    /// Drops every request, for the caller to answer.
    pub fn take_replies(&mut self) -> Replies<M::Reply> {
        Replies(self.0.drain(..).map(|delivery| delivery.reply).collect())
    }
}

/// The ways back to the senders of a batch.
pub struct Replies<T>(Vec<Reply<T>>);

impl<T: Clone> Replies<T> {
    pub fn send_all(self, value: T) {
        for reply in self.0 {
            reply.send(value.clone());
        }
    }
}
