//! What any service of supervised actors needs. Nothing here knows of carts, Kafka or Postgres.
//!
//! A [`Job`] says what an actor does in one *turn*, and with each kind of [`Message`]. The
//! [`Supervisor`] makes an actix actor of it, which others reach through a [`Mailbox`].

mod actor;
mod failures;
mod health;
mod job;
mod mailbox;
mod offload;
mod pending;
#[cfg(debug_assertions)]
mod sabotage;
mod signals;
mod supervisor;
mod threads;
mod turnstile;

pub use health::{Health, Vitals};
pub use job::{Job, Pause, Receive};
pub use mailbox::{AnyOf, Delivery, Mailbox, Message, NoReply, Reply};
pub use offload::{Offload, OffloadError};
pub use pending::{Pending, Replies};
pub use signals::{Signal, Signals};
pub use supervisor::{Actor, Child, Counters, Supervisor};
pub use threads::{hand_in_freed_memory, keep_releasing_memory, new_io_thread, new_thread};
pub use turnstile::Turnstile;
