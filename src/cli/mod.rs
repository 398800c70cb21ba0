//! Arguments and exit codes. One file a command.

mod check;
mod dead_letters;
mod demo;
mod explain;
mod export;
mod serve;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{self, Config};
use crate::postgres;

const AFTER_HELP: &str = "\
Settings come from a TOML file, and from variables such as CART_REPLICA_POSTGRES__URL, which override it.

Exit status: 0 on success, 2 for wrong arguments or settings, 1 for anything else.";

/// Answers "which carts are active in this warehouse right now?" from memory, on any number of pods.
#[derive(Parser)]
#[command(name = "cart-replica", version, after_help = AFTER_HELP)]
struct Arguments {
    /// The settings file
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one pod
    Serve,
    /// Run a whole system with simulated shoppers; it needs only PostgreSQL's programs
    Demo {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
        listen: SocketAddr,
    },
    /// Validate the settings and print their routes, or print how each event in a file is read
    Check {
        /// One event, an array, or one a line; `-` is standard input
        events: Option<PathBuf>,
    },
    /// List, replay or drop the events that were set aside
    #[command(subcommand)]
    DeadLetters(dead_letters::Action),
    /// Say what the store holds for a cart or a group, and why it is or is not served
    Explain {
        /// A cart's id, or with --by, a key
        #[arg(allow_negative_numbers = true)]
        id: String,
        /// The index that the key belongs to, such as `warehouse`
        #[arg(long, value_name = "INDEX")]
        by: Option<String>,
    },
    /// Print the active carts, one a line, in the form that POST /events takes
    Export,
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let system = actix::System::new();
    let outcome = system.block_on(run(arguments));
    // Dropping the runtime would wait for any call that hangs on a broker.
    std::mem::forget(system);
    outcome.unwrap_or_else(|error| {
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::from(141);
        }
        _ = writeln!(io::stderr(), "cart-replica: {error:#}");
        let wrong_settings =
            error.is::<config::Error>() || matches!(error.downcast_ref(), Some(postgres::Error::Mismatch(_)));
        ExitCode::from(if wrong_settings { 2 } else { 1 })
    })
}

async fn run(Arguments { config, command }: Arguments) -> anyhow::Result<ExitCode> {
    let config = || Config::load(config.as_deref());
    match command {
        Command::Check { events } => return check::run(&config()?, events.as_deref()),
        Command::Serve => serve::run(config()?).await?,
        Command::Demo { listen } => demo::run(listen).await?,
        Command::DeadLetters(action) => dead_letters::run(&config()?, action).await?,
        Command::Explain { id, by } => explain::run(&config()?, &id, by.as_deref()).await?,
        Command::Export => export::run(&config()?).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Standard output for lines that come from a scan, which has no way to pass on an I/O error.
struct Lines {
    out: io::BufWriter<io::StdoutLock<'static>>,
    failure: Option<io::Error>,
}

impl Lines {
    fn new() -> Self {
        Self {
            out: io::BufWriter::new(io::stdout().lock()),
            failure: None,
        }
    }

    /// An error here only ends the scan; `finish` reports the real one.
    fn print(&mut self, line: impl std::fmt::Display) -> postgres::Result<()> {
        self.failure = writeln!(self.out, "{line}").err();
        self.failure
            .as_ref()
            .map_or(Ok(()), |error| Err(postgres::Error::Unavailable(error.to_string())))
    }

    fn finish(mut self, scanned: postgres::Result<()>) -> anyhow::Result<()> {
        self.failure.map_or_else(|| self.out.flush(), Err)?;
        Ok(scanned?)
    }
}

/// A cart's JSON, to be put in other JSON untouched.
fn raw(cart: &crate::event::Cart) -> Option<Box<serde_json::value::RawValue>> {
    serde_json::from_slice(cart.json()).ok()
}
