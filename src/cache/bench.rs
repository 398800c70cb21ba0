//! What the cache's tests share: a cache with its answers and a clock, and a client for its watches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::*;
use crate::event::{Cart, Change, Changes, Decoder, Rules};
use crate::holes::Holes;
use crate::model::{Mirror, cart_at, decoder, seconds, stored, with};
use crate::query::{Filter, Grammar, Keys, Query, Span, Subject, Verb, parameters};
use crate::time::Time;
use crate::wire::{End, Names};

pub const WINDOW: Duration = seconds(604);
pub const ANSWER_BYTES: usize = 8 << 20;

pub struct Bench {
    pub decoder: Arc<Decoder>,
    pub rules: Arc<Rules>,
    pub writer: Writer,
    pub answers: Answers,
    pub now: Time,
    pub as_of: Time,
    pub writes: u32,
}

impl Bench {
    pub fn new(settings: &str) -> Self {
        let decoder = Arc::new(decoder(settings));
        let rules = Arc::new(decoder.rules().clone());
        let names = Arc::new(Names::new(&rules, "carts"));
        let writer = Writer::new(rules.clone(), names.clone(), WINDOW);
        let mut bench = Self {
            answers: Answers::new(writer.cache(), names, ANSWER_BYTES),
            writer,
            decoder,
            as_of: Time(0),
            writes: 0,
            rules,
            now: Time::from_millis(Time::system().millis()),
        };
        bench.load([]);
        bench
    }

    /// A store that has had so many writes.
    fn position(&self) -> Position {
        Position {
            next: Stamp(self.writes),
            ..Position::default()
        }
    }

    pub fn arrival(&self) -> Arrival {
        let freshness = |as_of| Freshness::new(as_of, self.now, Instant::now());
        Arrival {
            read: freshness(self.now),
            freshness: Some(freshness(self.as_of)),
        }
    }

    /// As one write.
    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        let changes = Changes {
            newest_event: self.now,
            carts: changes.into_iter().collect(),
        };
        self.writes += 1;
        let mut update = Update::toward(&self.position(), &Holes::default());
        update.add(Stamp(self.writes - 1), changes);
        self.writer.update(update, Some(self.arrival()), self.now).unwrap();
    }

    pub fn upsert(&mut self, carts: impl IntoIterator<Item = String>) {
        self.apply(carts.into_iter().map(|json| Change::Upsert(stored(&json))));
    }

    pub fn loader(&self) -> Loader {
        Loader::new(self.rules.clone(), self.decoder.kept().clone(), self.writer.cache())
    }

    pub fn advance(&mut self, as_of: Time) {
        self.as_of = as_of;
        self.apply([]);
    }

    /// As a URL has it.
    pub fn parse(&self, verb: Verb, index: usize, text: &str) -> Arc<Query> {
        let grammar = Grammar {
            verb,
            index,
            keys: self.rules.indexes.values().nth(index).unwrap().parameters(),
            window: WINDOW,
            rules: self.rules.clone(),
        };
        Arc::new(grammar.parse(parameters(text)).unwrap())
    }

    pub fn load<'a>(&mut self, carts: impl IntoIterator<Item = &'a Cart>) {
        let mut loader = self.loader();
        carts.into_iter().for_each(|cart| loader.add(cart, Stamp(0)));
        self.replace(loader);
    }

    pub fn replace(&mut self, loader: Loader) {
        let loaded = loader.finish(self.position(), Horizon::default());
        self.writer.replace(loaded, self.arrival(), Holes::default());
    }

    pub fn cart(&self, id: impl ToString, version: i64, warehouse: &str) -> String {
        cart_at(&id.to_string(), version, warehouse, self.now)
    }

    /// About 1 MB of carts in `w1`.
    pub fn fill(&mut self) {
        self.fill_with(2000, 1, 400);
    }

    pub fn fill_with(&mut self, carts: usize, version: i64, note_bytes: usize) {
        let note = format!(r#""note":"{}""#, "x".repeat(note_bytes));
        let carts: Vec<_> = (0..carts).map(|id| with(self.cart(id, version, "w1"), &note)).collect();
        self.upsert(carts);
    }

    fn look(&self, question: &Question) -> (Scope, Span) {
        let cache = self.writer.cache();
        let Query { subject, filter, .. } = &*question.query;
        let cutoff = cache.cutoff(self.now, filter.within);
        (cache.scope(subject).content, filter.span(cutoff, self.as_of))
    }

    pub fn renderer(&self, question: &Question) -> Arc<Renderer> {
        let (scope, span) = self.look(question);
        self.answers.renderer(question.clone(), scope, span)
    }

    pub fn find(&self, question: &Question) -> Option<Arc<Answer>> {
        let (scope, span) = self.look(question);
        self.answers.find(question, &scope, span)
    }

    pub fn answer(&self, question: &Question) -> Arc<Answer> {
        self.find(question)
            .unwrap_or_else(|| self.answers.render(&self.renderer(question)))
    }

    pub fn body(&self, question: &Question, encoding: Option<Encoding>) -> Vec<Bytes> {
        let (answer, renderer) = (self.answer(question), self.renderer(question));
        if let Some(encoding) = encoding {
            self.answers.encode(&renderer, &answer, encoding);
        }
        body(&answer, renderer, encoding)
    }

    pub fn ask(&self, question: &Question) -> String {
        String::from_utf8(self.body(question, None).concat()).unwrap()
    }
}

pub fn body(answer: &Answer, renderer: Arc<Renderer>, encoding: Option<Encoding>) -> Vec<Bytes> {
    match answer.in_one(encoding) {
        Some(whole) => vec![whole],
        None => answer.pieces(encoding, renderer).collect(),
    }
}

pub fn subject(index: usize, key: Option<&str>) -> Arc<Query> {
    question(Form::Count, index, key, None).query
}

pub fn question(form: Form, index: usize, key: Option<&str>, within: Option<Duration>) -> Question {
    let keys = key.map_or(Keys::Under(vec![String::new()]), |key| Keys::One(key.to_owned()));
    let query = Arc::new(Query {
        subject: Subject { index, keys },
        filter: Filter {
            within,
            ..Filter::default()
        },
        fields: None,
        page: Default::default(),
        fingerprint: 0,
        bytes: 0,
    });
    Question { form, query }
}

pub fn list(key: &str) -> Question {
    question(Form::List, 0, Some(key), None)
}

/// Reads a watch at its own pace.
pub struct Client {
    watch: Watch,
    pub mirror: Mirror,
    /// All that it has read.
    pub text: String,
    applied_bytes: usize,
}

impl Client {
    pub fn new(bench: &mut Bench, query: &Arc<Query>) -> Self {
        Self {
            watch: bench.writer.watch(query.clone(), None, bench.now).unwrap().content,
            mirror: Mirror::default(),
            text: String::new(),
            applied_bytes: 0,
        }
    }

    /// It keeps its carts, and forgets the text.
    pub fn resume(&mut self, bench: &mut Bench, query: &Arc<Query>, cursor: Cursor) {
        self.watch = bench
            .writer
            .watch(query.clone(), Some(cursor), bench.now)
            .unwrap()
            .content;
        self.text.clear();
        self.applied_bytes = 0;
    }

    /// `None` if it has all there is.
    fn next_piece(&mut self) -> Result<Option<Piece>, End> {
        if let Some(piece) = self.watch.next_of_opening()? {
            return Ok(Some(piece));
        }
        if let Some(piece) = self.watch.next_of_round()? {
            return Ok(Some(piece));
        }
        self.watch.begin_round()?;
        self.watch.next_of_round()
    }

    /// Takes at most so many pieces.
    pub fn try_read(&mut self, pieces: usize) -> Result<(), End> {
        for _ in 0..pieces {
            let Some(piece) = self.next_piece()? else { break };
            self.text += str::from_utf8(&Vec::from_iter(piece.flatten())).unwrap();
            while let Some((event, _)) = self.text[self.applied_bytes..].split_once("\n\n") {
                let (name, data) = event.split_once("\ndata: ").unwrap();
                let data = serde_json::from_str(&data.replace("\ndata: ", "\n")).unwrap();
                self.mirror.apply(&name["event: ".len()..], data);
                self.applied_bytes += event.len() + 2;
            }
        }
        Ok(())
    }

    pub fn read(&mut self, pieces: usize) {
        self.try_read(pieces).unwrap();
    }

    pub fn catch_up(&mut self) {
        self.read(usize::MAX);
    }
}
