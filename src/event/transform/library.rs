//! The functions that a program may call, and its compilation.

use jaq_core::load::parse::Def;
use jaq_core::load::{Arena, File, Loader};
use jaq_core::native::Fun;
use jaq_core::{Compiler, Filter};

use super::guard::{self, guard};
use super::meter::Metered;
use super::syntax::Term;
use super::vet::{READS_OUTSIDE, STOPS};

/// The library's functions that `prelude.jq` wraps, under the names that it calls them by.
const WRAPPED: [&str; 9] = [
    "_explode",
    "_split",
    "_contains",
    "_has",
    "_indices",
    "_strftime",
    "_matches",
    "_split_matches",
    "_split_",
];
/// The first has a replacement, and the second gives what JSON cannot hold.
const LEFT_OUT: [&str; 2] = ["fromjson", "tobytes"];
/// No program can call it, since its name starts with `_`.
const PROGRAM: &str = "_program";

fn is_offered(name: &str) -> bool {
    !READS_OUTSIDE
        .iter()
        .chain(&STOPS)
        .chain(&LEFT_OUT)
        .any(|each| *each == name)
}

fn functions() -> impl Iterator<Item = Fun<Metered>> {
    let all = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let renamed = |(name, parameters, function): Fun<Metered>| {
        let wrapped = WRAPPED.into_iter().find(|wrapped| wrapped[1..] == *name);
        (wrapped.unwrap_or(name), parameters, function)
    };
    let offered = all.filter(|(name, ..)| is_offered(name));
    offered.map(renamed).chain(guard::functions())
}

/// In an order in which each needs only those before it.
fn definitions<'s>() -> Vec<Def<&'s str>> {
    let prelude = jaq_core::load::parse(include_str!("prelude.jq"), |parser| parser.defs());
    let all = jaq_core::defs().chain(prelude.expect("the prelude is valid"));
    let all = all.chain(jaq_std::defs()).chain(jaq_json::defs());
    all.filter(|definition| is_offered(definition.name)).collect()
}

/// The loader takes a tree only as a definition. So the program becomes one, whose parameters are the variables.
pub(super) fn compile<'s>(program: Term<'s>, variables: &[&'s str]) -> Result<Filter<Metered>, String> {
    let mut definitions = definitions();
    definitions.push(Def {
        name: PROGRAM,
        args: variables.to_vec(),
        body: program,
    });
    definitions
        .iter_mut()
        .for_each(|definition| guard(&mut definition.body));
    let arena = Arena::default();
    let call = format!("{PROGRAM}({})", variables.join(";"));
    let file = File { code: &*call, path: () };
    let modules = Loader::new(definitions)
        .load(&arena, file)
        .map_err(|errors| format!("{errors:?}"))?;
    let compiler = Compiler::default().with_funs(functions());
    let compiled = compiler.with_global_vars(variables.iter().copied()).compile(modules);
    compiled.map_err(|errors| {
        let undefined = errors.iter().flat_map(|(_, errors)| errors);
        let faults: Vec<String> = undefined
            .map(|(name, kind)| format!("the {} `{name}` is not defined", kind.as_str()))
            .collect();
        faults.join("; ")
    })
}
