//! Numbers read from their digits, with no binary fraction in between.

/// This many further zeros make any number but 0 too large for `units`.
const SATURATING_PLACES: i64 = 40;
/// A larger exponent gives the same result, since no event has as many digits.
const MAX_EXPONENT: i64 = 1 << 40;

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

    /// Reads a number as JSON writes it, and also `+1`, `01`, `.5` and `5.`.
    /// One too large for `units` comes back as the largest of its sign.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (negative, text) = signed(text);
        let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text[..at], exponent(&text[at + 1..])?),
            None => (text, 0),
        };
        let mut parts = mantissa.splitn(2, |&byte| byte == b'.');
        let whole = parts.next()?;
        let fraction = parts.next().unwrap_or_default();
        let digits = whole.iter().chain(fraction);
        if whole.len() + fraction.len() == 0 || !digits.clone().all(u8::is_ascii_digit) {
            return None;
        }

        let mut places_left = whole.len() as i64 + exponent + i64::from(Self::SCALE);
        let mut units = 0_i128;
        let mut exact = true;
        for digit in digits.map(|digit| digit - b'0') {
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
            units: if negative { -units } else { units },
            scale,
            exact,
        })
    }

    /// The number, if it has no fraction and fits.
    pub fn whole(self) -> Option<i64> {
        if !self.exact || self.units % Self::ONE != 0 {
            return None;
        }
        (self.units / Self::ONE).try_into().ok()
    }
}

fn signed(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

fn exponent(text: &[u8]) -> Option<i64> {
    let (negative, digits) = signed(text);
    if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let size = digits.iter().fold(0, |size: i64, digit| {
        (size * 10 + i64::from(digit - b'0')).min(MAX_EXPONENT)
    });
    Some(if negative { -size } else { size })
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
