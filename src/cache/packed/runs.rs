//! *Runs*: byte strings laid end to end, each after its length, which for most takes one byte.

/// In place of a length: a `u32` follows.
const LONG: u8 = u8::MAX;
/// The most that half a byte counts.
const HALF_BYTE_MAX: usize = 15;

pub(in crate::cache) fn push_run(out: &mut Vec<u8>, run: &[u8]) {
    if run.len() < usize::from(LONG) {
        out.push(run.len() as u8);
    } else {
        out.push(LONG);
        out.extend((run.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(run);
}

/// The part of a value that others can be written against.
pub(super) fn sample_of(value: &[u8]) -> &[u8] {
    &value[..value.len().min(HALF_BYTE_MAX)]
}

/// Leaves out the start that `value` shares with `sample`. One byte holds that start's length and
/// the rest's; a rest too long for that follows as a run.
pub(super) fn push_against(out: &mut Vec<u8>, sample: &[u8], value: &[u8]) {
    let shared = sample_of(sample).iter().zip(value).take_while(|(a, b)| a == b).count();
    let rest = &value[shared..];
    let lengths = (shared << 4) | rest.len().min(HALF_BYTE_MAX);
    out.push(lengths as u8);
    if rest.len() < HALF_BYTE_MAX {
        out.extend_from_slice(rest);
    } else {
        push_run(out, rest);
    }
}

/// Reads what the functions above wrote.
pub(in crate::cache) struct Runs<'a>(pub &'a [u8]);

impl<'a> Runs<'a> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// The two parts of a value that was pushed against `sample`.
    pub fn next_against(&mut self, sample: &'a [u8]) -> Option<[&'a [u8]; 2]> {
        let lengths = usize::from(self.byte()?);
        let shared = sample.get(..lengths >> 4)?;
        let rest = match lengths & HALF_BYTE_MAX {
            HALF_BYTE_MAX => self.next()?,
            length => self.0.split_off(..length)?,
        };
        Some([shared, rest])
    }
}

impl<'a> Iterator for Runs<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let length = match self.byte()? {
            LONG => u32::from_le_bytes(*self.0.split_off(..4)?.first_chunk()?) as usize,
            short => short.into(),
        };
        self.0.split_off(..length)
    }
}
