//! Rewrites a program so that no single step can outrun the meter, which looks only between steps.
//!
//! Values share their parts, so a few steps can build one that takes hours to print or compare, or that is too
//! deep to be freed. So each is checked as it is built. The names of the functions that are added here
//! cannot be written in a program, and so cannot be redefined.

use jaq_core::box_iter::box_once;
use jaq_core::load::parse::BinaryOp;
use jaq_core::native::{Fun, bome, v};
use jaq_core::ops::Math;
use jaq_core::path::Part;
use jaq_core::{Cv, Error, Native, ValXs};
use jaq_json::{Num, Val};
use jaq_std::ValT as _;

use super::meter::{Limit, Metered, afford, stop};
use super::syntax::{Term, children, is_literal};
use super::value::{self, Input};
use crate::event::json::Raw;

type Function = Native<Metered>;

const CHECKED: &str = "checked!";
const CHECKED_INDEX: &str = "index!";
const MULTIPLY: &str = "multiply!";
const DIVIDE: &str = "divide!";
const OPERAND: &str = "$operand!";

/// What a string that is one of many parts of another takes.
const BYTES_OF_A_PART: usize = 64;
/// The most that the sizes of a haystack and a needle may come to, one times the other.
const MAX_SEARCH: usize = 1 << 32;
/// Some regular expressions take quadratic time.
const MAX_MATCHED_BYTES: usize = 16 << 10;

pub(super) fn guard(term: &mut Term) {
    children(term).into_iter().for_each(guard);
    *term = match std::mem::take(term) {
        Term::BinOp(left, BinaryOp::Math(operator), right) => calculation(*left, operator, *right),
        Term::BinOp(path, BinaryOp::UpdateMath(operator), right) => {
            let update = binary(
                *path,
                BinaryOp::Update,
                calculation(Term::Id, operator, Term::Var(OPERAND)),
            );
            let bind = BinaryOp::Pipe(Some(jaq_core::load::parse::Pattern::Var(OPERAND)));
            then(binary(*right, bind, update), CHECKED)
        }
        Term::Path(start, mut path) => {
            for (part, _) in &mut path.0 {
                match part {
                    Part::Index(index) if !is_literal(index) => *index = then(std::mem::take(index), CHECKED_INDEX),
                    _ => {}
                }
            }
            Term::Path(start, path)
        }
        Term::Fold(kind, source, pattern, mut arguments) => {
            if let Some(update) = arguments.get_mut(1) {
                *update = then(std::mem::take(update), CHECKED);
            }
            Term::Fold(kind, source, pattern, arguments)
        }
        other if builds_a_value(&other) => then(other, CHECKED),
        other => other,
    }
}

fn builds_a_value(term: &Term) -> bool {
    match term {
        Term::Arr(elements) => elements.is_some(),
        Term::Obj(members) => !members.is_empty(),
        Term::Str(..) => !is_literal(term),
        Term::BinOp(_, operator, _) => matches!(operator, BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateAlt),
        _ => false,
    }
}

fn calculation<'s>(left: Term<'s>, operator: Math, right: Term<'s>) -> Term<'s> {
    let result = match operator {
        Math::Mul => Term::Call(MULTIPLY, vec![left, right]),
        Math::Div => Term::Call(DIVIDE, vec![left, right]),
        _ => binary(left, BinaryOp::Math(operator), right),
    };
    then(result, CHECKED)
}

fn binary<'s>(left: Term<'s>, operator: BinaryOp<&'s str>, right: Term<'s>) -> Term<'s> {
    Term::BinOp(Box::new(left), operator, Box::new(right))
}

/// `term | function`, unless it ends so already.
fn then<'s>(term: Term<'s>, function: &'static str) -> Term<'s> {
    match &term {
        Term::BinOp(_, BinaryOp::Pipe(None), last) if matches!(**last, Term::Call(name, _) if name == function) => term,
        _ => binary(term, BinaryOp::Pipe(None), Term::Call(function, Vec::new())),
    }
}

/// Those that `guard` adds, and those that `prelude.jq` calls.
pub(super) fn functions() -> Vec<Fun<Metered>> {
    // Within a path it changes nothing, and the assignment around it is checked.
    let checked = Function::new(|(_, input)| {
        value::size(&input);
        box_once(Ok(input))
    })
    .with_paths(|(_, input)| box_once(Ok(input)))
    .with_update(|(_, input), update| update(input));
    vec![
        (CHECKED, v(0), checked),
        (CHECKED_INDEX, v(0), Function::new(checked_index)),
        (MULTIPLY, v(2), Function::new(multiply)),
        (DIVIDE, v(2), Function::new(divide)),
        ("fromjson", v(0), Function::new(from_json)),
        ("_before_parting", v(0), Function::new(before_parting)),
        ("_before_searching", v(1), Function::new(before_searching)),
        ("_before_matching", v(0), Function::new(before_matching)),
    ]
}

/// An array as an index is a search.
fn checked_index((_, index): Cv<Metered>) -> ValXs<Val> {
    bome(match index {
        Val::Arr(_) => Err(Error::str("cannot use an array as an index")),
        _ => Ok(index),
    })
}

fn text_length(value: &Val) -> usize {
    value.as_bytes().map_or(0, <[u8]>::len)
}

/// A string times a number is that many copies.
fn multiply((mut context, _): Cv<Metered>) -> ValXs<Val> {
    let right = context.pop_var();
    let left = context.pop_var();
    for (text, copies) in [(&left, &right), (&right, &left)] {
        if let Val::Num(Num::Int(_) | Num::BigInt(_)) = copies {
            afford(text_length(text).saturating_mul(copies.as_f64().unwrap_or_default() as usize));
        }
    }
    bome(left * right)
}

/// A string divided by another is its parts.
fn divide((mut context, _): Cv<Metered>) -> ValXs<Val> {
    let right = context.pop_var();
    let left = context.pop_var();
    afford(text_length(&left) * BYTES_OF_A_PART);
    bome(left / right)
}

/// The library's own overflows the stack on deep input, and takes more than JSON.
fn from_json((_, input): Cv<Metered>) -> ValXs<Val> {
    let Some(text) = input.as_bytes().and_then(|bytes| str::from_utf8(bytes).ok()) else {
        return bome(Err(Error::typ(input, "string")));
    };
    let json = Raw::parse(text).map_err(|refusal| refusal.0.replacen("the event", "the string", 1));
    bome(
        json.and_then(|json| value::read(Input::Value(json)))
            .map_err(Error::str),
    )
}

fn before_parting((_, input): Cv<Metered>) -> ValXs<Val> {
    afford(text_length(&input) * BYTES_OF_A_PART);
    box_once(Ok(input))
}

fn before_searching((mut context, input): Cv<Metered>) -> ValXs<Val> {
    if value::size(&input).saturating_mul(value::size(&context.pop_var())) > MAX_SEARCH {
        stop(Limit::Time);
    }
    box_once(Ok(input))
}

fn before_matching((_, input): Cv<Metered>) -> ValXs<Val> {
    if text_length(&input) > MAX_MATCHED_BYTES {
        stop(Limit::Matched(MAX_MATCHED_BYTES));
    }
    box_once(Ok(input))
}
