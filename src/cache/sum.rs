//! Counts and exact sums that follow carts in and out.

use std::fmt;

use ethnum::I256;

use super::packed::PackedCart;
use crate::event::Decimal;

#[derive(Clone, Default)]
pub struct Sum {
    units: I256,
    /// How many of the values were written with each number of decimals.
    scales: [i32; Decimal::SCALE as usize + 1],
}

/// With as many decimals as the longest of its present values, so it does not depend on history.
impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = format!("{:0>19}", self.units.unsigned_abs().to_string());
        let (whole, fraction) = digits.split_at(digits.len() - usize::from(Decimal::SCALE));
        write!(f, "{}{whole}", if self.units.is_negative() { "-" } else { "" })?;
        match self.scales.iter().rposition(|&values| values > 0) {
            None | Some(0) => Ok(()),
            Some(scale) => write!(f, ".{}", &fraction[..scale]),
        }
    }
}

#[derive(Clone)]
pub struct Totals {
    pub count: i64,
    /// In the order of the rules' sum fields.
    pub sums: Vec<Sum>,
}

impl Totals {
    pub fn new(sums: usize) -> Self {
        Self {
            count: 0,
            sums: vec![Sum::default(); sums],
        }
    }

    pub fn add(&mut self, cart: &PackedCart) {
        self.shift(cart, 1);
    }

    pub fn subtract(&mut self, cart: &PackedCart) {
        self.shift(cart, -1);
    }

    fn shift(&mut self, cart: &PackedCart, sign: i32) {
        self.count += i64::from(sign);
        for (field, sum) in self.sums.iter_mut().enumerate() {
            if let Some(value) = cart.sum(field).and_then(Decimal::parse) {
                sum.units += I256::from(value.units * i128::from(sign));
                sum.scales[usize::from(value.scale)] += sign;
            }
        }
    }
}
