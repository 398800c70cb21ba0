//! A bar for each contender.

use std::fmt::Write;
use std::path::Path;

use crate::figures::{Figures, rounded};
use crate::measures::{ADDED_POD, DELAY_P99, GETS, Measure, OLD, OLD_FRESH, POD, REDIS, START, STREAMS};

/// Each one's file, title and measure.
const CHARTS: [(&str, &str, Measure); 4] = [
    (
        "reads",
        "Lists a second over all warehouses, under writes, on one core",
        GETS,
    ),
    ("delay", "From publish to visible, p99", DELAY_P99),
    ("start", "From launch until a new instance is ready", START),
    (
        "load",
        "Postgres's CPU for each added pod, as a share of a core",
        ADDED_POD,
    ),
];
const WIDTH: usize = 720;
const LONGEST_BAR: f64 = 440.0;
const ROW_HEIGHT: usize = 28;

fn chart(figures: &Figures, title: &str, measure: Measure) -> Result<String, std::fmt::Error> {
    let bar = |name| Some((name, figures.find(&measure.of(name))?.median()));
    let bars = Vec::from_iter([POD, STREAMS, REDIS, OLD, OLD_FRESH].into_iter().filter_map(bar));
    let longest = bars.iter().map(|&(_, value)| value).fold(f64::MIN_POSITIVE, f64::max);
    let height = 52 + ROW_HEIGHT * bars.len();
    let size = format!(r#"width="{WIDTH}" height="{height}""#);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1b211d">"##
    );
    writeln!(
        svg,
        r##"<rect {size} rx="8" fill="#f4f5f2"/><text x="16" y="26" font-weight="bold">{title}</text>"##
    )?;
    for (nth, (name, value)) in bars.into_iter().enumerate() {
        let top = 42 + ROW_HEIGHT * nth;
        let baseline = top + 14;
        let width = (LONGEST_BAR * value / longest).max(1.0);
        let colour = if name == POD { "#0f9d6e" } else { "#9aa39d" };
        let label = format!("{} {}", rounded(value), measure.unit);
        write!(svg, r#"<text x="16" y="{baseline}">{name}</text>"#)?;
        write!(
            svg,
            r#"<rect x="150" y="{top}" width="{width:.1}" height="19" rx="3" fill="{colour}"/>"#
        )?;
        writeln!(svg, r#"<text x="{:.1}" y="{baseline}">{label}</text>"#, 158.0 + width)?;
    }
    Ok(svg + "</svg>\n")
}

pub fn links() -> String {
    CHARTS
        .map(|(file, title, _)| format!("\n![{title}](img/{file}.svg)\n"))
        .concat()
}

pub fn write(figures: &Figures, folder: &Path) {
    std::fs::create_dir_all(folder.join("img")).unwrap();
    for (file, title, measure) in CHARTS {
        let svg = chart(figures, title, measure).unwrap();
        std::fs::write(folder.join(format!("img/{file}.svg")), svg).unwrap();
    }
}
