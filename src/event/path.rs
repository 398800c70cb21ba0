//! Follows a field's path into every element of the arrays on its way.

use super::field::{Field, first_name};
use super::json::{Object, Raw};

/// Where one way along a path ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathEnd<'a> {
    /// At the field. It is never an array: an empty one is given as null.
    Value(Raw<'a>),
    /// Before it, at a null or an empty array, which stands for all that would be within.
    Empty,
    /// At something that lacks the next name.
    Missing,
}

impl<'a> Raw<'a> {
    /// Whether the test holds at any end of the field's path. There is always at least one.
    pub fn any_at(self, field: &Field, mut test: impl FnMut(PathEnd<'a>) -> bool) -> bool {
        self.any_along(field.path(), &mut test)
    }

    /// Whether the field is there, even as null.
    pub fn has(self, field: &Field) -> bool {
        self.any_at(field, |end| matches!(end, PathEnd::Value(_)))
    }

    /// Whether every way along the path ends where a name is missing.
    pub fn lacks(self, field: &Field) -> bool {
        !self.any_at(field, |end| end != PathEnd::Missing)
    }

    fn any_along(self, path: &str, test: &mut impl FnMut(PathEnd<'a>) -> bool) -> bool {
        if let Some(elements) = self.array() {
            let mut elements = elements.peekable();
            if elements.peek().is_none() {
                return Raw("null").any_along(path, test);
            }
            return elements.any(|element| element.any_along(path, test));
        }
        if path.is_empty() {
            return test(PathEnd::Value(self));
        }
        let (name, rest) = first_name(path);
        match self.member(name) {
            Some(value) => value.any_along(rest, test),
            None if self.is_null() => test(PathEnd::Empty),
            None => test(PathEnd::Missing),
        }
    }
}

impl<'a> Object<'a> {
    pub(super) fn any_at(&self, field: &Field, mut test: impl FnMut(PathEnd<'a>) -> bool) -> bool {
        let (name, rest) = first_name(field.path());
        match self.get(name) {
            Some(value) => value.any_along(rest, &mut test),
            None => test(PathEnd::Missing),
        }
    }

    pub(super) fn lacks(&self, field: &Field) -> bool {
        !self.any_at(field, |end| end != PathEnd::Missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_lacking_only_where_it_could_have_been() {
        let field = Field::try_from("items.sku".to_owned()).unwrap();
        for (json, has, lacks) in [
            (r#"{"items":[{},[{"sku":"a"}]]}"#, true, false),
            (r#"{"items":{"s\u006bu":null}}"#, true, false),
            (r#"{"items":{"sku":[]}}"#, true, false),
            (r#"{"items":[]}"#, false, false),
            (r#"{"items":null}"#, false, false),
            (r#"{"items":[{"SKU":"a"},7]}"#, false, true),
            (r#"{"sku":"a"}"#, false, true),
        ] {
            assert_eq!((Raw(json).has(&field), Raw(json).lacks(&field)), (has, lacks), "{json}");
            assert_eq!(Raw(json).object().unwrap().lacks(&field), lacks, "{json}");
        }
    }
}
