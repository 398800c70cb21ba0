//! The client's end of a watch.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::log::{Log, WatcherId};
use super::opening::Opening;
use super::piece::{Part, Piece};
use crate::cache::scope::Scope;
use crate::cache::selector::Selector;
use crate::time::Time;
use crate::wire::{End, Names};

/// First comes all of the opening, and then one round of changes after another. What returns an
/// [`End`] fails once the cache has ended the watch.
pub struct Watch {
    names: Arc<Names>,
    selector: Arc<Selector>,
    /// `None` once it is over, so that its view is let go.
    opening: Option<Opening>,
    log: Arc<Mutex<Log>>,
    id: WatcherId,
    news: watch::Receiver<()>,
}

impl Watch {
    /// `scope` must be the subject's state at the log's end.
    pub(super) fn new(
        names: Arc<Names>,
        selector: Selector,
        scope: Scope,
        log: Arc<Mutex<Log>>,
        news: watch::Receiver<()>,
    ) -> Self {
        let id = log.lock().add_watcher();
        let selector = Arc::new(selector);
        Self {
            opening: Some(Opening::new(names.clone(), selector.clone(), scope)),
            selector,
            names,
            log,
            id,
            news,
        }
    }

    pub fn is_opening(&self) -> bool {
        self.opening.is_some()
    }

    fn piece(&self) -> Piece {
        Piece::new(self.names.clone(), self.selector.clone())
    }

    /// `None` once the opening is over. It never fails in the middle of an event. A piece may be empty, if the
    /// filter has passed nothing for a while.
    pub fn next_of_opening(&mut self) -> Result<Option<Piece>, End> {
        let Some(opening) = &mut self.opening else {
            return Ok(None);
        };
        let ended = self.log.lock().is_round_over(self.id).err();
        let mut piece = Piece::new(self.names.clone(), self.selector.clone());
        let has_more = opening.fill(&mut piece, ended.is_some());
        let is_in_event = opening.is_in_event();
        if !has_more {
            self.opening = None;
        }
        match ended {
            Some(reason) if piece.is_empty() && !is_in_event => Err(reason),
            _ => Ok(Some(piece)),
        }
    }

    pub fn is_round_over(&self) -> Result<bool, End> {
        self.log.lock().is_round_over(self.id)
    }

    /// The last one must be over. Once this one is, the client has every change that was made before this call.
    pub fn begin_round(&mut self) -> Result<(), End> {
        self.news.mark_unchanged();
        self.log.lock().begin_round(self.id)
    }

    /// `None` if the round is over.
    pub fn next_of_round(&mut self) -> Result<Option<Piece>, End> {
        let mut piece = self.piece();
        self.log.lock().fill(self.id, &mut piece)?;
        Ok((!piece.is_empty()).then_some(piece))
    }

    /// Returns once there has been a change since the last round began, or the watch has ended.
    pub async fn news(&mut self) {
        _ = self.news.changed().await;
    }

    pub fn progress(&self, as_of: Time) -> Piece {
        self.only(Part::Progress(as_of))
    }

    pub fn end(&self, reason: End) -> Piece {
        self.only(Part::End(reason))
    }

    fn only(&self, part: Part) -> Piece {
        let mut piece = self.piece();
        piece.add(part);
        piece
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.log.lock().remove_watcher(self.id);
    }
}
