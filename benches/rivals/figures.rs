//! What has been measured, by name.

use crate::measures::Measure;

#[derive(Default)]
pub struct Figures(Vec<Figure>);

pub struct Figure {
    pub name: String,
    pub unit: &'static str,
    /// Sorted.
    runs: Vec<f64>,
}

/// Three significant digits, or a whole number.
pub fn short(value: f64) -> String {
    format!(
        "{value:.*}",
        (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0) as usize
    )
}

/// The same for users: a large number is in whole hundreds, with a comma.
pub fn rounded(value: f64) -> String {
    let hundreds = (value / 100.0).round() as u64;
    match value < 1000.0 {
        true => short(value),
        false => format!("{},{}00", hundreds / 10, hundreds % 10),
    }
}

/// The value below which this share of them lie.
pub fn percentile(values: &mut [f64], percent: usize) -> f64 {
    *values
        .select_nth_unstable_by(values.len() * percent / 100, f64::total_cmp)
        .1
}

impl Figure {
    pub fn median(&self) -> f64 {
        f64::midpoint(self.runs[(self.runs.len() - 1) / 2], self.runs[self.runs.len() / 2])
    }

    pub fn spread(&self) -> String {
        format!("{} to {}", short(self.runs[0]), short(self.runs[self.runs.len() - 1]))
    }
}

impl Figures {
    pub fn add(&mut self, name: &str, unit: &'static str, value: f64) {
        println!("  {name}: {} {unit}", short(value));
        match self.0.iter_mut().find(|figure| figure.name == name) {
            Some(figure) => figure
                .runs
                .insert(figure.runs.partition_point(|&run| run < value), value),
            None => self.0.push(Figure {
                name: name.to_owned(),
                unit,
                runs: vec![value],
            }),
        }
    }

    /// One contender's figure for a measure that several have.
    pub fn add_for(&mut self, contender: &str, measure: Measure, value: f64) {
        self.add(&measure.of(contender), measure.unit, value);
    }

    pub fn find(&self, name: &str) -> Option<&Figure> {
        self.0.iter().find(|figure| figure.name == name)
    }

    pub fn all(&self) -> &[Figure] {
        &self.0
    }
}
