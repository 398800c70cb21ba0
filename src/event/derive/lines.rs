//! Unfolds a document's arrays into *lines*: one for each key that it has in an index, with what that key adds up.
//!
//! Fields within one array are read element by element, so a SKU meets only its own size and its own quantity.
//! Fields in different places combine in every way.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::event::decimal::Decimal;
use crate::event::field::{Field, first_name};
use crate::event::json::{Object, Raw, not_an_object};
use crate::event::limits::MAX_KEYS_OF_A_CART;
use crate::event::refusal::Refusal;
use crate::event::scalar;

#[derive(Clone)]
pub(super) struct Line<'a> {
    /// One for each field of the index. It is empty while its field has not been reached.
    pub values: Vec<Cow<'a, str>>,
    pub addends: Vec<Decimal>,
}

impl Line<'_> {
    /// The two are from different members, so each has only what the other lacks.
    fn combined_with(&self, other: &Self) -> Self {
        let values = self.values.iter().zip(&other.values);
        let addends = self.addends.iter().zip(&other.addends);
        let either = |(&one, &other): (&Decimal, &Decimal)| if one == Decimal::ZERO { other } else { one };
        Self {
            values: values.map(|(one, other)| one.max(other).clone()).collect(),
            addends: addends.map(either).collect(),
        }
    }
}

/// Where in a line a field's value goes.
#[derive(Clone, Copy)]
enum Slot {
    Value(usize),
    Addend(usize),
}

/// A field that lies at or within the value at hand.
#[derive(Clone, Copy)]
struct Sought<'f> {
    field: &'f Field,
    /// What remains of its path.
    path: &'f str,
    slot: Slot,
}

struct TooManyKeys;

struct Unfolding<'a, 'f> {
    sums: &'f [&'f Field],
    blank: Line<'a>,
    fault: &'f mut Option<Refusal>,
    /// Lines that came of combining arrays. A few bytes can make very many.
    combinations: usize,
}

/// No two have the same values. With no `keys` there is just one.
pub(super) fn lines<'a>(
    document: &Object<'a>,
    keys: &[Field],
    sums: &[&Field],
    fault: &mut Option<Refusal>,
) -> Vec<Line<'a>> {
    let key_slots = keys.iter().zip((0..).map(Slot::Value));
    let sum_slots = sums.iter().copied().zip((0..).map(Slot::Addend));
    let mut sought = Vec::new();
    for (field, slot) in key_slots.chain(sum_slots) {
        let path = field.path();
        sought.push(Sought { field, path, slot });
    }
    // From here on, those that share the start of their paths are side by side.
    sought.sort_by(|a, b| a.path.split('.').cmp(b.path.split('.')));

    let blank = Line {
        values: vec![Cow::Borrowed(""); keys.len()],
        addends: vec![Decimal::ZERO; sums.len()],
    };
    let mut unfolding = Unfolding {
        sums,
        blank: blank.clone(),
        fault,
        combinations: 0,
    };
    unfolding
        .members(vec![blank], document, &sought)
        .unwrap_or_else(|TooManyKeys| {
            let fields: Vec<String> = keys.iter().map(|field| format!("`{field}`")).collect();
            let fields = fields.join(" with ");
            unfolding.note(Refusal(format!(
                "{fields} would put the cart in more than the limit of {MAX_KEYS_OF_A_CART} groups of one index"
            )));
            Vec::new()
        })
}

impl<'a> Unfolding<'a, '_> {
    fn note(&mut self, refusal: Refusal) {
        self.fault.get_or_insert(refusal);
    }

    fn usable<T>(&mut self, result: Result<T, Refusal>) -> Option<T> {
        result.map_err(|refusal| self.note(refusal)).ok()
    }

    /// Where there is nothing, a key has no group, and a sum adds nothing.
    fn nothing(&self, sought: &[Sought]) -> Vec<Line<'a>> {
        let has_key = sought.iter().any(|each| matches!(each.slot, Slot::Value(_)));
        if has_key { Vec::new() } else { vec![self.blank.clone()] }
    }

    /// `name` is that of the member which holds the value.
    fn value(&mut self, name: &str, value: Raw<'a>, sought: &[Sought]) -> Result<Vec<Line<'a>>, TooManyKeys> {
        if value.is_null() {
            return Ok(self.nothing(sought));
        }
        if let Some(elements) = value.array() {
            return self.elements(name, elements, sought);
        }
        let (here, within) = sought.split_at(sought.partition_point(|each| each.path.is_empty()));
        let lines = Vec::from_iter(self.line_of(value, here));
        let Some(first_within) = within.first() else {
            return Ok(lines);
        };
        if let Some(object) = value.object() {
            return self.members(lines, &object, within);
        }
        self.note(not_an_object(first_within.field, name, value));
        self.combine(&lines, &self.nothing(within))
    }

    /// For the fields whose paths end at the value.
    fn line_of(&mut self, value: Raw<'a>, sought: &[Sought]) -> Option<Line<'a>> {
        let mut line = self.blank.clone();
        for Sought { field, slot, .. } in sought {
            match *slot {
                Slot::Value(nth) => line.values[nth] = self.usable(scalar::group_key(field, value))??,
                Slot::Addend(nth) => {
                    line.addends[nth] = self.usable(scalar::addend(field, value)).unwrap_or(Decimal::ZERO);
                }
            }
        }
        Some(line)
    }

    fn members(
        &mut self,
        mut lines: Vec<Line<'a>>,
        object: &Object<'a>,
        sought: &[Sought],
    ) -> Result<Vec<Line<'a>>, TooManyKeys> {
        for in_one_member in sought.chunk_by(|a, b| first_name(a.path).0 == first_name(b.path).0) {
            let Sought { field, path, .. } = in_one_member[0];
            let mut within = in_one_member.to_vec();
            for each in &mut within {
                each.path = first_name(each.path).1;
            }
            let its_lines = match self.usable(object.step(field, path)).flatten() {
                Some(value) => self.value(first_name(path).0, value, &within)?,
                None => self.nothing(&within),
            };
            lines = self.combine(&lines, &its_lines)?;
        }
        Ok(lines)
    }

    fn combine(&mut self, some: &[Line<'a>], others: &[Line<'a>]) -> Result<Vec<Line<'a>>, TooManyKeys> {
        if some.len() > 1 && others.len() > 1 {
            self.combinations += some.len() * others.len();
        }
        if self.combinations > MAX_KEYS_OF_A_CART {
            return Err(TooManyKeys);
        }
        let pairs = some.iter().flat_map(|one| others.iter().map(move |other| (one, other)));
        Ok(pairs.map(|(one, other)| one.combined_with(other)).collect())
    }

    /// Lines with the same values become one, which adds up what they had.
    fn elements(
        &mut self,
        name: &str,
        elements: impl Iterator<Item = Raw<'a>>,
        sought: &[Sought],
    ) -> Result<Vec<Line<'a>>, TooManyKeys> {
        let mut merged = BTreeMap::new();
        for element in elements {
            for Line { values, addends } in self.value(name, element, sought)? {
                match merged.entry(values) {
                    Entry::Vacant(new) => _ = new.insert(addends),
                    Entry::Occupied(mut known) => self.add(known.get_mut(), &addends),
                }
            }
            if merged.len() > MAX_KEYS_OF_A_CART {
                return Err(TooManyKeys);
            }
        }
        if merged.is_empty() {
            return Ok(self.nothing(sought));
        }
        Ok(merged
            .into_iter()
            .map(|(values, addends)| Line { values, addends })
            .collect())
    }

    fn add(&mut self, totals: &mut [Decimal], addends: &[Decimal]) {
        for ((total, &addend), field) in totals.iter_mut().zip(addends).zip(self.sums) {
            match total.checked_add(addend) {
                Some(sum) => *total = sum,
                None => self.note(Refusal(format!(
                    "one cart's `{field}` must add up to below 10^18 for `events.sum`"
                ))),
            }
        }
    }
}
