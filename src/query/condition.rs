//! A test of one field of a cart.

use std::cmp::Ordering;

use crate::event::{Field, Number, PathEnd, Raw};
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
    In,
}

impl Operator {
    /// Each with the end of a parameter's name that stands for it.
    pub const ALL: [(Self, &str); 7] = [
        (Self::Eq, "eq"),
        (Self::Ne, "ne"),
        (Self::Gt, "gt"),
        (Self::Ge, "ge"),
        (Self::Lt, "lt"),
        (Self::Le, "le"),
        (Self::In, "in"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Whether a parameter may come more than once.
    pub fn takes_several(self) -> bool {
        matches!(self, Self::In | Self::Ne)
    }
}

/// What a field is compared with. There is at least one, and they are in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Operands {
    /// For the time field.
    Times(Vec<Time>),
    Texts(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Condition {
    pub field: Field,
    operator: Operator,
    operands: Operands,
}

impl Condition {
    pub(super) fn on_text(field: Field, operator: Operator, mut texts: Vec<String>) -> Self {
        texts.sort_by(|a, b| order_in_list(a, b));
        let operands = Operands::Texts(texts);
        Self {
            field,
            operator,
            operands,
        }
    }

    pub(super) fn on_time(field: Field, operator: Operator, mut times: Vec<Time>) -> Self {
        times.sort_unstable();
        let operands = Operands::Times(times);
        Self {
            field,
            operator,
            operands,
        }
    }

    /// The name of the parameter that gave it.
    pub fn parameter(&self) -> String {
        format!("{}.{}", self.field, self.operator.name())
    }

    /// Through an array, any element may pass. What is absent, null or an object passes only `ne`.
    pub fn passes(&self, json: &str, updated_at: Time) -> bool {
        let texts = match &self.operands {
            Operands::Times(times) => {
                let is_listed = || times.binary_search(&updated_at).is_ok();
                return self.holds(is_listed, || updated_at.cmp(&times[0]));
            }
            Operands::Texts(texts) => texts,
        };
        Raw(json).any_at(&self.field, |end| {
            let PathEnd::Value(value) = end else {
                return self.operator == Operator::Ne;
            };
            let Some(text) = value.scalar() else {
                return self.operator == Operator::Ne;
            };
            let is_listed = || texts.binary_search_by(|listed| order_in_list(listed, &text)).is_ok();
            self.holds(is_listed, || compare(&text, &texts[0]))
        })
    }

    fn holds(&self, is_listed: impl Fn() -> bool, order: impl Fn() -> Ordering) -> bool {
        match self.operator {
            Operator::Eq | Operator::In => is_listed(),
            Operator::Ne => !is_listed(),
            Operator::Gt => order().is_gt(),
            Operator::Ge => order().is_ge(),
            Operator::Lt => order().is_lt(),
            Operator::Le => order().is_le(),
        }
    }
}

/// By value if both are numbers, and otherwise as text.
fn compare(one: &str, other: &str) -> Ordering {
    match (Number::parse(one.as_bytes()), Number::parse(other.as_bytes())) {
        (Some(one), Some(other)) => one.compare(other),
        _ => one.cmp(other),
    }
}

/// Numbers come first. Unlike `compare`, this can sort a list that has both kinds.
fn order_in_list(one: &str, other: &str) -> Ordering {
    match (Number::parse(one.as_bytes()), Number::parse(other.as_bytes())) {
        (Some(one), Some(other)) => one.compare(other),
        (Some(_), None) => Ordering::Less,
        (None, Some(_)) => Ordering::Greater,
        (None, None) => one.cmp(other),
    }
}
