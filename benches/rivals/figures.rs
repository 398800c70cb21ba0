//! What has been measured, by name.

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

    pub fn get(&self, name: &str) -> &Figure {
        self.0
            .iter()
            .find(|figure| figure.name == name)
            .unwrap_or_else(|| panic!("{name} was not measured"))
    }

    pub fn all(&self) -> &[Figure] {
        &self.0
    }
}
