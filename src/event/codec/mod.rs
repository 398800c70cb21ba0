//! From a key's or a value's bytes to JSON.

mod text;

pub(super) use text::text;

/// In its usual spelling, with dashes.
pub(super) fn uuid(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
