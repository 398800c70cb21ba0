//! A number as it is written, with any count of digits.

use std::cmp::Ordering;

/// A larger exponent is taken for this one. No event has as many digits.
const MAX_EXPONENT: i64 = 1 << 40;

/// Numbers compare exactly, by value.
#[derive(Clone, Copy, Debug)]
pub struct Number<'a> {
    pub(super) is_negative: bool,
    pub(super) whole: &'a [u8],
    pub(super) fraction: &'a [u8],
    pub(super) exponent: i64,
}

impl<'a> Number<'a> {
    /// Reads a number as JSON writes it, and also `+1`, `01`, `.5` and `5.`.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (is_negative, text) = signed(text);
        let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
            Some(at) => (&text[..at], exponent(&text[at + 1..])?),
            None => (text, 0),
        };
        let mut parts = mantissa.splitn(2, |&byte| byte == b'.');
        let number = Self {
            is_negative,
            whole: parts.next()?,
            fraction: parts.next().unwrap_or_default(),
            exponent,
        };
        let has_digits = number.digits().next().is_some();
        (has_digits && number.digits().all(u8::is_ascii_digit)).then_some(number)
    }

    /// All of them, without the point.
    pub(super) fn digits(self) -> impl Iterator<Item = &'a u8> + Clone {
        self.whole.iter().chain(self.fraction)
    }

    /// Where the first digit that is not 0 stands, and the digits from there on, for ever. `None` for zero.
    fn magnitude(self) -> Option<(i64, impl Iterator<Item = &'a u8>)> {
        let zeros = self.digits().position(|&digit| digit != b'0')?;
        let place = self.whole.len() as i64 - zeros as i64 + self.exponent;
        Some((place, self.digits().skip(zeros).chain(std::iter::repeat(&b'0'))))
    }

    pub fn compare(self, other: Self) -> Ordering {
        let signed = |order: Ordering, by: Self| if by.is_negative { order.reverse() } else { order };
        match (self.magnitude(), other.magnitude()) {
            (None, None) => Ordering::Equal,
            (None, Some(_)) => signed(Ordering::Less, other),
            (Some((place, digits)), Some((other_place, other_digits))) if self.is_negative == other.is_negative => {
                let length = self.digits().count().max(other.digits().count());
                let by_digits = || digits.take(length).cmp(other_digits.take(length));
                signed(place.cmp(&other_place).then_with(by_digits), self)
            }
            (Some(_), _) => signed(Ordering::Greater, self),
        }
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
    fn numbers_compare_by_value_to_their_last_digit() {
        let rising: [&[&str]; 11] = [
            &["-1e30"],
            &["-12.5", "-1.250e1"],
            &["-12"],
            &["0", "-0", "0.00", "0e9"],
            &["1e-30"],
            &["0.1", ".10", "1E-1"],
            &["0.1000000000000000000000001"],
            &["9"],
            &["100", "+100", "0100.", "1e2", "0.001e5"],
            &["340282366920938463463374607431768211456"],
            &["340282366920938463463374607431768211457"],
        ];
        let ranked = || {
            (0..)
                .zip(rising)
                .flat_map(|(rank, equals)| equals.iter().map(move |text| (rank, *text)))
        };
        let number = |text: &'static str| Number::parse(text.as_bytes()).unwrap();
        for (rank, text) in ranked() {
            for (other_rank, other) in ranked() {
                assert_eq!(
                    number(text).compare(number(other)),
                    i32::cmp(&rank, &other_rank),
                    "{text} {other}"
                );
            }
        }
    }
}
