//! `events.transform`: a jq program, run by the jaq crates within limits that no record can take it past.
//!
//! [`vet`] refuses a program that could go wrong by itself. [`guard`] has the rest check each value that they
//! build, and [`meter`] stops one that takes too much time, memory or stack.

mod guard;
mod library;
mod meter;
mod syntax;
mod value;
mod vet;

#[cfg(test)]
mod tests;

use jaq_core::{Ctx, Filter, Vars};
use jaq_json::Val;

use self::meter::{Metered, Run};
pub use self::value::Input;
use super::json::Raw;
use super::limits::MAX_EVENT_BYTES;
use super::record::{Record, Source};
use super::refusal::{Refusal, refuse};
use crate::time::Time;

const VARIABLES: [&str; 6] = ["$key", "$headers", "$timestamp", "$partition", "$offset", "$source"];
/// The most of an error that a cause quotes.
const QUOTED_CHARACTERS: usize = 200;

/// Enough for the longest program.
const COMPILER_STACK_BYTES: usize = 128 << 20;

/// What a program sees beside its input.
pub struct Context<'a> {
    /// As JSON.
    pub key: Option<Raw<'a>>,
    pub record: &'a Record,
    pub arrived: Time,
    pub source: Source,
    /// That of Debezium's change event.
    pub change_source: Option<Raw<'a>>,
}

pub struct Transform {
    filter: Filter<Metered>,
    /// For each of the variables, whether the program names it.
    uses: [bool; VARIABLES.len()],
}

impl Transform {
    /// The error says what is wrong with the program.
    pub fn new(program: &str) -> Result<Self, String> {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
            let compiling = thread.spawn_scoped(scope, || Self::compile(program));
            let compiled = compiling.map_err(|error| error.to_string())?.join();
            compiled.map_err(|_| "the compiler panicked".to_owned())?
        })
    }

    fn compile(program: &str) -> Result<Self, String> {
        let mut term = syntax::parse(program)?;
        vet::vet(&mut term)?;
        Ok(Self {
            filter: library::compile(term, &VARIABLES)?,
            uses: VARIABLES.map(|variable| program.contains(variable)),
        })
    }

    pub fn uses_key(&self) -> bool {
        self.uses[0]
    }

    /// Each of its outputs, as JSON.
    pub fn run(&self, input: Input, context: &Context) -> Result<Vec<String>, Refusal> {
        let outputs = meter::within_limits(&self.filter.lut, |run| self.outputs(run, input, context));
        outputs.unwrap_or_else(|limit| refuse!("the transform {limit}"))
    }

    fn outputs(&self, run: Run, input: Input, context: &Context) -> Result<Vec<String>, Refusal> {
        let unreadable = |fault| Refusal(format!("the transform cannot take the event: {fault}"));
        let input = value::read(input).map_err(unreadable)?;
        let variables = self.variables(context).map_err(unreadable)?;

        let mut outputs = Vec::new();
        let mut bytes = 0;
        for output in self.filter.id.run((Ctx::<Metered>::new(run, variables), input)) {
            let output = output.map_err(|exception| {
                let error = exception.get_err().map(|error| error.to_string()).unwrap_or_default();
                Refusal(format!("the transform failed ({error:.QUOTED_CHARACTERS$})"))
            })?;
            let json = value::write(&output).map_err(|fault| Refusal(format!("the transform gave {fault}")))?;
            bytes += json.len();
            if bytes > MAX_EVENT_BYTES {
                refuse!(
                    "the transform gave more than the limit of {} MiB",
                    MAX_EVENT_BYTES >> 20
                );
            }
            outputs.push(json);
        }
        Ok(outputs)
    }

    fn variables(&self, context: &Context) -> Result<Vars<Val>, String> {
        let json = |json: Option<Raw>| json.map_or(Ok(Val::Null), |json| value::read(Input::Value(json)));
        let number = |number: i64| Ok(Val::Num(jaq_json::Num::from_integral(number)));
        let variable = |(name, is_used): (&str, bool)| match name {
            _ if !is_used => Ok(Val::Null),
            "$key" => json(context.key),
            "$headers" => Ok(value::of_headers(&context.record.headers)),
            "$timestamp" => number(context.record.time.unwrap_or(context.arrived).millis()),
            "$partition" => number(context.source.partition().unwrap_or_default().into()),
            "$offset" => number(context.record.offset),
            _ => json(context.change_source),
        };
        let values: Result<Vec<Val>, String> = VARIABLES.into_iter().zip(self.uses).map(variable).collect();
        values.map(Vars::new)
    }
}
