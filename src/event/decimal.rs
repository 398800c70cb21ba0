//! Numbers read from their digits, with no binary fraction in between.

use std::fmt;

use super::number::Number;

/// This many further zeros make any number but 0 too large for `units`.
const SATURATING_PLACES: i64 = 40;

/// A number to 18 decimals. Further digits are cut off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal {
    /// The value times 10^18.
    pub units: i128,
    /// How many decimals it was written with, up to 18.
    pub scale: u8,
    /// No digit but 0 was cut off.
    exact: bool,
}

impl Decimal {
    pub const SCALE: u8 = 18;
    pub const ONE: i128 = 10_i128.pow(Self::SCALE as u32);

    pub const ZERO: Self = Self {
        units: 0,
        scale: 0,
        exact: true,
    };

    /// Reads what a [`Number`] may be. One too large for `units` comes back as the largest of its sign.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let number = Number::parse(text)?;
        let Number {
            whole,
            fraction,
            exponent,
            ..
        } = number;
        let mut places_left = whole.len() as i64 + exponent + i64::from(Self::SCALE);
        let mut units = 0_i128;
        let mut exact = true;
        for digit in number.digits().map(|digit| digit - b'0') {
            if places_left > 0 {
                units = units.saturating_mul(10).saturating_add(digit.into());
                places_left -= 1;
            } else {
                exact &= digit == 0;
            }
        }
        units = units.saturating_mul(10_i128.saturating_pow(places_left.clamp(0, SATURATING_PLACES) as u32));
        let scale = (fraction.len() as i64 - exponent).clamp(0, Self::SCALE.into()) as u8;
        Some(Self {
            units: if number.is_negative { -units } else { units },
            scale,
            exact,
        })
    }

    /// Whether it is below 10^18, as all that is added up must be.
    pub fn is_addend(self) -> bool {
        self.units.abs() < Self::ONE * Self::ONE
    }

    /// `None` unless the sum is an addend too.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        let sum = Self {
            units: self.units.checked_add(other.units)?,
            scale: self.scale.max(other.scale),
            exact: self.exact && other.exact,
        };
        sum.is_addend().then_some(sum)
    }

    /// The number, if it has no fraction and fits.
    pub fn whole(self) -> Option<i64> {
        if !self.exact || self.units % Self::ONE != 0 {
            return None;
        }
        (self.units / Self::ONE).try_into().ok()
    }
}

/// With as many decimals as its scale.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.units < 0 { "-" } else { "" };
        let digits = self.units.unsigned_abs() / 10_u128.pow((Self::SCALE - self.scale).into());
        let scale = usize::from(self.scale);
        let digits = format!("{digits:0>width$}", width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        let point = if scale > 0 { "." } else { "" };
        write!(f, "{sign}{whole}{point}{fraction}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_digits_and_its_scale() {
        let read = |text: &str| Decimal::parse(text.as_bytes()).map(|number| (number.units, number.scale));
        assert_eq!(read("12.50"), Some((Decimal::ONE * 25 / 2, 2)));
        assert_eq!(read("-25E-1"), Some((Decimal::ONE * -5 / 2, 1)));
        assert_eq!(read("0.0000000000000000019"), Some((1, 18)));
        assert_eq!(read("1e999999999999999999999"), Some((i128::MAX, 0)));
        assert_eq!([read(""), read("."), read("1e"), read("1.2.3")], [None; 4]);
    }

    #[test]
    fn a_whole_number_has_no_fraction_however_small() {
        let whole = |text: &str| Decimal::parse(text.as_bytes()).unwrap().whole();
        assert_eq!(whole("0.7e1"), Some(7));
        assert_eq!(whole("7.0000000000000000000001"), None);
        assert_eq!(whole("9223372036854775808"), None);
    }
}
