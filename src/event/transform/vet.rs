//! Refuses a program whose result could differ between pods, or that need never end.

use super::syntax::{Term, children, is_literal};

/// These are left out of the library, and named here so that the refusal can say why.
pub(super) const READS_OUTSIDE: [&str; 8] = [
    "env",
    "now",
    "localtime",
    "strflocaltime",
    "input",
    "inputs",
    "debug",
    "stderr",
];
pub(super) const STOPS: [&str; 2] = ["halt", "halt_error"];
/// The library itself uses some of these, within bounds.
const LOOPS: [&str; 7] = ["repeat", "range", "while", "until", "combinations", "jn", "yn"];
/// The first argument of each is a regular expression. `split` has one only with two arguments.
const MATCHES: [&str; 10] = [
    "test",
    "match",
    "capture",
    "scan",
    "splits",
    "sub",
    "gsub",
    "matches",
    "split_matches",
    "split_",
];

/// A function that the program defines.
struct Defined<'s> {
    name: &'s str,
    arity: usize,
    /// The walk is within its body.
    is_open: bool,
}

pub(super) fn vet(program: &mut Term) -> Result<(), String> {
    walk(program, &mut Vec::new())
}

fn walk<'s>(term: &mut Term<'s>, scope: &mut Vec<Defined<'s>>) -> Result<(), String> {
    match term {
        Term::Var("$ENV") => {
            return Err("`$ENV` reads the environment, and every pod must give the same result".to_owned());
        }
        Term::Call(name, arguments) => vet_call(name, arguments, scope)?,
        Term::Str(Some(format), _) => vet_call(format, &[], scope)?,
        Term::Def(definitions, rest) => {
            let outer = scope.len();
            for definition in definitions {
                let own = scope.len();
                let defined = |name, arity, is_open| Defined { name, arity, is_open };
                scope.push(defined(definition.name, definition.args.len(), true));
                scope.extend(definition.args.iter().map(|parameter| defined(parameter, 0, false)));
                walk(&mut definition.body, scope)?;
                scope.truncate(own + 1);
                scope[own].is_open = false;
            }
            walk(rest, scope)?;
            scope.truncate(outer);
            return Ok(());
        }
        _ => {}
    }
    children(term).into_iter().try_for_each(|child| walk(child, scope))
}

fn vet_call(name: &str, arguments: &[Term], scope: &[Defined]) -> Result<(), String> {
    let own = scope
        .iter()
        .rfind(|defined| defined.name == name && defined.arity == arguments.len());
    let takes_pattern = MATCHES.contains(&name) || name == "scan_" || (name == "split" && arguments.len() == 2);
    let fault = match own {
        Some(defined) if defined.is_open => "is recursive, and might never end: `walk` and `..` reach every depth",
        Some(_) => return Ok(()),
        None if READS_OUTSIDE.contains(&name) => {
            "depends on more than the record, and every pod must give the same result: `$timestamp` is the record's time"
        }
        None if STOPS.contains(&name) => "would stop the process: `error` refuses a record, and `empty` ignores it",
        None if LOOPS.contains(&name) || (name == "recurse" && !arguments.is_empty()) => {
            "can loop without bound: go through the record's own values, with `.[]`, `keys`, `reduce` or `walk`"
        }
        None if takes_pattern && !arguments.first().is_none_or(is_literal) => {
            "must have its regular expression written out in the program"
        }
        None if name.starts_with('_') => "is not defined",
        None => return Ok(()),
    };
    Err(format!("`{name}` {fault}"))
}
