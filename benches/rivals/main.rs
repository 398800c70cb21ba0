//! cart-replica and its rivals, side by side. `scripts/bench` runs it; docs/performance.md gives the method.

#[path = "../../tests/support/mod.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod support;

mod added_pods;
mod backlog;
mod bare_upsert;
mod client;
mod connection;
mod contender;
mod database;
mod delay;
mod figures;
mod followers;
mod formats;
mod growth;
mod kept;
mod machine;
mod measures;
mod old_design;
mod pods;
mod queries;
mod reads;
mod redis;
mod report;
mod shop;
mod stage;
mod streams;
mod workload;

use std::process::Command;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use connection::Ask;
use figures::Figures;
use old_design::services;
use stage::{Plan, Stage};

/// In the order in which they run. Those that change the shared shop come after those that need it as it was.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Part {
    Backlog,
    Formats,
    Queries,
    Growth,
    StreamsMemory,
    Delay,
    Old,
    AddedPods,
    Followers,
    /// Last, since it leaves the broker on one core
    Reads,
}

#[derive(Parser)]
struct Arguments {
    /// Check every contender's answers at a tiny size
    #[arg(long)]
    tiny: bool,
    /// Also write the results into docs/
    #[arg(long, conflicts_with_all = ["tiny", "only"])]
    publish: bool,
    /// Run only these parts
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// How often each figure is measured
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    /// Be one of the rivals' processes: its role, a port, and what else it needs
    #[arg(long, hide = true, num_args = 2..)]
    play: Vec<String>,
}

/// This program again, as one of the rivals' processes.
fn playing(role: &str, port: u16, arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--play", role, &port.to_string()]).args(arguments);
    command
}

fn play_role(role: &str, port: u16, arguments: &[&str]) {
    let span = |text| humantime::parse_duration(text).unwrap();
    match (role, arguments) {
        ("old-cart", &[postgres_url, reload_every]) => services::play_cart(port, postgres_url, span(reload_every)),
        ("old-cache", &[upstream, lifetime]) => services::play_cache(port, upstream, span(lifetime)),
        ("redis-consumer", &[brokers, topic, form]) => {
            let ask = Ask::ALL.into_iter().find(|ask| ask.name() == form).unwrap();
            redis::consumer::play(port, brokers, topic, ask);
        }
        _ => panic!("there is no such role"),
    }
}

fn main() {
    let Arguments {
        tiny,
        publish,
        only,
        runs,
        play,
        ..
    } = Arguments::parse();
    if let [role, port, rest @ ..] = &Vec::from_iter(play.iter().map(String::as_str))[..] {
        return play_role(role, port.parse().unwrap(), rest);
    }
    let plan = match tiny {
        true => Plan {
            carts: 1000,
            warehouses: 5,
            runs: 1,
            beat: Duration::from_millis(100),
            tiny,
        },
        false => Plan {
            carts: 100_000,
            warehouses: 500,
            runs,
            beat: Duration::from_secs(1),
            tiny,
        },
    };
    let stage = &Stage::new(plan);
    let figures = &mut Figures::default();
    let shop = &mut stage.shop(1);
    let wanted = |part: &&Part| only.is_empty() || only.contains(part);
    for part in Part::value_variants().iter().filter(wanted) {
        let began = Instant::now();
        match part {
            Part::Backlog => backlog::measure(stage, shop, figures),
            Part::Formats => formats::measure(stage, shop, figures),
            Part::Queries => queries::measure(stage, shop, figures),
            Part::Growth => growth::measure(stage, shop, figures),
            Part::StreamsMemory => reads::streams_memory(stage, figures),
            Part::Delay => delay::measure(stage, figures),
            Part::Old => old_design::measure(stage, shop, figures),
            Part::AddedPods => added_pods::measure(stage, shop, figures),
            Part::Followers => followers::measure(stage, shop, figures),
            Part::Reads => reads::measure(stage, figures),
        }
        println!("{part:?} took {} s", began.elapsed().as_secs());
    }
    report::write(figures, plan, publish);
}
