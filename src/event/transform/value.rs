//! Between JSON and jaq's values.

use bytes::Bytes;
use jaq_json::{Map, Num, Rc, Val};

use super::meter::{Limit, stop};
use crate::event::json::{Object, Raw};
use crate::event::limits::{MAX_DEPTH, MAX_EVENT_BYTES, MAX_VALUES};
use crate::event::record::Header;

/// A longer integer is carried as its text, and counts as a float. Arithmetic on one takes quadratic time.
const MAX_INTEGER_DIGITS: usize = 400;
const MAX_INTEGER_BITS: u64 = 4096;
/// What a value counts for, beside its text.
const VALUE_BYTES: usize = 16;
/// A program may hold its input and a changed copy in one value, and nest them.
const MAX_SIZE: usize = 2 * (MAX_EVENT_BYTES + MAX_VALUES * VALUE_BYTES);
const MAX_BUILT_DEPTH: usize = 2 * MAX_DEPTH;

/// Valid JSON.
pub enum Input<'a> {
    Object(Object<'a>),
    Value(Raw<'a>),
}

/// Numbers keep their digits.
pub(super) fn read(input: Input) -> Result<Val, String> {
    let mut reader = Reader { values: 0 };
    match input {
        Input::Object(object) => reader.object(&object),
        Input::Value(value) => reader.value(value),
    }
}

struct Reader {
    values: usize,
}

impl Reader {
    fn value(&mut self, json: Raw) -> Result<Val, String> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(format!("it has more than the limit of {MAX_VALUES} values"));
        }
        if let Some(object) = json.object() {
            return self.object(&object);
        }
        if let Some(elements) = json.array() {
            return elements.map(|element| self.value(element)).collect();
        }
        match json.0 {
            "null" => Ok(Val::Null),
            "true" | "false" => Ok(Val::Bool(json.0 == "true")),
            _ if json.is_string() => json
                .scalar()
                .map(|content| text(&content))
                .ok_or_else(|| "a string has a lone surrogate".to_owned()),
            digits => Ok(Val::Num(number(digits))),
        }
    }

    fn object(&mut self, object: &Object) -> Result<Val, String> {
        let mut members = Map::with_capacity_and_hasher(object.0.len().min(MAX_VALUES), Default::default());
        for member in &object.0 {
            let name = self.value(member.label)?;
            let value = self.value(member.value)?;
            let (place, earlier) = members.insert_full(name, value);
            if earlier.is_some_and(|earlier| earlier != members[place]) {
                return Err(format!("a name appears twice in one object (it is {})", member.label));
            }
        }
        Ok(Val::obj(members))
    }
}

fn text(content: &str) -> Val {
    Val::utf8_str(Bytes::copy_from_slice(content.as_bytes()))
}

fn number(digits: &str) -> Num {
    let may_be_integer = digits.len() <= MAX_INTEGER_DIGITS && digits != "-0" && !digits.contains(['.', 'e', 'E']);
    let integer = may_be_integer.then(|| Num::from_str_radix(digits, 10)).flatten();
    integer.unwrap_or_else(|| Num::Dec(Rc::new(digits.to_owned())))
}

/// Of those with one name, the last counts.
pub(super) fn of_headers(headers: &[Header]) -> Val {
    let lossy = |bytes: &Bytes| text(&String::from_utf8_lossy(bytes));
    let member = |header: &Header| (lossy(&header.name), header.value.as_ref().map_or(Val::Null, lossy));
    Val::obj(headers.iter().take(MAX_VALUES).map(member).collect())
}

/// What it would take with nothing shared. Stops the program if that is too much.
pub(super) fn size(value: &Val) -> usize {
    let mut size = 0;
    add_size(value, 0, &mut size);
    size
}

fn add_size(value: &Val, depth: usize, size: &mut usize) {
    *size += VALUE_BYTES;
    if depth > MAX_BUILT_DEPTH {
        stop(Limit::Depth);
    }
    match value {
        Val::TStr(bytes) | Val::BStr(bytes) => *size += bytes.len(),
        Val::Num(Num::Dec(digits)) => *size += digits.len(),
        Val::Num(Num::BigInt(integer)) if integer.bits() > MAX_INTEGER_BITS => stop(Limit::Size),
        Val::Num(Num::BigInt(integer)) => *size += integer.bits() as usize / 3,
        Val::Arr(elements) => elements.iter().for_each(|element| add_size(element, depth + 1, size)),
        Val::Obj(members) => {
            for (name, value) in members.iter() {
                add_size(name, depth + 1, size);
                add_size(value, depth + 1, size);
            }
        }
        Val::Null | Val::Bool(_) | Val::Num(_) => {}
    }
    if *size > MAX_SIZE {
        stop(Limit::Size);
    }
}

/// The text may still be no JSON: jaq has NaN, and names that are not strings.
pub(super) fn write(value: &Val) -> Result<String, &'static str> {
    let mut json = Vec::with_capacity(size(value).min(MAX_EVENT_BYTES));
    jaq_json::write::write(&mut json, &Default::default(), 0, value).map_err(|_| "what cannot be written")?;
    String::from_utf8(json).map_err(|_| "a string that is not UTF-8")
}
