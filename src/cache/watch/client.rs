//! The client's end of a watch.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::log::{Log, WatcherId};
use super::opening::Opening;
use super::piece::{Part, Piece};
use super::resumption::Resumption;
use crate::cache::history::{Cursor, Difference, Past};
use crate::cache::scope::Scope;
use crate::cache::selector::Selector;
use crate::wire::{End, Names, Progress};

/// What comes before the rounds.
enum Start {
    /// Nothing has been sent. With a past, it is to be a resumption.
    Unprepared(Scope, Option<Past>),
    Snapshots(Opening),
    Resumption(Resumption),
    /// Its view has been let go.
    Over,
}

/// First comes all of the opening, and then one round of changes after another. What returns an
/// [`End`] fails once the cache has ended the watch.
pub struct Watch {
    names: Arc<Names>,
    selector: Arc<Selector>,
    start: Start,
    /// What the client has once the opening is over. `None` if the cache was not loaded.
    pub opened_at: Option<Cursor>,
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
        Self {
            names,
            selector: Arc::new(selector),
            start: Start::Unprepared(scope, None),
            opened_at: None,
            log,
            id,
            news,
        }
    }

    pub(in crate::cache) fn begin(&mut self, opened_at: Option<Cursor>, resumes_from: Option<Past>) {
        self.opened_at = opened_at;
        if let Start::Unprepared(_, past) = &mut self.start {
            *past = resumes_from;
        }
    }

    /// Whether `prepare` may take a look at every cart of the subject.
    pub fn is_resuming(&self) -> bool {
        matches!(self.start, Start::Unprepared(_, Some(_)))
    }

    /// Finds what the opening is to hold. Each later call is quick.
    pub fn prepare(&mut self) {
        self.start = match std::mem::replace(&mut self.start, Start::Over) {
            Start::Unprepared(scope, None) => {
                Start::Snapshots(Opening::new(self.names.clone(), self.selector.clone(), scope))
            }
            Start::Unprepared(scope, Some(past)) => {
                Start::Resumption(Resumption::new(Difference::of(&past, &self.selector, &scope)))
            }
            prepared => prepared,
        };
    }

    pub fn is_opening(&self) -> bool {
        !matches!(self.start, Start::Over)
    }

    fn piece(&self) -> Piece {
        Piece::new(self.names.clone(), self.selector.clone())
    }

    /// `None` once the opening is over. It never fails in the middle of an event. A piece may be empty, if the
    /// filter has passed nothing for a while.
    pub fn next_of_opening(&mut self) -> Result<Option<Piece>, End> {
        if !self.is_opening() {
            return Ok(None);
        }
        self.prepare();
        let ended = self.log.lock().is_round_over(self.id).err();
        let mut piece = self.piece();
        let has_more = match &mut self.start {
            Start::Snapshots(opening) => opening.fill(&mut piece, ended.is_some()),
            Start::Resumption(resumption) => ended.is_some() || resumption.fill(&mut piece),
            Start::Unprepared(..) | Start::Over => false,
        };
        if !has_more {
            self.start = Start::Over;
        }
        let is_in_event = matches!(&self.start, Start::Snapshots(opening) if opening.is_in_event());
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

    pub fn progress(&self, cursor: &Cursor) -> Piece {
        self.only(Part::Progress(Progress {
            as_of: cursor.as_of.to_string(),
            cursor: cursor.to_text(self.selector.query.fingerprint),
        }))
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
