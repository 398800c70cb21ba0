//! An exact sum, and how it is written.

use std::fmt;

use ethnum::I256;

use crate::event::Decimal;

/// It shows as many decimals as the longest of its values, so it does not depend on their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sum {
    /// The value times 10^18.
    units: I256,
    scale: u8,
}

impl Sum {
    /// `units` is the value times 10^18, and `scale` the number of decimals to show, up to 18.
    pub fn new(units: i128, scale: u8) -> Self {
        Self {
            units: units.into(),
            scale,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.units += other.units;
        self.scale = self.scale.max(other.scale);
    }
}

/// The nearest that a float can be.
impl From<Sum> for f64 {
    fn from(sum: Sum) -> Self {
        sum.to_string().parse().expect("a sum is written as a number")
    }
}

impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.units.is_negative() {
            f.write_str("-")?;
        }
        let (whole, fraction) = self.units.unsigned_abs().div_rem(Decimal::ONE.unsigned_abs().into());
        // No cache could hold the carts that it takes to overflow this.
        write!(f, "{}", whole.as_u128())?;
        if self.scale > 0 {
            let shown = fraction.as_u64() / 10_u64.pow((Decimal::SCALE - self.scale).into());
            write!(f, ".{shown:0width$}", width = self.scale.into())?;
        }
        Ok(())
    }
}
