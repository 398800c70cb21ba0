//! The latest answer to each question, in an LRU that is bounded in bytes.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::question::Question;
use super::render::Renderer;
use super::rendered::{Answer, MAX_JOINED_BYTES};
use crate::cache::compress::Encoding;
use crate::cache::scope::Scope;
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
}

impl Lru {
    fn latest(&mut self, question: &Question) -> Option<Arc<Answer>> {
        self.recent.get(question).map(|kept| kept.answer.clone())
    }

    /// Returns what has had to go, for the caller to free once it has let go of the lock.
    fn put(&mut self, question: &Question, kept: Kept, limit: usize) -> Vec<Kept> {
        let mut gone = Vec::from_iter(self.recent.pop(question));
        self.bytes -= gone.iter().map(|kept| kept.bytes).sum::<usize>();
        if kept.bytes > limit {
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
    /// `limit` is in bytes. Of a long list, only the text that fits in three eighths of that is kept.
    pub fn new(names: Arc<Names>, limit: usize) -> Self {
        let lru = Lru {
            recent: LruCache::unbounded(),
            bytes: 0,
        };
        Self {
            names,
            limit,
            lru: Mutex::new(lru),
        }
    }

    pub fn bytes(&self) -> usize {
        self.lru.lock().bytes
    }

    /// The answer, if it has been rendered already.
    pub fn find(&self, question: &Question, scope: &Scope, cutoff: Time) -> Option<Arc<Answer>> {
        let revision = scope.revision()?;
        let latest = self.lru.lock().latest(question)?;
        latest.is_right_for(revision, cutoff).then_some(latest)
    }

    pub fn renderer(&self, question: Question, scope: Scope, cutoff: Time) -> Arc<Renderer> {
        Arc::new(Renderer {
            names: self.names.clone(),
            question,
            scope,
            cutoff,
        })
    }

    /// Renders what the latest answer to the question lacks, and keeps the result.
    pub fn render(&self, renderer: &Renderer) -> Arc<Answer> {
        let earlier = self.lru.lock().latest(&renderer.question);
        let max_kept = MAX_JOINED_BYTES.max(self.limit / 8 * 3);
        let answer = Arc::new(renderer.render(earlier.as_deref(), max_kept));
        self.keep(&renderer.question, &answer);
        answer
    }

    /// Compresses the renderer's answer, and counts the memory that this takes.
    pub fn encode(&self, renderer: &Arc<Renderer>, answer: &Arc<Answer>, encoding: Encoding) {
        answer.encode(encoding, renderer);
        self.keep(&renderer.question, answer);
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
