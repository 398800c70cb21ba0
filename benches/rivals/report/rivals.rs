//! The table against the rivals.

use std::fmt::Write;

use crate::figures::{Figure, Figures, rounded};
use crate::measures::*;

const COLUMNS: [&str; 5] = [POD, STREAMS, REDIS, OLD, OLD_FRESH];
const ROWS: [Measure; 15] = [
    GETS,
    GET_P99,
    COUNTS,
    COUNT_P99,
    PARSED_GETS,
    DELAY_P50,
    DELAY_P99,
    START,
    BACKLOG,
    BACKLOG_OF_FOUR,
    MEMORY,
    GET_LATENCY,
    COUNT_LATENCY,
    ADDED_POD,
    CART_MEMORY,
];

/// The best figure of each row is bold.
pub fn table(figures: &Figures) -> String {
    let mut text = format!(
        "| | {} |\n|{}\n",
        COLUMNS.join(" | "),
        " --- |".repeat(COLUMNS.len() + 1)
    );
    for measure in ROWS {
        let median = |contender| figures.find(&measure.of(contender)).map(Figure::median);
        let all = COLUMNS.into_iter().filter_map(median);
        let best = all.reduce(if measure.unit == "/s" { f64::max } else { f64::min });
        write!(text, "| {} ({}) |", measure.name, measure.unit).unwrap();
        for contender in COLUMNS {
            match median(contender) {
                Some(value) if Some(value) == best => write!(text, " **{}**", rounded(value)).unwrap(),
                Some(value) => write!(text, " {}", rounded(value)).unwrap(),
                None => {}
            }
            if let Some(value) = median(MIRROR).filter(|_| contender == POD) {
                write!(text, "; {} from the mirror", rounded(value)).unwrap();
            }
            text += " |";
        }
        text += "\n";
    }
    text
}
