//! What a release must reach, and what it aims at.

use std::fmt::Write;

use crate::figures::{Figure, Figures, short};
use crate::formats::{IN_AVRO, IN_PROTOBUF, PLAIN, TRANSFORMED};
use crate::growth::{CART_BYTES, KEPT_BYTES, READ_TIME, TENFOLD};
use crate::measures::*;
use crate::reads::changes_during;

/// What is measured, its result, the must and the aim. Lower is better if the aim is the lower.
/// The result is not a number if the run left out its part.
type Target = (&'static str, f64, f64, f64);

#[rustfmt::skip]
fn targets(figures: &Figures) -> Vec<Target> {
    let median = |name: &str| figures.find(name).map_or(f64::NAN, Figure::median);
    let ratio = |a: &str, b: &str| median(a) / median(b);
    let between = |measure: Measure, a, b| ratio(&measure.of(a), &measure.of(b));
    let against = |measure, rival| between(measure, POD, rival);
    let saving = |measure, ours| 100.0 * (1.0 - between(measure, ours, OLD));
    let with_followers = |what| ratio(&format!("Postgres's {what}, 2 pods and 30 followers"), &format!("Postgres's {what}, 2 pods"));
    vec![
        ("Publish to visible at p90, against the release", against(DELAY_P90, RELEASE), 0.6, 0.25),
        ("The same at p99", against(DELAY_P99, RELEASE), 0.6, 0.25),
        ("Postgres's CPU meanwhile, against the release", against(BUSY_POSTGRES, RELEASE), 1.25, 0.5),
        ("Postgres's CPU with 8 idle pods, against the release", against(IDLE_POSTGRES, RELEASE), 0.5, 0.2),
        ("Reads under writes, against none", ratio(&GETS.of(POD), &QUIET_GETS.of(POD)), 0.75, 0.9),
        ("The same reads, against Kafka Streams", against(GETS, STREAMS), 1.0, 2.0),
        ("The same reads in gzip, against the release", against(GZIP_GETS, RELEASE), 2.0, 5.0),
        ("Changes applied each second during those reads, of 2,000", median(&changes_during(GETS, POD)), 1900.0, 1980.0),
        ("The same in gzip", median(&changes_during(GZIP_GETS, POD)), 1900.0, 1980.0),
        ("The same during counts", median(&changes_during(COUNTS, POD)), 1900.0, 1980.0),
        ("A read over all warehouses at ten times the carts", between(READ_TIME, TENFOLD, POD), 2.0, 1.2),
        ("An event at ten times the carts", between(EVENT_IN_ALL, TENFOLD, POD), 1.5, 1.1),
        ("A cart's memory at ten times the carts", between(CART_BYTES, TENFOLD, POD), 1.5, 1.1),
        ("A wait for `/get`, % less than the old design's", saving(GET_LATENCY, POD), 0.0, 72.0),
        ("The same for `/count`", saving(COUNT_LATENCY, POD), 0.0, 72.0),
        ("A wait for the mirror's carts, % less than the old design's", saving(GET_LATENCY, MIRROR), 95.0, 99.0),
        ("The same for its count", saving(COUNT_LATENCY, MIRROR), 95.0, 99.0),
        ("`cart`'s memory, % less than the old design's", saving(CART_MEMORY, POD), 60.0, 90.0),
        ("Memory for carts, against their kept bytes", ratio(&CART_BYTES.of(POD), KEPT_BYTES), 1.0, 0.7),
        ("Postgres's CPU for an event of a backlog, against the bare upsert", against(EVENT_IN_POSTGRES, BARE), 1.6, 1.2),
        ("Four instances take the backlog, against Kafka Streams", against(BACKLOG_OF_FOUR, STREAMS), 1.0, 0.5),
        ("Events a second in Avro, against plain JSON", ratio(PLAIN, IN_AVRO), 0.5, 0.9),
        ("The same in Protobuf", ratio(PLAIN, IN_PROTOBUF), 0.5, 0.9),
        ("The same through a simple transform", ratio(PLAIN, TRANSFORMED), 0.5, 0.9),
        ("A count of a SKU, against one of a warehouse", ratio("Counts of a warehouse", "Counts of a SKU in a warehouse"), 1.25, 1.05),
        ("A filtered count, against one in a tenth of the cache", ratio("A new filtered count of a warehouse", "The same in a tenth of the cache"), 1.5, 1.1),
        ("The last page of all carts, against the first", ratio("The last page of all carts", "The first page of all carts"), 1.25, 1.05),
        ("Postgres's transactions with 30 followers, against none", with_followers("transactions"), 1.1, 1.0),
        ("Its connections", with_followers("connections"), 1.1, 1.0),
        ("An upstream's CPU for each follower, % of a core", median("An upstream's CPU for each follower"), 1.0, 0.2),
        ("A follower's hop at p99, ms", median("A follower's hop, p99"), 15.0, 3.0),
        ("A new follower is ready, against a new pod", ratio("New follower to ready", "New pod to ready, beside it"), 1.0, 0.5),
        ("A resume after 2% changed, % of the snapshots", median("A resume after 2% of the carts changed"), 5.0, 2.5),
        ("A count over HTTP, against one from the mirror", ratio("A count over HTTP", "A count from the mirror"), 20.0, 100.0),
    ]
}

pub fn table(figures: &Figures) -> String {
    let mut text = "| Target | Result | Must | Aim | Verdict |\n| --- | --- | --- | --- | --- |\n".to_owned();
    for (name, result, must, aim) in targets(figures).into_iter().filter(|target| !target.1.is_nan()) {
        let reaches = |bound| if aim < must { result <= bound } else { result >= bound };
        let verdict = match (reaches(must), reaches(aim)) {
            (_, true) => "meets the aim",
            (true, false) => "meets the must",
            (false, false) => "**short**",
        };
        writeln!(text, "| {name} | {} | {must} | {aim} | {verdict} |", short(result)).unwrap();
    }
    text
}
