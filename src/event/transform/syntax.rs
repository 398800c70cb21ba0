//! A program as a tree.

use jaq_core::load::lex::{Lexer, StrPart, Token};
use jaq_core::load::parse::{self, BinaryOp, Parser, Pattern};
use jaq_core::path::Part;

/// The parser and the compiler recurse, and so does all that walks the tree.
const MAX_SIGNS: usize = 4000;

pub(super) type Term<'s> = parse::Term<&'s str>;

pub(super) fn parse(program: &str) -> Result<Term<'_>, String> {
    if program.bytes().filter(u8::is_ascii_punctuation).count() > MAX_SIGNS {
        return Err(format!("it is longer than the limit of {MAX_SIGNS} signs"));
    }
    let expected = |what: &str, rest: &str| match rest {
        "" => format!("it is not valid jq: {what} should come at its end"),
        _ => format!(
            "it is not valid jq: {what} should come at {:.20?}",
            rest.lines().next().unwrap_or(rest)
        ),
    };
    let tokens = Lexer::new(program).lex();
    let tokens = tokens.map_err(|errors| expected(errors[0].0.as_str(), errors[0].1))?;
    let term = Parser::new(&tokens).parse(Parser::term);
    term.map_err(|errors| expected(errors[0].0.as_str(), Token::opt_as_str(errors[0].1, program)))
}

/// The terms directly within it.
pub(super) fn children<'t, 's>(term: &'t mut Term<'s>) -> Vec<&'t mut Term<'s>> {
    let mut children: Vec<&mut Term> = Vec::new();
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Break(_) | Term::Var(_) | Term::Arr(None) => {}
        Term::Arr(Some(inner)) | Term::Neg(inner) | Term::Label(_, inner) => children.push(inner),
        Term::Call(_, arguments) => children.extend(arguments),
        Term::Str(_, parts) => {
            for part in parts {
                if let StrPart::Term(inner) = part {
                    children.push(inner);
                }
            }
        }
        Term::Obj(members) => {
            for (name, value) in members {
                children.push(name);
                children.extend(value);
            }
        }
        Term::BinOp(left, operator, right) => {
            if let BinaryOp::Pipe(Some(pattern)) = operator {
                add_terms_of(pattern, &mut children);
            }
            children.extend([&mut **left, &mut **right]);
        }
        Term::Fold(_, source, pattern, arguments) => {
            add_terms_of(pattern, &mut children);
            children.push(source);
            children.extend(arguments);
        }
        Term::TryCatch(body, handler) => {
            children.push(body);
            children.extend(handler.as_deref_mut());
        }
        Term::IfThenElse(branches, otherwise) => {
            children.extend(branches.iter_mut().flat_map(|(condition, then)| [condition, then]));
            children.extend(otherwise.as_deref_mut());
        }
        Term::Def(definitions, rest) => {
            children.extend(definitions.iter_mut().map(|definition| &mut definition.body));
            children.push(rest);
        }
        Term::Path(start, path) => {
            children.push(start);
            for (part, _) in &mut path.0 {
                match part {
                    Part::Index(index) => children.push(index),
                    Part::Range(from, to) => children.extend(from.iter_mut().chain(to)),
                }
            }
        }
    }
    children
}

fn add_terms_of<'t, 's>(pattern: &'t mut Pattern<&'s str>, terms: &mut Vec<&'t mut Term<'s>>) {
    match pattern {
        Pattern::Var(_) => {}
        Pattern::Arr(elements) => elements.iter_mut().for_each(|element| add_terms_of(element, terms)),
        Pattern::Obj(members) => {
            for (name, value) in members {
                terms.push(name);
                add_terms_of(value, terms);
            }
        }
    }
}

/// A number, or a string with nothing interpolated.
pub(super) fn is_literal(term: &Term) -> bool {
    match term {
        Term::Str(None, parts) => !parts.iter().any(|part| matches!(part, StrPart::Term(_))),
        other => matches!(other, Term::Num(_)),
    }
}
