//! A watch within the process.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use futures_util::{Stream, stream};

use super::replica::{Question, Replica};
use super::{Error, Mirror};
use crate::cache::{Piece, Told, Watch};
use crate::event::Cart;
use crate::query::Verb;
use crate::wire::{End, Reason};

/// Applied in order, these give what [`Mirror::carts`] gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Forget all carts. Those that there are follow.
    Reset,
    /// All the carts since the reset have come.
    Synced,
    /// A cart has come or changed. Versions may be skipped.
    Upsert(Cart),
    /// The cart with this id is no longer among them.
    Remove(String, Reason),
}

struct Open {
    replica: Arc<Replica>,
    question: Question,
    watch: Watch,
}

impl Open {
    /// `None` if there is nothing new.
    fn next_piece(&mut self) -> Result<Option<Piece>, End> {
        if let Some(piece) = self.watch.next_of_opening()? {
            return Ok(Some(piece));
        }
        if self.watch.is_round_over()? {
            self.watch.begin_round()?;
        }
        self.watch.next_of_round()
    }
}

struct Changes {
    mirror: Mirror,
    index: String,
    parameters: Vec<(String, String)>,
    open: Option<Open>,
    waiting: VecDeque<Change>,
    has_failed: bool,
}

pub(super) fn stream(
    mirror: Mirror,
    index: &str,
    parameters: &[(&str, &str)],
) -> impl Stream<Item = Result<Change, Error>> + Send + use<> {
    let changes = Changes {
        mirror,
        index: index.to_owned(),
        parameters: parameters
            .iter()
            .map(|&(name, value)| (name.to_owned(), value.to_owned()))
            .collect(),
        open: None,
        waiting: VecDeque::new(),
        has_failed: false,
    };
    stream::unfold(
        changes,
        |mut changes| async move { Some((changes.next().await, changes)) },
    )
}

impl Changes {
    async fn next(&mut self) -> Result<Change, Error> {
        if self.has_failed {
            self.tick().await;
        }
        let outcome = self.try_next().await;
        self.has_failed = outcome.is_err();
        if self.has_failed {
            self.open = None;
            self.mirror.state.mark_unchanged();
        }
        outcome
    }

    /// Returns within a second. If the mirror's thread has died, the stream has said all that it can.
    async fn tick(&mut self) {
        if self.mirror.state.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }

    fn open(&self) -> Result<Open, Error> {
        let parameters: Vec<(&str, &str)> = self
            .parameters
            .iter()
            .map(|(name, value)| (&**name, &**value))
            .collect();
        self.mirror.with(|replica| {
            let question = replica.question(Verb::Watch, &self.index, &parameters)?;
            Ok(Open {
                watch: replica.watch(&question)?,
                replica: replica.clone(),
                question,
            })
        })
    }

    async fn try_next(&mut self) -> Result<Change, Error> {
        loop {
            if let Some(change) = self.waiting.pop_front() {
                return Ok(change);
            }
            let Some(open) = &mut self.open else {
                self.open = Some(self.open()?);
                return Ok(Change::Reset);
            };
            let Ok(piece) = open.next_piece() else {
                self.open = None;
                continue;
            };
            // A hole is set before the changes that open it, so this keeps all of those back.
            self.mirror.with(|_| open.replica.check(&open.question))?;
            match piece {
                Some(piece) => self.waiting.extend(piece.into_told().map(Change::from)),
                None => {
                    let tick = pin!(self.mirror.state.changed());
                    let has_thread_died =
                        matches!(select(tick, pin!(open.watch.news())).await, Either::Left((Err(_), _)));
                    if has_thread_died {
                        return Err(Error::stale(None));
                    }
                }
            }
        }
    }
}

impl From<Told> for Change {
    fn from(told: Told) -> Self {
        match told {
            Told::Upsert(cart) => Self::Upsert(cart),
            Told::Remove(id, reason) => Self::Remove(id, reason),
            Told::Synced => Self::Synced,
        }
    }
}
