//! The values that the rules read from a state, in the forms that producers write them.

use std::borrow::Cow;

use super::decimal::Decimal;
use super::field::Field;
use super::json::Raw;
use super::limits::MAX_KEY_BYTES;
use super::refusal::{Refusal, refuse};
use super::state::Version;
use super::times;
use crate::time::Time;

pub fn number(value: Raw) -> Option<Decimal> {
    Decimal::parse(value.scalar()?.as_bytes())
}

/// An index key, or `None` for a cart that is in no group. Many formats have only the empty string to say that.
pub fn group_key<'a>(field: &Field, value: Raw<'a>) -> Result<Option<Cow<'a, str>>, Refusal> {
    match value.0 {
        "null" | r#""""# => Ok(None),
        _ => key(field, value).map(Some),
    }
}

/// An id or an index key.
pub fn key<'a>(field: &Field, value: Raw<'a>) -> Result<Cow<'a, str>, Refusal> {
    let text = if value.is_string() {
        value.scalar()
    } else {
        integer(value.0).map(Cow::Borrowed)
    };
    match text {
        Some(text) => check_key(field, &text).map(|()| text),
        None if value.is_string() => refuse!("`{field}` must be Unicode text (it holds a lone surrogate)"),
        None => refuse!("`{field}` must be a string or an integer (it is {value})"),
    }
}

/// The digits of `42` or of `42.0`, which is how data frames write it.
pub fn integer(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
    let is_whole = fraction.bytes().all(|byte| byte == b'0');
    (is_number && is_whole).then_some(whole)
}

pub fn check_key(field: &Field, text: &str) -> Result<(), Refusal> {
    let fault = match text.len() {
        0 => "is empty".to_owned(),
        length if length > MAX_KEY_BYTES => format!("is {length} bytes long"),
        _ if text.contains('\0') => "holds a NUL".to_owned(),
        _ => return Ok(()),
    };
    refuse!("`{field}` must be 1 to {MAX_KEY_BYTES} bytes with no NUL (it {fault})")
}

pub fn version(field: &Field, value: Raw) -> Result<Version, Refusal> {
    match number(value).and_then(Decimal::whole) {
        Some(version @ 0..) => Ok(Version(version)),
        _ => refuse!("`{field}` must be a whole number from 0 to 2^63 - 1 (it is {value})"),
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    if text == "1" || text.eq_ignore_ascii_case("true") {
        Some(true)
    } else if text == "0" || text.eq_ignore_ascii_case("false") {
        Some(false)
    } else {
        None
    }
}

/// A boolean, or the time at which the cart was deleted.
pub fn is_deleted(field: &Field, value: Raw, now: Time) -> Result<bool, Refusal> {
    let text = value.scalar();
    if value.is_null() || text.as_deref() == Some("") {
        return Ok(false);
    }
    let flag = text.and_then(|text| boolean(integer(value.0).unwrap_or(&text)));
    match flag.or_else(|| times::has_happened(value, now)) {
        Some(is_deleted) => Ok(is_deleted),
        None => refuse!(
            "`{field}` must be true, false, 1, 0 or null, or a time that has passed; \
             `events.transform` can convert it (it is {value})"
        ),
    }
}

pub fn addend(field: &Field, value: Raw) -> Result<Decimal, Refusal> {
    match number(value) {
        Some(number) if number.is_addend() => Ok(number),
        Some(_) => refuse!("`{field}` must be below 10^18 for `events.sum` to add it up (it is {value})"),
        None => refuse!("`{field}` is not a number, and `events.sum` adds it up (it is {value})"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field() -> Field {
        "f".to_owned().try_into().unwrap()
    }

    #[test]
    fn a_key_is_text_or_a_whole_number() {
        for form in ["42", "42.0", r#""42""#, r#""\u0034\u0032""#] {
            assert_eq!(key(&field(), Raw(form)).unwrap(), "42");
        }
        for form in ["4.2", "true", "[]", r#""""#, r#""a\u0000""#] {
            assert!(key(&field(), Raw(form)).is_err(), "{form}");
        }
    }
}
