//! Rendered and compressed answers, in an LRU that is bounded in bytes.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use lru::LruCache;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::listing::Listing;
use super::render::{Question, Rendered};
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Gzip,
    Zstd,
}

impl Encoding {
    pub fn compress(self, body: &[u8]) -> Bytes {
        let compressed = match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(body).and_then(|()| encoder.finish())
            }
            Self::Zstd => zstd::bulk::compress(body, 1),
        };
        Bytes::copy_from_slice(&compressed.expect("compressing in memory cannot fail"))
    }
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub body: Bytes,
    /// From the uncompressed body alone, so it is the same on every pod. Weak, as all encodings share it.
    pub etag: Bytes,
}

impl Answer {
    pub fn new(body: Bytes) -> Self {
        Self {
            etag: format!("W/\"{:032x}\"", xxh3_128(&body)).into(),
            body,
        }
    }
}

/// The latest answer to one question.
struct Slot {
    revision: u64,
    good_until: Time,
    /// It shares its body with `answer`.
    listing: Listing,
    answer: Answer,
    compressed: [Option<Bytes>; 2],
}

impl Slot {
    /// Its bodies, and a generous allowance for its key and its place in the LRU.
    fn bytes(&self) -> usize {
        1024 + self.listing.size() + self.compressed.iter().flatten().map(Bytes::len).sum::<usize>()
    }
}

struct Shelf {
    slots: LruCache<Question, Slot>,
    bytes: usize,
}

pub struct Answers {
    shelf: Mutex<Shelf>,
    limit: usize,
    /// Threads that miss on the same question take turns, and all but the first then hit.
    rendering: [Mutex<()>; 32],
    compressing: [Mutex<()>; 32],
    hasher: RandomState,
}

impl Answers {
    pub fn new(limit: usize) -> Self {
        let shelf = Mutex::new(Shelf {
            slots: LruCache::unbounded(),
            bytes: 0,
        });
        Self {
            shelf,
            limit,
            rendering: Default::default(),
            compressing: Default::default(),
            hasher: RandomState::new(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.shelf.lock().bytes
    }

    fn turn<'a>(&self, locks: &'a [Mutex<()>], question: &Question) -> parking_lot::MutexGuard<'a, ()> {
        locks[self.hasher.hash_one(question) as usize % locks.len()].lock()
    }

    pub(super) fn rendered(
        &self,
        question: &Question,
        revision: u64,
        now: Time,
        render: impl FnOnce(&Listing) -> Rendered,
    ) -> (Answer, bool) {
        let known = || {
            let mut shelf = self.shelf.lock();
            let slot = shelf
                .slots
                .get(question)
                .filter(|slot| slot.revision == revision && now <= slot.good_until)?;
            Some((slot.answer.clone(), true))
        };
        known().unwrap_or_else(|| {
            let _turn = self.turn(&self.rendering, question);
            known().unwrap_or_else(|| {
                let earlier = self.shelf.lock().slots.peek(question).map(|slot| slot.listing.clone());
                let Rendered { listing, good_until } = render(&earlier.unwrap_or_default());
                let answer = Answer::new(listing.body.clone());
                let slot = Slot {
                    revision,
                    good_until,
                    listing,
                    answer: answer.clone(),
                    compressed: Default::default(),
                };
                let mut shelf = self.shelf.lock();
                shelf.bytes += slot.bytes();
                shelf.bytes -= shelf.slots.put(question.clone(), slot).map_or(0, |old| old.bytes());
                self.evict(&mut shelf);
                (answer, false)
            })
        })
    }

    /// The answer's body in this encoding, if that has been made.
    pub fn compressed(&self, question: &Question, answer: &Answer, encoding: Encoding) -> Option<Bytes> {
        let shelf = self.shelf.lock();
        shelf
            .slots
            .peek(question)
            .filter(|slot| slot.answer.etag == answer.etag)?
            .compressed[encoding as usize]
            .clone()
    }

    pub fn compress(&self, question: &Question, answer: &Answer, encoding: Encoding) -> Bytes {
        let _turn = self.turn(&self.compressing, question);
        self.compressed(question, answer, encoding).unwrap_or_else(|| {
            let body = encoding.compress(&answer.body);
            let mut shelf = self.shelf.lock();
            if let Some(slot) = shelf
                .slots
                .peek_mut(question)
                .filter(|slot| slot.answer.etag == answer.etag)
            {
                slot.compressed[encoding as usize] = Some(body.clone());
                shelf.bytes += body.len();
                self.evict(&mut shelf);
            }
            body
        })
    }

    fn evict(&self, shelf: &mut Shelf) {
        while shelf.bytes > self.limit
            && let Some((_, slot)) = shelf.slots.pop_lru()
        {
            shelf.bytes -= slot.bytes();
        }
    }
}
