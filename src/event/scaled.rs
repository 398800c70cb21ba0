//! Decimals that come as an integer's bytes and a scale, as in Kafka Connect, Avro and Protobuf.

use num_bigint::BigInt;

/// The most digits that a decimal may have on either side of its point.
const MAX_DIGITS: usize = 20_000;

/// A big-endian two's-complement integer with its point moved `scale` places to the left, as JSON.
pub fn scaled(bytes: &[u8], scale: i64) -> Option<String> {
    let places = usize::try_from(scale.unsigned_abs()).ok()?;
    if places > MAX_DIGITS || !(1..MAX_DIGITS).contains(&bytes.len()) {
        return None;
    }
    let integer = BigInt::from_signed_bytes_be(bytes);
    if scale <= 0 {
        let zeros = if integer == BigInt::ZERO { 0 } else { places };
        return Some(format!("{integer}{}", "0".repeat(zeros)));
    }
    let sign = if integer < BigInt::ZERO { "-" } else { "" };
    let digits = format!("{:0>width$}", integer.magnitude(), width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    Some(format!("{sign}{whole}.{fraction}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scale_moves_the_point_and_keeps_trailing_zeros() {
        assert_eq!(scaled(&[0x04, 0xe2], 2).unwrap(), "12.50");
        assert_eq!(scaled(&[0xfb], 3).unwrap(), "-0.005");
        assert_eq!(scaled(&[0x07], -2).unwrap(), "700");
        assert_eq!(scaled(&[0x00], -2).unwrap(), "0");
        assert_eq!([scaled(&[], 0), scaled(&[1], i64::MIN)], [None, None]);
    }
}
