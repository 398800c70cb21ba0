//! Cuts an object or an array that is known to be valid into its parts. Every pod does this to every
//! cart that it caches, and parsing it again would take several times as long.

/// An array's elements, or an object's names and values in turn. Text that is not valid JSON gives
/// parts that mean nothing.
pub(super) fn parts(nested: &str) -> impl Iterator<Item = &str> {
    let mut start = 1;
    std::iter::from_fn(move || {
        let end = end_of_part(nested.as_bytes(), start)?;
        let part = nested.get(start..end)?.trim_ascii();
        start = end + 1;
        (!part.is_empty()).then_some(part)
    })
}

/// The place of the comma, the colon or the closing bracket after the part that starts here.
fn end_of_part(bytes: &[u8], start: usize) -> Option<usize> {
    let mut depth = 0_usize;
    let mut at = start;
    loop {
        match bytes.get(at)? {
            b',' | b':' | b'}' | b']' if depth == 0 => return Some(at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => at = closing_quote(bytes, at)?,
            _ => {}
        }
        at += 1;
    }
}

pub(super) fn closing_quote(bytes: &[u8], opening_quote: usize) -> Option<usize> {
    let mut at = opening_quote + 1;
    loop {
        match bytes.get(at)? {
            b'"' => return Some(at),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::value::RawValue;
    use serde_json::{Value, json};

    use super::*;

    fn text(rng: &mut Rng) -> String {
        (0..rng.usize(..5))
            .map(|_| rng.choice("\"\\,:{}[] é".chars().collect::<Vec<_>>()).unwrap())
            .collect()
    }

    fn value(rng: &mut Rng, depth: u8) -> Value {
        match rng.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => json!(null),
            1 => json!(rng.i8(..)),
            2 => json!(text(rng)),
            3 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
            _ => (0..rng.u8(..4)).map(|_| (text(rng), value(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn the_parts_are_those_that_a_parser_finds() {
        for seed in 0..1000 {
            let rng = &mut Rng::with_seed(seed);
            let members = (0..rng.u8(..4)).map(|_| (text(rng), value(rng, 3)));
            let object: serde_json::Map<String, Value> = members.collect();
            let in_turn: Value = object
                .iter()
                .flat_map(|(name, value)| [json!(name), value.clone()])
                .collect();
            for nested in [json!(object), in_turn.clone()] {
                for text in [format!("{nested}"), format!("{nested:#}")] {
                    let is_exact = |part: &str| serde_json::from_str::<&RawValue>(part).unwrap().get() == part;
                    assert!(parts(&text).all(is_exact), "{text}");
                    let found: Value = parts(&text).map(|part| part.parse::<Value>().unwrap()).collect();
                    assert_eq!(found, in_turn, "{text}");
                }
            }
        }
    }
}
