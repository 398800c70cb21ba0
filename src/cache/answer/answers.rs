//! The latest answer to each question, in an LRU that is bounded in bytes.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::body::Body;
use super::encode::Encoding;
use super::question::Question;
use super::render::Renderer;
use super::rendered::Answer;
use crate::cache::group::Scope;
use crate::time::Time;
use crate::wire::Names;

struct Kept {
    answer: Arc<Answer>,
    /// Its size when it was put here.
    bytes: usize,
}

struct Lru {
    recent: LruCache<Question, Kept>,
    bytes: usize,
    /// The last answer that would have filled the LRU by itself.
    oversized: Option<(Question, Kept)>,
}

impl Lru {
    fn latest(&mut self, question: &Question) -> Option<Arc<Answer>> {
        let oversized = self.oversized.as_ref().filter(|(asked, _)| asked == question);
        let kept = self.recent.get(question).or(oversized.map(|(_, kept)| kept))?;
        Some(kept.answer.clone())
    }

    /// Returns what has had to go, for the caller to free once it has let go of the lock.
    fn put(&mut self, question: &Question, kept: Kept, limit: usize) -> Vec<Kept> {
        let mut gone = Vec::from_iter(self.recent.pop(question));
        self.bytes -= gone.iter().map(|kept| kept.bytes).sum::<usize>();
        let is_oversized = kept.bytes > limit;
        let displaced = self.oversized.take_if(|(asked, _)| is_oversized || asked == question);
        gone.extend(displaced.map(|(_, kept)| kept));
        if is_oversized {
            self.oversized = Some((question.clone(), kept));
            return gone;
        }
        self.bytes += kept.bytes;
        self.recent.put(question.clone(), kept);
        while self.bytes > limit
            && let Some((_, least_recent)) = self.recent.pop_lru()
        {
            self.bytes -= least_recent.bytes;
            gone.push(least_recent);
        }
        gone
    }
}

/// Its lock is held only to look an answer up or to put one in, never while one is rendered.
pub struct Answers {
    names: Arc<Names>,
    limit: usize,
    lru: Mutex<Lru>,
}

impl Answers {
    /// `limit` is in bytes. One answer that is larger than that is kept beside it.
    pub fn new(names: Arc<Names>, limit: usize) -> Self {
        let lru = Lru {
            recent: LruCache::unbounded(),
            bytes: 0,
            oversized: None,
        };
        Self {
            names,
            limit,
            lru: Mutex::new(lru),
        }
    }

    pub fn bytes(&self) -> usize {
        let lru = self.lru.lock();
        lru.bytes + lru.oversized.as_ref().map_or(0, |(_, kept)| kept.bytes)
    }

    /// The answer, if it has been rendered already.
    pub fn find(&self, question: &Question, scope: &Scope, cutoff: Time) -> Option<Arc<Answer>> {
        let revision = scope.revision()?;
        let latest = self.lru.lock().latest(question)?;
        latest.is_right_for(revision, cutoff).then_some(latest)
    }

    /// Renders what the latest answer to the question lacks, and keeps the result.
    pub fn render(&self, question: &Question, scope: &Scope, cutoff: Time) -> Arc<Answer> {
        let earlier = self.lru.lock().latest(question);
        let renderer = Renderer {
            names: &self.names,
            question,
            cutoff,
            earlier: earlier.as_deref(),
        };
        let answer = Arc::new(renderer.render(scope));
        self.keep(question, &answer);
        answer
    }

    /// Compresses an answer to the question, and counts the memory that this takes.
    pub fn encode(&self, question: &Question, answer: &Arc<Answer>, encoding: Encoding) -> Body {
        let body = answer.encode(encoding);
        self.keep(question, answer);
        body
    }

    fn keep(&self, question: &Question, answer: &Arc<Answer>) {
        // Anyone can make up keys, and the answers for those would push out the real ones.
        if answer.revision.is_none() {
            return;
        }
        let kept = Kept {
            answer: answer.clone(),
            bytes: answer.size(),
        };
        let mut lru = self.lru.lock();
        let latest = lru.latest(question);
        if latest.as_ref().is_none_or(|latest| latest.revision <= answer.revision) {
            let gone = lru.put(question, kept, self.limit);
            drop(lru);
            drop(gone);
        }
    }
}
