//! What a run leaves: its verdicts and every figure for developers, and a table and charts for users.

mod charts;
mod rivals;
mod targets;

use std::fmt::Write;
use std::path::Path;

use crate::figures::{Figures, short};
use crate::machine;
use crate::stage::Plan;
use crate::support::ROOT;

/// Where the results stand in docs/performance.md.
const MARKS: [&str; 2] = ["<!-- scripts/bench writes from here -->\n", "<!-- to here -->\n"];

fn all_figures(figures: &Figures) -> String {
    let mut text = "| Figure | Median | Spread |\n| --- | --- | --- |\n".to_owned();
    for figure in figures.all() {
        let median = short(figure.median());
        writeln!(
            text,
            "| {} | {median} {} | {} |",
            figure.name,
            figure.unit,
            figure.spread()
        )
        .unwrap();
    }
    text
}

fn for_users(figures: &Figures, plan: Plan) -> String {
    let machine = machine::describe();
    let table = rivals::table(figures);
    format!(
        "Measured on {machine}. Each figure is the median of {} runs.\n\n{table}{}",
        plan.runs,
        charts::links()
    )
}

pub fn write(figures: &Figures, plan: Plan, publish: bool) {
    let for_users = for_users(figures, plan);
    let report = [all_figures(figures), for_users.clone(), targets::table(figures)].join("\n");
    let folder = Path::new(ROOT).join("target/bench");
    charts::write(figures, &folder);
    std::fs::write(folder.join("report.md"), &report).unwrap();
    println!(
        "\n{report}\nEvery contender's answers equalled the model. This report is in {}",
        folder.display()
    );

    if publish {
        let docs = Path::new(ROOT).join("docs");
        charts::write(figures, &docs);
        let page = docs.join("performance.md");
        let old = std::fs::read_to_string(&page).unwrap();
        let before = old.split_once(MARKS[0]).unwrap().0;
        let after = old.split_once(MARKS[1]).unwrap().1;
        std::fs::write(page, [before, MARKS[0], &for_users, MARKS[1], after].concat()).unwrap();
    }
}
