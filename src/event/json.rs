//! JSON objects as lists of untouched text, so that no digit or escape is ever rewritten.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::field::{Field, first_name};
use super::limits::MAX_DEPTH;
use super::parts::parts;
use super::refusal::{Refusal, refuse};

/// The most of a value that a message quotes.
const QUOTED_CHARACTERS: usize = 60;
const USUAL_MEMBERS: usize = 16;

/// The text of one valid JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raw<'a>(pub &'a str);

impl<'a> Raw<'a> {
    /// Validates a whole document.
    pub fn parse(text: &'a str) -> Result<Self, Refusal> {
        parse(text)
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_nested(self) -> bool {
        self.0.starts_with(['{', '['])
    }

    /// A string's content, or the text of a number or a boolean.
    /// `None` for anything else, and for a string with a lone surrogate.
    pub fn scalar(self) -> Option<Cow<'a, str>> {
        if !self.is_string() {
            (!self.is_null() && !self.is_nested()).then_some(self.0.into())
        } else if self.0.contains('\\') {
            serde_json::from_str::<String>(self.0).ok().map(Cow::Owned)
        } else {
            self.0.get(1..self.0.len() - 1).map(Cow::Borrowed)
        }
    }

    pub fn object(self) -> Option<Object<'a>> {
        if !self.0.starts_with('{') {
            return None;
        }
        let mut members = Vec::with_capacity(USUAL_MEMBERS);
        let mut parts = parts(self.0).map(Raw);
        while let Some((label, value)) = parts.next().zip(parts.next()) {
            members.push(Member::new(label, value));
        }
        Some(Object(members))
    }

    /// An object's first member of this name. The members after it are not looked at.
    pub fn member(self, name: &str) -> Option<Self> {
        let mut parts = self.0.starts_with('{').then(|| parts(self.0).map(Raw))?;
        loop {
            let (label, value) = parts.next().zip(parts.next())?;
            if label.scalar().is_some_and(|label| label == name) {
                return Some(value);
            }
        }
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn array(self) -> Option<impl Iterator<Item = Raw<'a>>> {
        self.is_array().then(|| parts(self.0).map(Raw))
    }

    /// Appends the value without the white space between its tokens.
    pub fn write(self, out: &mut String) {
        let mut from = 0;
        if self.is_nested() {
            for (at, _) in outside_strings(self.0).filter(|(_, byte)| byte.is_ascii_whitespace()) {
                out.push_str(&self.0[from..at]);
                from = at + 1;
            }
        }
        out.push_str(&self.0[from..]);
    }
}

impl<'de> Deserialize<'de> for Raw<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|raw| Self(raw.get()))
    }
}

/// The value's start, fit for a message: short, and on one line.
impl fmt::Display for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_bytes().first() {
            Some(b'{') => f.write_str("an object"),
            Some(b'[') => f.write_str("an array"),
            _ if self.0.chars().nth(QUOTED_CHARACTERS).is_some() => write!(f, "{:.QUOTED_CHARACTERS$}…", self.0),
            _ => f.write_str(self.0),
        }
    }
}

/// One name and value of an object.
pub struct Member<'a> {
    pub name: Cow<'a, str>,
    /// The name as it was written, in its quotes.
    pub label: Raw<'a>,
    pub value: Raw<'a>,
}

/// Its members in their order, with any duplicates.
pub struct Object<'a>(pub Vec<Member<'a>>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
                let mut members = Vec::with_capacity(USUAL_MEMBERS);
                while let Some((label, value)) = map.next_entry::<Raw, Raw>()? {
                    members.push(Member::new(label, value));
                }
                Ok(Object(members))
            }
        }

        deserializer.deserialize_map(Members)
    }
}

impl<'a> Object<'a> {
    /// Validates a whole document.
    pub fn parse(text: &'a str) -> Result<Self, Refusal> {
        if !text.trim_ascii_start().starts_with('{') {
            let value = Raw::parse(text)?;
            refuse!("the event is not a JSON object (it is {value}, at line 1 column 1)");
        }
        parse(text)
    }

    /// About the length of its JSON.
    pub fn bytes(&self) -> usize {
        self.0
            .iter()
            .map(|member| member.label.0.len() + member.value.0.len())
            .sum()
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn get(&self, name: &str) -> Option<Raw<'a>> {
        self.0
            .iter()
            .find(|member| member.name == name)
            .map(|member| member.value)
    }

    /// Looks up a field that the rules depend on, refusing whatever makes its value doubtful.
    pub fn find(&self, field: &Field) -> Result<Option<Raw<'a>>, Refusal> {
        self.descend(field, field.path())
    }

    /// Like `find`, but a null counts as absent.
    pub fn find_present(&self, field: &Field) -> Result<Option<Raw<'a>>, Refusal> {
        Ok(self.find(field)?.filter(|value| !value.is_null()))
    }

    /// `path` is what remains of the field's path at this object.
    fn descend(&self, field: &Field, path: &str) -> Result<Option<Raw<'a>>, Refusal> {
        let (name, rest) = first_name(path);
        let Some(value) = self.step(field, path)? else {
            return Ok(None);
        };
        if rest.is_empty() {
            return Ok(Some(value));
        }
        match value.object() {
            Some(inner) => inner.descend(field, rest),
            None if value.is_null() => Ok(None),
            None => Err(not_an_object(field, name, value)),
        }
    }

    /// The member that has the first name of `path`, which is what remains of the field's path at this object.
    pub(super) fn step(&self, field: &Field, path: &str) -> Result<Option<Raw<'a>>, Refusal> {
        let (name, _) = first_name(path);
        let mut named = self.0.iter().filter(|member| member.name == name);
        let Some(&Member { value, .. }) = named.next() else {
            self.refuse_twin(field, name)?;
            self.refuse_twin(field, path)?;
            return Ok(None);
        };
        if named.next().is_some() {
            refuse!("`{name}` appears twice in one object: the duplicate makes `{field}` ambiguous");
        }
        Ok(Some(value))
    }

    fn refuse_twin(&self, field: &Field, name: &str) -> Result<(), Refusal> {
        self.0.iter().try_for_each(|member| member.refuse_if_twin(field, name))
    }
}

impl<'a> Member<'a> {
    fn new(label: Raw<'a>, value: Raw<'a>) -> Self {
        let name = label.scalar().unwrap_or(label.0.into());
        Self { name, label, value }
    }

    /// Refuses a member whose name differs from the absent `name` only in case and separators.
    pub fn refuse_if_twin(&self, field: &Field, name: &str) -> Result<(), Refusal> {
        if are_twins(&self.name, name) {
            refuse!(
                "`{field}` is missing, but {} is there: the settings must spell it as the events do",
                self.label
            );
        }
        Ok(())
    }
}

/// Whether two names differ at most in case and separators.
pub(super) fn are_twins(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(|byte| !b"_-. ".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

pub(super) fn not_an_object(field: &Field, name: &str, value: Raw) -> Refusal {
    Refusal(format!(
        "`{field}` cannot be read, because `{name}` is not an object (it is {value})"
    ))
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Refusal> {
    if too_deep(text) {
        refuse!("the event is nested deeper than the limit of {MAX_DEPTH} levels");
    }
    serde_json::from_str(text).map_err(|error| match error.is_eof() {
        true => Refusal(format!("the event is cut-off JSON ({error})")),
        false => Refusal(format!("the event is not valid JSON ({error})")),
    })
}

/// Builds an object or an array by appending to a string.
pub struct List<'o> {
    out: &'o mut String,
    empty: bool,
}

impl<'o> List<'o> {
    pub fn open(out: &'o mut String, bracket: char) -> Self {
        out.push(bracket);
        Self { out, empty: true }
    }

    /// Starts an element, and gives the string to write it to.
    pub fn element(&mut self) -> &mut String {
        if !std::mem::take(&mut self.empty) {
            self.out.push(',');
        }
        self.out
    }

    /// Starts a member, and gives the string to write its value to.
    pub fn member(&mut self, label: Raw) -> &mut String {
        self.element().extend([label.0, ":"]);
        self.out
    }

    pub fn close(self, bracket: char) {
        self.out.push(bracket);
    }
}

/// An id, a key or a name as a JSON string.
pub fn quote(text: impl AsRef<[u8]>) -> String {
    serde_json::Value::from(String::from_utf8_lossy(text.as_ref())).to_string()
}

/// Tells, byte by byte, what lies within a string.
#[derive(Default)]
pub struct Strings {
    inside: bool,
    escaped: bool,
}

impl Strings {
    /// Whether this next byte is part of a string, its quotes included.
    pub fn covers(&mut self, byte: u8) -> bool {
        let was_inside = self.inside;
        if self.escaped {
            self.escaped = false;
        } else if byte == b'"' {
            self.inside = !self.inside;
        } else {
            self.escaped = self.inside && byte == b'\\';
        }
        was_inside || self.inside
    }
}

fn outside_strings(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut strings = Strings::default();
    text.bytes().enumerate().filter(move |&(_, byte)| !strings.covers(byte))
}

fn too_deep(text: &str) -> bool {
    // Counting brackets is much quicker than following strings, and settles most events.
    if memchr::memchr2_iter(b'{', b'[', text.as_bytes())
        .nth(MAX_DEPTH)
        .is_none()
    {
        return false;
    }
    let mut depth = 0_usize;
    outside_strings(text).any(|(_, byte)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH
    })
}
