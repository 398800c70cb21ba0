//! From a route's parameters to a query. A misspelt one must not pass for an unfiltered question, so none is ignored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use xxhash_rust::xxh3::xxh3_64;

use super::condition::{Condition, Operator};
use super::parameters::{Parameter, WrongParameter};
use super::subject::{Keys, Subject};
use super::{Fields, Filter, Page, Query};
use crate::event::{Field, IndexFields, Keep, MAX_DEPTH, Number, Rules, time_in_text};

const MAX_CONDITIONS: usize = 32;
/// For all of a query's `in` and `ne` together, and for the groups that it names.
const MAX_VALUES: usize = 1000;
const MAX_FIELDS: usize = 100;
/// An allowance for what each name and value takes beside its text.
const BYTES_FOR_A_NAME: usize = 96;

/// Which route it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    Count,
    Watch,
    /// The one key is a cart's id.
    GetById,
}

impl Verb {
    /// The parameters that it takes beside its keys and its conditions.
    pub fn options(self) -> &'static [&'static str] {
        match self {
            Self::Get => &["within", "idle", "fields", "limit", "after"],
            Self::Count => &["within", "idle"],
            Self::Watch => &["within", "idle", "fields"],
            Self::GetById => &["within", "fields"],
        }
    }

    pub fn needs_keys(self) -> bool {
        matches!(self, Self::Get | Self::GetById)
    }

    /// And `KEY.in`.
    pub fn takes_conditions(self) -> bool {
        self != Self::GetById
    }
}

/// What one route takes.
#[derive(Clone)]
pub struct Grammar {
    pub verb: Verb,
    /// The index's place in the rules.
    pub index: usize,
    /// The names of the keys' parameters.
    pub keys: Vec<String>,
    /// The widest `within`.
    pub window: Duration,
    pub rules: Arc<Rules>,
}

/// The parameters so far.
#[derive(Default)]
struct Given<'a> {
    /// Each with its key's place, and whether it came as `KEY.in`.
    keys: Vec<(usize, bool, Parameter<'a>)>,
    conditions: BTreeMap<(Field, Operator), Vec<Parameter<'a>>>,
    /// How many of them came as `in` or `ne`.
    listed_values: usize,
    filter: Filter,
    fields: Option<Fields>,
    page: Page,
    bytes: usize,
}

impl Grammar {
    pub fn parse<'a>(&self, parameters: impl IntoIterator<Item = Parameter<'a>>) -> Result<Query, WrongParameter> {
        let mut given = Given::default();
        for parameter in parameters {
            let names = 1 + parameter.name.matches('.').count();
            given.bytes += parameter.name.len() + parameter.value.len() + names * BYTES_FOR_A_NAME;
            self.take(parameter, &mut given)?;
        }
        let keys = self.keys(&given.keys)?;
        let mut filter = given.filter;
        self.check_times(&filter)?;
        for ((field, operator), parameters) in given.conditions {
            filter.conditions.push(self.condition(field, operator, &parameters)?);
        }
        let key_bytes: usize = keys.listed().iter().map(|key| key.len() + BYTES_FOR_A_NAME).sum();
        let index = self.index;
        let mut query = Query {
            fingerprint: 0,
            subject: Subject { index, keys },
            filter,
            fields: given.fields,
            page: given.page,
            bytes: given.bytes + key_bytes,
        };
        if self.verb == Verb::Watch {
            query.fingerprint = self.fingerprint(&query);
        }
        Ok(query)
    }

    /// All that decides what a watcher holds, in terms that do not depend on the pod's other indexes.
    fn fingerprint(&self, query: &Query) -> u64 {
        let index = self.rules.indexes.values().nth(self.index);
        let fields = query.fields.as_ref().map(|fields| &fields.listed);
        let meaning = (index, &query.subject.keys, &query.filter, fields, self.window);
        xxh3_64(format!("{meaning:?}").as_bytes())
    }

    /// A key comes first, so one whose field is named like an option still works.
    fn take<'a>(&self, parameter: Parameter<'a>, given: &mut Given<'a>) -> Result<(), WrongParameter> {
        let place_of = |name: &str| self.keys.iter().position(|key| key == name);
        if let Some(place) = place_of(&parameter.name) {
            check_not_empty(&parameter)?;
            given.keys.push((place, false, parameter));
            return Ok(());
        }
        if self.verb.options().contains(&&*parameter.name) {
            check_not_empty(&parameter)?;
            return self.take_option(&parameter, given);
        }
        let Some((path, operator)) = path_and_operator(&parameter.name).filter(|_| self.verb.takes_conditions()) else {
            return Err(parameter.wrong(self.unknown()));
        };
        check_not_empty(&parameter)?;
        if operator.takes_several() {
            check_no_list(&parameter)?;
            given.listed_values += 1;
        }
        if given.listed_values > MAX_VALUES {
            return Err(parameter.wrong(format!("is past the limit of {MAX_VALUES} values for `in` and `ne`")));
        }
        if let Some(place) = place_of(path).filter(|_| operator == Operator::In) {
            given.keys.push((place, true, parameter));
            return Ok(());
        }
        let condition = (field(path, &parameter)?, operator);
        if given.conditions.len() == MAX_CONDITIONS && !given.conditions.contains_key(&condition) {
            return Err(parameter.wrong(format!("is past the limit of {MAX_CONDITIONS} conditions")));
        }
        given.conditions.entry(condition).or_default().push(parameter);
        Ok(())
    }

    fn unknown(&self) -> String {
        let keys = self.keys.join(", ");
        let resume = (self.verb == Verb::Watch).then_some(&"resume");
        let options = Vec::from_iter(self.verb.options().iter().chain(resume).copied()).join(", ");
        let conditions = match self.verb.takes_conditions() {
            true => ", and a field's path with .eq, .ne, .gt, .ge, .lt, .le or .in",
            false => "",
        };
        format!("is unknown; this route takes {keys}, {options}, max_staleness, incomplete{conditions}")
    }

    fn take_option(&self, parameter: &Parameter, given: &mut Given) -> Result<(), WrongParameter> {
        match &*parameter.name {
            "within" => parameter.set(&mut given.filter.within, parameter.span()?),
            "idle" => parameter.set(&mut given.filter.idle, parameter.span()?),
            "after" => parameter.set(&mut given.page.after, parameter.value.to_string()),
            "limit" => match parameter.value.parse() {
                Ok(limit) => parameter.set(&mut given.page.limit, limit),
                Err(_) => Err(parameter.wrong("must be a whole number from 1 up")),
            },
            _ => {
                let fields = self.fields(parameter)?;
                let bytes = |field: &Field| field.path().split('.').count() * (field.path().len() + BYTES_FOR_A_NAME);
                given.bytes += fields.listed.iter().map(bytes).sum::<usize>();
                parameter.set(&mut given.fields, fields)
            }
        }
    }

    fn fields(&self, parameter: &Parameter) -> Result<Fields, WrongParameter> {
        let paths = parameter.value.split(',').map(str::trim);
        let listed = paths
            .map(|path| field(path, parameter))
            .collect::<Result<BTreeSet<_>, _>>()?;
        if listed.len() > MAX_FIELDS {
            return Err(parameter.wrong(format!("is past the limit of {MAX_FIELDS} fields")));
        }
        Ok(Fields {
            keep: Keep::of(Some(listed.iter().chain([&self.rules.id]))),
            listed: listed.into_iter().collect(),
        })
    }

    fn check_times(&self, filter: &Filter) -> Result<(), WrongParameter> {
        let within = filter.within.unwrap_or(self.window);
        if within > self.window {
            let window = humantime::format_duration(self.window);
            let fault = format!("is wider than the cache's window of {window}");
            return Err(WrongParameter::new("within", fault));
        }
        if filter.idle.is_some_and(|idle| idle >= within) {
            let within = humantime::format_duration(within);
            let fault = format!("must be less than {within}, since no older cart is admitted");
            return Err(WrongParameter::new("idle", fault));
        }
        Ok(())
    }

    fn keys(&self, given: &[(usize, bool, Parameter)]) -> Result<Keys, WrongParameter> {
        if let ([(_, false, only)], [_]) = (given, &self.keys[..]) {
            return Ok(Keys::One(only.value.to_string()));
        }
        let needed = match self.verb.needs_keys() {
            true => self.keys.len(),
            false => given.iter().map(|(place, ..)| place + 1).max().unwrap_or(0),
        };
        let mut keys = vec![String::new()];
        for (place, name) in self.keys[..needed].iter().enumerate() {
            let values = self.values_of_key(place, given)?;
            if keys.len() * values.len() > MAX_VALUES {
                let fault = format!("is past the limit of {MAX_VALUES} groups that a request may name");
                return Err(WrongParameter::new(format!("{name}.in"), fault));
            }
            let joint = if place + 1 < self.keys.len() {
                IndexFields::JOINT
            } else {
                ""
            };
            let longer = |start: &String| Vec::from_iter(values.iter().map(|value| [start, *value, joint].concat()));
            keys = keys.iter().flat_map(longer).collect();
        }
        let has_list = given.iter().any(|&(_, is_listed, _)| is_listed);
        Ok(match (needed == self.keys.len(), has_list) {
            (true, false) => Keys::One(keys.remove(0)),
            (true, true) => Keys::Each(keys),
            (false, _) => Keys::Under(keys),
        })
    }

    fn values_of_key<'a>(
        &self,
        place: usize,
        given: &'a [(usize, bool, Parameter)],
    ) -> Result<BTreeSet<&'a str>, WrongParameter> {
        let name = &self.keys[place];
        let own: Vec<_> = given.iter().filter(|(its_place, ..)| *its_place == place).collect();
        match own[..] {
            [] if self.verb.needs_keys() => return Err(WrongParameter::new(name, "is missing")),
            [] => {
                return Err(WrongParameter::new(
                    name,
                    "is missing: only the last keys may be left out",
                ));
            }
            [_] => {}
            _ if own.iter().all(|(_, is_listed, _)| *is_listed) => {}
            _ => return Err(WrongParameter::new(name, "is given twice")),
        }
        let value = |(_, _, parameter): &'a (usize, bool, Parameter)| match parameter.value.contains(IndexFields::JOINT)
        {
            true => Err(parameter.wrong("holds a NUL")),
            false => Ok(&*parameter.value),
        };
        own.into_iter().map(value).collect()
    }

    fn condition(&self, field: Field, operator: Operator, given: &[Parameter]) -> Result<Condition, WrongParameter> {
        if given.len() > 1 && !operator.takes_several() {
            return Err(given[1].wrong("is given twice"));
        }
        let rules = &self.rules;
        if field == rules.updated_at {
            let zone = rules.timezone.as_deref().and_then(|name| TimeZone::get(name).ok());
            let time = |parameter: &Parameter| {
                time_in_text(&parameter.value, &field, zone.as_ref()).ok_or_else(|| {
                    parameter.wrong("must be a time, such as 2026-03-01T10:00:00Z; in a URL, write + as %2B")
                })
            };
            let times = given.iter().map(time).collect::<Result<_, _>>()?;
            return Ok(Condition::on_time(field, operator, times));
        }
        let is_number = |text: &str| Number::parse(text.as_bytes()).is_some();
        for parameter in given.iter().filter(|parameter| !is_number(&parameter.value)) {
            if is_number(&parameter.value.replace(' ', "+")) {
                return Err(parameter.wrong("has a space where a number has +; in a URL, write + as %2B"));
            }
            if rules.sum.contains(&field) {
                return Err(parameter.wrong("must be a number, since `events.sum` adds that field up"));
            }
        }
        let texts = given.iter().map(|parameter| parameter.value.to_string()).collect();
        Ok(Condition::on_text(field, operator, texts))
    }
}

fn path_and_operator(name: &str) -> Option<(&str, Operator)> {
    let (path, ending) = name.rsplit_once('.')?;
    let (operator, _) = Operator::ALL.into_iter().find(|&(_, name)| name == ending)?;
    Some((path, operator))
}

fn field(path: &str, parameter: &Parameter) -> Result<Field, WrongParameter> {
    let field = Field::try_from(path.to_owned()).ok();
    let is_possible = |field: &Field| field.path().split('.').count() <= MAX_DEPTH;
    let fault = || {
        parameter.wrong(format!(
            "has {path:.100?}, which is not a field: give a name, or names joined by dots"
        ))
    };
    field.filter(is_possible).ok_or_else(fault)
}

fn check_not_empty(parameter: &Parameter) -> Result<(), WrongParameter> {
    match parameter.value.is_empty() {
        true => Err(parameter.wrong("is empty")),
        false => Ok(()),
    }
}

/// Taken for one value, a list with commas would quietly match nothing.
fn check_no_list(parameter: &Parameter) -> Result<(), WrongParameter> {
    match parameter.has_bare_comma {
        true => Err(parameter.wrong("takes one value: repeat it for each, and write a comma within one as %2C")),
        false => Ok(()),
    }
}
