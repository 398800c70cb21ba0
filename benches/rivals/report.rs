//! The tables and the charts.

use std::fmt::Write;
use std::path::Path;

use crate::figures::{Figures, short};
use crate::formats::{IN_AVRO, IN_PROTOBUF, PLAIN, TRANSFORMED};
use crate::machine;
use crate::release::BUILDS;
use crate::stage::Plan;
use crate::support::ROOT;

/// Where the results stand in docs/performance.md.
const MARKS: [&str; 2] = ["<!-- scripts/bench writes from here -->\n", "<!-- to here -->\n"];

/// A measure, its result, the result's unit, and the target and the aim. Lower is better if the aim is the lower.
type Row = (&'static str, f64, &'static str, f64, f64);

#[rustfmt::skip]
fn rows(figures: &Figures) -> Vec<Row> {
    let median = |name: &str| figures.get(name).median();
    let ratio = |a: &str, b: &str| median(a) / median(b);
    let saving = |new, old| 100.0 * (1.0 - ratio(new, old));
    let growth = |name: &str| ratio(&format!("{name} at 10×"), name);
    let with_followers = |what| ratio(&format!("Postgres's {what}, 2 pods and 30 followers"), &format!("Postgres's {what}, 2 pods"));
    let added_pod = (median("Database traffic, 16 pods") - median("Database traffic, 1 pod")) / 15.0;
    vec![
        ("Reads of a 200-cart warehouse, against nginx", ratio("Reads, cart-replica", "Reads, nginx"), "×", 0.6, 0.9),
        ("The same, against Redis", ratio("Reads, cart-replica", "Reads, Redis"), "×", 1.3, 2.0),
        ("The same, against Kafka Streams", ratio("Reads, cart-replica", "Reads, Kafka Streams"), "×", 2.0, 5.0),
        ("The same, against Postgres", ratio("Reads, cart-replica", "Reads, Postgres"), "×", 10.0, 20.0),
        ("Reads while 2,000 events a second arrive, against none", ratio("Reads over all warehouses, 2,000 events a second", "Reads over all warehouses, no events"), "×", 0.6, 0.85),
        ("Postgres CPU an event, against the bare upsert", ratio("Postgres CPU an event", "Postgres CPU an event, bare upsert"), "×", 2.0, 1.2),
        ("Time until 4 pods serve a backlog, against Kafka Streams", ratio("Backlog, 4 pods", "Backlog, 4 Kafka Streams instances"), "×", 1.0, 0.5),
        ("Events a second in Avro, against plain JSON", ratio(PLAIN, IN_AVRO), "×", 0.5, 0.9),
        ("The same in Protobuf", ratio(PLAIN, IN_PROTOBUF), "×", 0.5, 0.9),
        ("The same through a simple transform", ratio(PLAIN, TRANSFORMED), "×", 0.5, 0.9),
        ("A new pod is ready, against Kafka Streams", ratio("New Kafka Streams instance to ready", "New pod to ready"), "× sooner", 5.0, 20.0),
        ("Memory for carts, against their kept bytes", ratio("Memory for a cart", "Kept bytes of a cart"), "×", 1.75, 1.0),
        ("A pod's whole memory, against Kafka Streams", ratio("Whole memory, cart-replica", "Whole memory, Kafka Streams"), "×", 0.333, 0.125),
        ("Clients' mean latency, against the old design", saving("Mean latency, cart-replica", "Mean latency, old design"), "% less", 72.0, 95.0),
        ("`cart`'s memory, against the old design", saving("Memory of cart, new design", "Memory of cart, old design"), "% less", 60.0, 90.0),
        ("Database bytes for each added pod, against the old design", median("Database traffic for each pod, old design") / added_pod, "× fewer", 10.0, 30.0),
        ("From publish to visible on every pod, p99", median("Publish to visible, p99"), " ms", 250.0, 50.0),
        ("A count of a SKU, against one of a warehouse", ratio("Counts of a warehouse", "Counts of a SKU in a warehouse"), "×", 1.25, 1.05),
        ("A filtered count, against one in a tenth of the cache", ratio("A new filtered count of a warehouse", "The same in a tenth of the cache"), "×", 1.5, 1.1),
        ("The last page of all carts, against the first", ratio("The last page of all carts", "The first page of all carts"), "×", 1.25, 1.05),
        ("Postgres's transactions with 30 followers, against none", with_followers("transactions"), "×", 1.1, 1.0),
        ("Its connections", with_followers("connections"), "×", 1.1, 1.0),
        ("An upstream's CPU for each follower", median("An upstream's CPU for each follower"), "% of a core", 1.0, 0.2),
        ("A follower's hop, p99", median("A follower's hop, p99"), " ms", 15.0, 3.0),
        ("A new follower is ready, against a new pod", ratio("New follower to ready", "New pod to ready, beside it"), "×", 1.0, 0.5),
        ("A resume after 2% changed, against the snapshots", median("A resume after 2% of the carts changed"), "%", 5.0, 2.5),
        ("A count from the mirror, against one over HTTP", ratio("A count over HTTP", "A count from the mirror"), "× sooner", 20.0, 100.0),
        ("Cost of an event at ten times the carts", growth("Postgres and pod CPU an event"), "×", 1.5, 1.1),
        ("Cost of a read at ten times the carts", growth("Time for a read"), "×", 1.5, 1.1),
        ("Cost of a cart at ten times the carts", growth("Memory for a cart"), "×", 1.5, 1.1),
    ]
}

const CHARTS: [(&str, &str, &[&str]); 3] = [
    (
        "reads",
        "Reads of a 200-cart warehouse on one core",
        &[
            "Reads, bare loop",
            "Reads, cart-replica",
            "Reads, nginx",
            "Reads, Kafka Streams",
            "Reads, Redis",
            "Reads, Postgres",
        ],
    ),
    (
        "start",
        "From launch to ready",
        &[
            "New pod to ready",
            "New Kafka Streams instance to ready",
            "Backlog, 4 pods",
            "Backlog, 4 Kafka Streams instances",
        ],
    ),
    (
        "load",
        "Postgres's load at 1,000 events a second",
        &["Postgres CPU, 1 pod", "Postgres CPU, 4 pods", "Postgres CPU, 16 pods"],
    ),
];

fn chart(figures: &Figures, title: &str, names: &[&str]) -> Result<String, std::fmt::Error> {
    let (longest, height) = (
        names
            .iter()
            .map(|name| figures.get(name).median())
            .fold(f64::MIN_POSITIVE, f64::max),
        52 + 28 * names.len(),
    );
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{height}" font-family="sans-serif" font-size="13" fill="#1b211d">"##
    );
    writeln!(
        svg,
        r##"<rect width="720" height="{height}" rx="8" fill="#f4f5f2"/><text x="16" y="26" font-weight="bold">{title}</text>"##
    )?;
    for (nth, name) in names.iter().enumerate() {
        let (figure, y) = (figures.get(name), 42 + 28 * nth);
        let colour = if name.contains("pod") || name.contains("cart-replica") {
            "#0f9d6e"
        } else {
            "#9aa39d"
        };
        let width = 320.0 * figure.median() / longest;
        write!(
            svg,
            r#"<text x="16" y="{}">{}</text>"#,
            y + 14,
            name.trim_start_matches("Reads, ")
        )?;
        write!(
            svg,
            r#"<rect x="270" y="{y}" width="{width:.1}" height="19" rx="3" fill="{colour}"/>"#
        )?;
        writeln!(
            svg,
            r#"<text x="{:.1}" y="{}">{} {}</text>"#,
            278.0 + width,
            y + 14,
            short(figure.median()),
            figure.unit
        )?;
    }
    Ok(svg + "</svg>\n")
}

fn beside_the_release(figures: &Figures) -> Result<String, std::fmt::Error> {
    let [now, release] = BUILDS;
    let mut text = format!("\n| Beside the last release | Now | In {release} | Ratio |\n| --- | --- | --- | --- |\n");
    for ours in figures.all() {
        let Some(name) = ours.name.strip_suffix(&format!(", {now}")) else {
            continue;
        };
        let theirs = figures.get(&format!("{name}, {release}"));
        let [new, old] = [ours, theirs].map(|figure| format!("{} {}", short(figure.median()), figure.unit));
        let ratio = short(ours.median() / theirs.median());
        writeln!(text, "| {name} | {new} | {old} | {ratio}× |")?;
    }
    Ok(text)
}

fn tables(figures: &Figures, plan: Plan) -> Result<String, std::fmt::Error> {
    let mut text = format!(
        "Measured on {}. Each figure is the median of {} runs.\n\n",
        machine::describe(),
        plan.runs
    );
    text += "| Measure | Result | Target | Aim | Verdict |\n| --- | --- | --- | --- | --- |\n";
    for (measure, result, unit, target, aim) in rows(figures) {
        let reaches = |bound| if aim < target { result <= bound } else { result >= bound };
        let verdict = [(aim, "meets the aim"), (target, "meets the target")]
            .into_iter()
            .find(|(bound, _)| reaches(*bound));
        writeln!(
            text,
            "| {measure} | {}{unit} | {target} | {aim} | {} |",
            short(result),
            verdict.map_or("**short**", |(_, words)| words)
        )?;
    }
    CHARTS
        .iter()
        .try_for_each(|(file, title, _)| write!(text, "\n![{title}](img/{file}.svg)\n"))?;
    text += &beside_the_release(figures)?;
    text += "\n| Figure | Median | Spread |\n| --- | --- | --- |\n";
    let is_beside_the_release = |name: &str| BUILDS.iter().any(|build| name.ends_with(&format!(", {build}")));
    for figure in figures
        .all()
        .iter()
        .filter(|figure| !is_beside_the_release(&figure.name))
    {
        writeln!(
            text,
            "| {} | {} {} | {} |",
            figure.name,
            short(figure.median()),
            figure.unit,
            figure.spread()
        )?;
    }
    Ok(text)
}

pub fn write(figures: &Figures, plan: Plan, publish: bool) {
    let (tables, folder) = (
        tables(figures, plan).unwrap(),
        Path::new(ROOT).join(if publish { "docs" } else { "target/bench" }),
    );
    println!(
        "\n{tables}\nEvery contender's answers equalled the model. The results are in {}",
        folder.display()
    );
    std::fs::create_dir_all(folder.join("img")).unwrap();
    for (file, title, names) in CHARTS {
        std::fs::write(
            folder.join(format!("img/{file}.svg")),
            chart(figures, title, names).unwrap(),
        )
        .unwrap();
    }
    let page = folder.join("performance.md");
    let old = if publish {
        std::fs::read_to_string(&page).unwrap()
    } else {
        MARKS.concat()
    };
    let (before, after) = (old.split_once(MARKS[0]).unwrap().0, old.split_once(MARKS[1]).unwrap().1);
    std::fs::write(page, [before, MARKS[0], &tables, MARKS[1], after].concat()).unwrap();
}
