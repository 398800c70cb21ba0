//! Arguments and exit codes. One file a command.

mod by;
mod check;
mod connect;
mod dead_letters;
mod demo;
mod erase;
mod explain;
mod export;
mod holes;
mod init;
mod keys;
mod logging;
mod renewal;
mod sample;
mod serve;

use std::io::{self, Write};
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::{self, Config};
use crate::postgres;

const EXIT_WRONG_SETTINGS: u8 = 2;
/// What a shell reports for a program that SIGPIPE has ended.
const EXIT_BROKEN_PIPE: u8 = 141;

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
    /// Run one pod, or with [upstream], one follower
    Serve,
    /// Run a whole system with simulated shoppers; it needs only PostgreSQL's programs
    Demo {
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
        listen: SocketAddr,
        /// Also run a follower of the pod
        #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:8081")]
        follower: Option<SocketAddr>,
    },
    /// Look at a topic, and print settings for it; --config supplies TLS and SASL
    Init(init::Arguments),
    /// Validate the settings and print their routes, or print how each event in a file or the topic is read
    Check {
        /// One event, an array, or one a line; `-` is standard input
        events: Option<PathBuf>,
        /// Read the topic's last N records, and exit with 1 if they would make a hole
        #[arg(long, value_name = "N", conflicts_with = "events")]
        sample: Option<NonZeroUsize>,
    },
    /// List, replay or drop the events that were set aside
    #[command(subcommand)]
    DeadLetters(dead_letters::Action),
    /// List the stretches of the window that are known to be wrong, or accept them
    #[command(subcommand)]
    Holes(holes::Action),
    /// Say what the store holds for a cart or a group, and why it is or is not served
    Explain {
        /// A cart's id, or with --by, a key
        #[arg(allow_negative_numbers = true)]
        id: String,
        /// For an index of several fields, the key's further values
        #[arg(allow_negative_numbers = true, requires = "by")]
        more: Vec<String>,
        /// The index that the key belongs to, such as `warehouse`
        #[arg(long, value_name = "INDEX")]
        by: Option<String>,
    },
    /// Remove carts for good: from every pod, the store, the feed and the dead letters
    Erase {
        /// The carts' ids, or with --by, one key: a value for each of the index's fields
        #[arg(allow_negative_numbers = true, required = true, value_name = "ID")]
        ids: Vec<String>,
        /// The index that the key belongs to, such as `user`
        #[arg(long, value_name = "INDEX")]
        by: Option<String>,
    },
    /// Carry the erasures over to another schema
    #[command(subcommand)]
    Erasures(erase::Action),
    /// Print the states and removals that only came by POST, one a line, in the form that POST /events takes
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
            return ExitCode::from(EXIT_BROKEN_PIPE);
        }
        _ = writeln!(io::stderr(), "cart-replica: {error:#}");
        if error.is::<config::Error>() || postgres::Error::is_mismatch(&error) {
            return ExitCode::from(EXIT_WRONG_SETTINGS);
        }
        ExitCode::FAILURE
    })
}

async fn run(Arguments { config, command }: Arguments) -> anyhow::Result<ExitCode> {
    let file = config.as_deref();
    let config = || Config::load(file);
    match command {
        Command::Check { events, sample } => {
            return check::run(&config()?, events.as_deref(), sample.map(usize::from)).await;
        }
        Command::Init(arguments) => init::run(file, arguments).await?,
        Command::Serve => serve::run(config()?).await?,
        Command::Demo { listen, follower } => demo::run(listen, follower).await?,
        Command::DeadLetters(action) => dead_letters::run(&config()?, action).await?,
        Command::Holes(action) => holes::run(&config()?, action).await?,
        Command::Explain { id, more, by } => {
            explain::run(&config()?, &[vec![id], more].concat(), by.as_deref()).await?;
        }
        Command::Erase { ids, by } => erase::run(&config()?, ids, by.as_deref()).await?,
        Command::Erasures(action) => erase::carry(&config()?, action).await?,
        Command::Export => export::run(&config()?).await?,
    }
    Ok(ExitCode::SUCCESS)
}
