//! What the cache's tests share: a cache with its answers and a clock, and a client for its watches.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::*;
use crate::event::{Cart, Change, Changes, Rules};
use crate::holes::Holes;
use crate::model::{Mirror, cart_at, decoder, seconds, stored, with};
use crate::time::Time;
use crate::wire::{End, Names};

pub const WINDOW: Duration = seconds(604);
pub const ANSWER_BYTES: usize = 8 << 20;

pub struct Bench {
    pub rules: Arc<Rules>,
    pub writer: Writer,
    pub answers: Answers,
    pub now: Time,
}

impl Bench {
    pub fn new(settings: &str) -> Self {
        let rules = Arc::new(decoder(settings).rules().clone());
        let names = Arc::new(Names::new(&rules, "carts"));
        Self {
            writer: Writer::new(rules.clone(), names.clone(), WINDOW),
            answers: Answers::new(names, ANSWER_BYTES),
            rules,
            now: Time::from_millis(Time::system().millis()),
        }
    }

    pub fn apply(&mut self, changes: impl IntoIterator<Item = Change>) {
        let changes = Changes {
            newest_event: self.now,
            carts: changes.into_iter().collect(),
        };
        self.writer.apply(&changes, self.now);
    }

    pub fn upsert(&mut self, carts: impl IntoIterator<Item = String>) {
        self.apply(carts.into_iter().map(|json| Change::Upsert(stored(&json))));
    }

    pub fn load<'a>(&mut self, carts: impl IntoIterator<Item = &'a Cart>) {
        let mut loader = Loader::new(self.rules.clone(), self.writer.cache());
        carts.into_iter().for_each(|cart| loader.add(cart));
        self.writer.replace(loader.finish(), None, Holes::default());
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

    fn look(&self, question: &Question) -> (Scope, Time) {
        let cache = self.writer.cache();
        (
            cache.scope(&question.subject).content,
            cache.cutoff(self.now, question.within),
        )
    }

    pub fn renderer(&self, question: &Question) -> Arc<Renderer> {
        let (scope, cutoff) = self.look(question);
        self.answers.renderer(question.clone(), scope, cutoff)
    }

    pub fn find(&self, question: &Question) -> Option<Arc<Answer>> {
        let (scope, cutoff) = self.look(question);
        self.answers.find(question, &scope, cutoff)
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

pub fn subject(index: usize, key: Option<&str>) -> Subject {
    let key = key.map(str::to_owned);
    Subject { index, key }
}

pub fn question(form: Form, index: usize, key: Option<&str>, within: Option<Duration>) -> Question {
    let subject = subject(index, key);
    Question { form, subject, within }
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
    pub fn new(bench: &mut Bench, subject: &Subject) -> Self {
        Self {
            watch: bench.writer.watch(subject, bench.now).content,
            mirror: Mirror::default(),
            text: String::new(),
            applied_bytes: 0,
        }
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
