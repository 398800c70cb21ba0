//! cart-replica and its rivals, side by side. `scripts/bench` runs it; docs/performance.md gives the method.

#[path = "../../tests/support/mod.rs"]
#[allow(dead_code, reason = "the tests use more of it")]
mod support;

mod backlog;
mod bare;
mod client;
mod figures;
mod followers;
mod formats;
mod live;
mod machine;
mod old_design;
mod queries;
mod reads;
mod release;
mod report;
mod stage;
mod workload;

use std::time::Duration;

use clap::{Parser, ValueEnum};
use figures::Figures;
use stage::{Plan, Stage};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Backlog,
    Formats,
    Rivals,
    Reads,
    Queries,
    Live,
    Followers,
    Old,
    Large,
    Release,
}

#[derive(Parser)]
struct Arguments {
    /// Check every contender's answers at a tiny size
    #[arg(long)]
    tiny: bool,
    /// Also write the results into docs/
    #[arg(long, conflicts_with_all = ["tiny", "only"])]
    publish: bool,
    /// Run only these parts, and print their figures without a table
    #[arg(long, value_delimiter = ',')]
    only: Vec<Part>,
    /// How often each figure is measured
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    /// Be one of the old design's processes
    #[arg(long, hide = true, num_args = 3)]
    play: Vec<String>,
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
    if let [role, port, upstream] = &play[..] {
        return old_design::play(role, port.parse().unwrap(), upstream);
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
    let (stage, figures) = (Stage::new(plan), &mut Figures::default());
    let wanted = |part| only.is_empty() || only.contains(&part);

    let mut shop = stage.shop(1);
    if wanted(Part::Backlog) {
        backlog::one_pod(&stage, &shop, "", figures);
        backlog::bare_upsert(&stage, &shop, figures);
        backlog::four_pods(&stage, &shop, figures);
    }
    if wanted(Part::Formats) {
        formats::measure(&stage, &shop, figures);
    }
    if wanted(Part::Rivals) {
        backlog::streams(&stage, &shop, figures);
        reads::streams_memory(&stage, &shop, figures);
    }
    if wanted(Part::Reads) {
        reads::one_warehouse(&stage, &shop, figures);
    }
    if wanted(Part::Queries) {
        queries::measure(&stage, &shop, figures);
    }
    if wanted(Part::Old) {
        old_design::measure(&stage, &shop, figures);
    }
    if wanted(Part::Live) {
        live::measure(&stage, &mut shop, figures);
    }
    if wanted(Part::Followers) {
        followers::measure(&stage, &mut shop, figures);
    }
    drop(shop);
    if wanted(Part::Large) {
        backlog::one_pod(&stage, &stage.shop(10), " at 10×", figures);
    }
    if wanted(Part::Release) {
        release::measure(&stage, figures);
    }
    if only.is_empty() {
        report::write(figures, plan, publish);
    }
}
