//! What a count gives.

use crate::event::Decimal;
use crate::query::Spans;
use crate::wire::Sum;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Totals {
    pub count: usize,
    /// In the order of the rules' sum fields.
    pub sums: Vec<Sum>,
    /// The spans that give these same totals.
    pub spans: Spans,
}

impl Totals {
    pub fn zero(fields: usize) -> Self {
        Self {
            count: 0,
            sums: vec![Sum::default(); fields],
            spans: Spans::ANY,
        }
    }

    pub fn add_cart(&mut self, addends: impl Iterator<Item = Decimal>) {
        self.add_sums(1, addends.map(|number| Sum::new(number.units, number.scale)));
    }

    pub fn add_sums(&mut self, carts: usize, sums: impl Iterator<Item = Sum>) {
        self.count += carts;
        for (total, sum) in self.sums.iter_mut().zip(sums) {
            total.add(sum);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.add_sums(other.count, other.sums.iter().copied());
        self.spans.narrow(other.spans);
    }
}
