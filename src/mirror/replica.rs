//! A mirror's cache for one set of terms, and the questions that it answers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::answers::{Answer, Count, Counts};
use super::builder::Builder;
use super::error::Error;
use crate::cache::{Cache, CartList, Freshness, Selection, Totals, Watch, Writer};
use crate::event::{Cart, Field, IndexFields, Rules};
use crate::holes::{Hole, Holes};
use crate::query::{Grammar, Keys, Parameter, Query, Subject, Verb};
use crate::time::{Clock, Time};
use crate::upstream::Terms;
use crate::wire::{End, Names};

pub(super) struct Replica {
    pub terms: Terms,
    /// `None` is all carts.
    pub subject: Option<Subject>,
    pub writer: Mutex<Writer>,
    pub cache: Cache,
    rules: Arc<Rules>,
    sum_fields: Arc<[Field]>,
    /// For each index: that of `/count`, and that of `/watch`.
    grammars: Vec<[Grammar; 2]>,
    /// The subject's index, and the values of its first field.
    followed: Option<(IndexFields, BTreeSet<String>)>,
    max_staleness: Duration,
    clock: Arc<Clock>,
}

#[derive(Clone)]
pub(super) struct Question {
    query: Arc<Query>,
    allows_incomplete: bool,
}

fn find_index<'a>(rules: &'a Rules, name: &str) -> Result<(usize, &'a IndexFields), String> {
    let mut indexes = rules.indexes.iter().enumerate();
    let found = indexes.find(|(_, (known, _))| *known == name);
    found.map(|(place, (_, fields))| (place, fields)).ok_or_else(|| {
        let known: Vec<&str> = rules.indexes.keys().map(String::as_str).collect();
        format!("the upstream has no index `{name:.100}`, only {}", known.join(", "))
    })
}

impl Replica {
    pub fn new(terms: Terms, settings: &Builder, clock: Arc<Clock>) -> Result<Self, String> {
        let rules = Arc::new(terms.rules());
        let mut subject = None;
        let mut followed = None;
        if let Some((name, values)) = &settings.only {
            let (index, fields) = find_index(&rules, name)?;
            let values = BTreeSet::from_iter(values.iter().cloned());
            let keys = match fields.0.len() {
                1 => Keys::Each(values.iter().cloned().collect()),
                _ => Keys::Under(values.iter().map(|value| value.clone() + IndexFields::JOINT).collect()),
            };
            subject = Some(Subject { index, keys });
            followed = Some((fields.clone(), values));
        }
        let grammars = |(index, fields): (usize, &IndexFields)| {
            [Verb::Count, Verb::Watch].map(|verb| Grammar {
                verb,
                index,
                keys: fields.parameters(),
                window: terms.window,
                rules: rules.clone(),
            })
        };
        let writer = Writer::new(
            rules.clone(),
            Arc::new(Names::new(&rules, &terms.list_name)),
            terms.window,
        );
        Ok(Self {
            grammars: rules.indexes.values().enumerate().map(grammars).collect(),
            sum_fields: rules.sum.iter().cloned().collect(),
            max_staleness: settings.max_staleness.unwrap_or(terms.max_staleness),
            cache: writer.cache().clone(),
            writer: Mutex::new(writer),
            terms,
            subject,
            rules,
            followed,
            clock,
        })
    }

    pub fn tidy(&self) {
        let mut writer = self.writer.lock();
        writer.expire(self.clock.now());
        writer.tidy();
    }

    /// Another has taken its place.
    pub fn retire(&self) {
        self.writer.lock().retire(End::Reloaded);
    }

    pub fn question(&self, verb: Verb, index: &str, parameters: &[(&str, &str)]) -> Result<Question, Error> {
        const ALLOW: (&str, &str) = ("incomplete", "allow");
        let (index, fields) = find_index(&self.rules, index).map_err(Error::Wrong)?;
        let own = parameters.iter().filter(|&&parameter| parameter != ALLOW);
        let grammar = &self.grammars[index][usize::from(verb == Verb::Watch)];
        let query = grammar
            .parse(own.map(|(name, value)| Parameter::new(name, value)))
            .map_err(Error::wrong)?;

        if let Some((IndexFields(followed), values)) = &self.followed {
            let field = &followed[0];
            // A cart that lacks one of the followed fields is in no group that the mirror has.
            let has_its_carts = fields.0[0] == *field && followed.iter().all(|followed| fields.0.contains(followed));
            let is_followed = |key: &String| {
                key.split(IndexFields::JOINT)
                    .next()
                    .is_some_and(|first| values.contains(first))
            };
            if !has_its_carts || !query.subject.keys.listed().iter().all(is_followed) {
                let fault = format!(
                    "the mirror has only some groups of one index, by `{field}`, and the question goes beyond them"
                );
                return Err(Error::Wrong(fault));
            }
        }
        if query.reads_carts() {
            self.cache.check_kept(&query).map_err(Error::wrong)?;
            let cutoff = self.cache.cutoff(self.clock.now(), None);
            self.cache.check_present(&query, cutoff).map_err(Error::wrong)?;
        }
        Ok(Question {
            query: Arc::new(query),
            allows_incomplete: parameters.contains(&ALLOW),
        })
    }

    /// The as-of time of a state that may be answered from. `hole` is the first that the question meets and minds.
    fn admit(&self, freshness: Option<&Freshness>, hole: Option<&Hole>, cutoff: Time) -> Result<Time, Error> {
        let age = freshness.map(Freshness::age);
        let Some(freshness) = freshness.filter(|_| age <= Some(self.max_staleness)) else {
            return Err(Error::stale(age));
        };
        match hole {
            Some(hole) => Err(Error::Incomplete(hole.describe(self.clock.now(), cutoff))),
            None => Ok(freshness.as_of),
        }
    }

    /// With the question's cutoff.
    fn admit_for(
        &self,
        question: &Question,
        freshness: Option<&Freshness>,
        holes: &Holes,
    ) -> Result<(Time, Time), Error> {
        let Query { subject, filter, .. } = &*question.query;
        let cutoff = self.cache.cutoff(self.clock.now(), filter.within);
        let hole = holes.met_by(Some(subject.index), cutoff).next();
        Ok((
            self.admit(freshness, hole.filter(|_| !question.allows_incomplete), cutoff)?,
            cutoff,
        ))
    }

    /// Whether the question could be answered now.
    pub fn check(&self, question: &Question) -> Result<(), Error> {
        self.admit_for(question, self.cache.freshness().as_ref(), &self.cache.holes())
            .map(drop)
    }

    fn answer<T>(&self, question: Question, find: impl FnOnce(Selection) -> T) -> Result<Answer<T>, Error> {
        let view = self.cache.scope(&question.query.subject);
        let (as_of, cutoff) = self.admit_for(&question, view.freshness.as_ref(), &view.holes)?;
        let span = question.query.filter.span(cutoff, as_of);
        let value = find(self.cache.select(question.query, view.content, span));
        Ok(Answer { value, as_of })
    }

    fn count_of(&self, Totals { count, sums, .. }: Totals) -> Count {
        let fields = self.sum_fields.clone();
        Count { count, fields, sums }
    }

    pub fn count(&self, question: Question) -> Result<Answer<Count>, Error> {
        if !matches!(question.query.subject.keys, Keys::One(_)) {
            return Err(Error::wrong(
                "`count` takes one value for each of the index's keys; `counts` gives several groups",
            ));
        }
        self.answer(question, |selection| {
            let (_, totals) = selection.counts().next().expect("a group that is named is there");
            self.count_of(totals)
        })
    }

    pub fn counts(&self, question: Question) -> Result<Answer<Counts>, Error> {
        let values = |key: &[u8]| {
            String::from_utf8_lossy(key)
                .split(IndexFields::JOINT)
                .map(str::to_owned)
                .collect()
        };
        self.answer(question, |selection| {
            selection
                .counts()
                .map(|(key, totals)| (values(key), self.count_of(totals)))
                .collect()
        })
    }

    pub fn carts(&self, question: Question) -> Result<Answer<CartList>, Error> {
        self.answer(question, |selection| selection.carts())
    }

    pub fn cart(&self, id: &str) -> Result<Answer<Option<Cart>>, Error> {
        let cutoff = self.cache.cutoff(self.clock.now(), None);
        let view = self.cache.cart(id, cutoff);
        // A hole lacks carts, so it does not stop one that is there. A truncation leaves too many.
        let is_sure = view
            .content
            .as_ref()
            .is_some_and(|cart| !view.holes.has_removed(cart.updated_at()));
        let hole = view.holes.met_by(None, cutoff).next().filter(|_| !is_sure);
        Ok(Answer {
            as_of: self.admit(view.freshness.as_ref(), hole, cutoff)?,
            value: view.content.as_ref().map(|cart| cart.unpack()),
        })
    }

    pub fn watch(&self, question: &Question) -> Result<Watch, Error> {
        let view = self
            .writer
            .lock()
            .watch(question.query.clone(), None, self.clock.now())
            .map_err(Error::wrong)?;
        self.admit_for(question, view.freshness.as_ref(), &view.holes)?;
        Ok(view.content)
    }
}
