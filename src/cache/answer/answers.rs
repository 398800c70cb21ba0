//! The latest answer to each question, in an LRU that is bounded in bytes.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::question::Question;
use super::render::Renderer;
use super::rendered::{Answer, MAX_JOINED_BYTES};
use crate::cache::compress::Encoding;
use crate::cache::reader::Cache;
use crate::cache::scope::Scope;
use crate::cache::selector::Selector;
use crate::cache::sorted::Revision;
use crate::query::Span;
use crate::wire::Names;

struct Kept {
    answer: Arc<Answer>,
    /// Its size when it was put here.
    bytes: usize,
    /// That of its renderer.
    made: Revision,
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
    cache: Cache,
    min_limit: usize,
    lru: Mutex<Lru>,
}

impl Answers {
    /// They may take `min_limit` bytes, or as many as the carts do if that is more, so that the share of reads that
    /// must be rendered does not grow with the cache. Of a long list, only three eighths of `min_limit` are kept.
    pub fn new(cache: &Cache, names: Arc<Names>, min_limit: usize) -> Self {
        let lru = Lru {
            recent: LruCache::unbounded(),
            bytes: 0,
        };
        Self {
            names,
            cache: cache.clone(),
            min_limit,
            lru: Mutex::new(lru),
        }
    }

    pub fn bytes(&self) -> usize {
        self.lru.lock().bytes
    }

    /// The answer, if it has been rendered already.
    pub fn find(&self, question: &Question, scope: &Scope, span: Span) -> Option<Arc<Answer>> {
        let version = scope.version(&question.query.subject)?;
        let latest = self.lru.lock().latest(question)?;
        latest.is_right_for(version, span).then_some(latest)
    }

    pub fn renderer(&self, question: Question, scope: Scope, span: Span) -> Arc<Renderer> {
        Arc::new(Renderer {
            names: self.names.clone(),
            selector: Selector::new(question.query.clone(), span, &self.cache.tallies),
            question,
            scope,
            made: Revision::next(),
        })
    }

    /// Renders what the latest answer to the question lacks, and keeps the result.
    pub fn render(&self, renderer: &Renderer) -> Arc<Answer> {
        let earlier = self.lru.lock().latest(&renderer.question);
        let max_kept = MAX_JOINED_BYTES.max(self.min_limit / 8 * 3);
        let answer = Arc::new(renderer.render(earlier.as_deref(), max_kept));
        self.keep(renderer, &answer);
        answer
    }

    /// Compresses the renderer's answer, and counts the memory that this takes.
    pub fn encode(&self, renderer: &Arc<Renderer>, answer: &Arc<Answer>, encoding: Encoding) {
        answer.encode(encoding, renderer);
        self.keep(renderer, answer);
    }

    fn keep(&self, renderer: &Renderer, answer: &Arc<Answer>) {
        let question = &renderer.question;
        // Anyone can make up keys, and the answers for those would push out the real ones.
        if answer.version.is_none() {
            return;
        }
        let kept = Kept {
            answer: answer.clone(),
            bytes: answer.size() + question.query.bytes,
            made: renderer.made,
        };
        let limit = self.min_limit.max(self.cache.summary().bytes);
        let mut lru = self.lru.lock();
        if lru.recent.peek(question).is_none_or(|latest| latest.made <= kept.made) {
            let gone = lru.put(question, kept, limit);
            drop(lru);
            drop(gone);
        }
    }
}
