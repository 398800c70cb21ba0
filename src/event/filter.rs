//! Whether a value is one that `events.filter` lists. A cart that fails is removed with no sign, so a value
//! that is probably meant to pass is refused instead.

use std::collections::BTreeSet;

use super::field::Field;
use super::json::Raw;
use super::refusal::{Refusal, refuse};
use super::scalar::{boolean, integer};

/// Stands in a list for a field that is null or absent.
const NULL: &str = "null";

/// `value` is `None` for an absent field.
pub fn passes(field: &Field, value: Option<Raw>, list: &BTreeSet<String>) -> Result<bool, Refusal> {
    let value = match value {
        Some(value) if !value.is_null() => value,
        _ if list.contains(NULL) => return Ok(true),
        Some(_) => return Ok(false),
        None => refuse!("`{field}` is missing"),
    };
    let Some(text) = value.scalar() else {
        refuse!(
            "`{field}` must be a string, a number or a boolean for `events.filter`: name a field within it, \
             or pick one with `events.transform` (it is {value})"
        );
    };
    // Like keys, `1`, `1.0` and `"1"` are the same.
    let text = integer(value.0).unwrap_or(&text);
    if list.contains(text) {
        return Ok(true);
    }
    if let Some(flag) = boolean(text) {
        return Ok(list.iter().any(|listed| boolean(listed) == Some(flag)));
    }
    if list.iter().all(|listed| listed == "true" || listed == "false") {
        refuse!(
            "`{field}` is not a boolean: have `events.filter` list the values as the events spell them (it is {value})"
        );
    }
    if let Some(twin) = list.iter().find(|listed| is_twin(listed, text)) {
        refuse!(
            "`{field}` differs from the {twin:.60?} in `events.filter` only in case or spaces: \
             list it as the events spell it (it is {value})"
        );
    }
    Ok(false)
}

fn is_twin(listed: &str, text: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.trim().chars().flat_map(char::to_lowercase)
    }
    letters(listed).eq(letters(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(list: &[&str], value: Option<&str>) -> Result<bool, String> {
        let list = list.iter().map(|&listed| listed.to_owned()).collect();
        passes(&"f".to_owned().try_into().unwrap(), value.map(Raw), &list).map_err(|refusal| refusal.0)
    }

    #[test]
    fn a_boolean_is_the_same_in_each_spelling() {
        for list in [["true"], ["1"]] {
            for value in ["true", "1", "1.0", r#""1""#, r#""True""#] {
                assert_eq!(verdict(&list, Some(value)), Ok(true), "{list:?} {value}");
            }
            for value in ["false", "0", r#""FALSE""#, "null"] {
                assert_eq!(verdict(&list, Some(value)), Ok(false), "{list:?} {value}");
            }
        }
        assert_eq!(verdict(&["1"], Some("2")), Ok(false));
        assert!(
            verdict(&["true"], Some(r#""Y""#))
                .unwrap_err()
                .contains("not a boolean")
        );
        assert_eq!(verdict(&["Y"], Some(r#""N""#)), Ok(false));
    }

    #[test]
    fn null_in_the_list_stands_for_a_field_that_is_null_or_absent() {
        assert_eq!(verdict(&["null"], Some("null")), Ok(true));
        assert_eq!(verdict(&["null"], None), Ok(true));
        assert_eq!(verdict(&["null"], Some(r#""2026-03-01""#)), Ok(false));
        assert_eq!(verdict(&["active"], None).unwrap_err(), "`f` is missing");
    }

    #[test]
    fn a_value_that_is_nearly_listed_or_is_no_scalar_is_refused() {
        for value in [
            r#""ACTIVE""#,
            r#""active  ""#,
            r#""Активна""#,
            r#"{"string":"active"}"#,
            r#"["active"]"#,
        ] {
            assert!(verdict(&["active", "активна"], Some(value)).is_err(), "{value}");
        }
        assert_eq!(verdict(&["active", "ACTIVE"], Some(r#""ACTIVE""#)), Ok(true));
        assert_eq!(verdict(&["active"], Some(r#""inactive""#)), Ok(false));
    }
}
