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

/// The first bytes of a longer text.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    text: &'a [u8],
    length: usize,
}

impl<'a> Part<'a> {
    /// It has a block to copy, like any other.
    pub const EMPTY: Self = Self {
        text: &[0; 32],
        length: 0,
    };

    pub fn bytes(self) -> &'a [u8] {
        &self.text[..self.length]
    }

    /// Copies a whole block where it can, and cuts off what is too much. For a few bytes, that saves
    /// the call that a copy of the exact length takes.
    #[inline(always)]
    pub fn append_to<const BLOCK: usize>(self, out: &mut Vec<u8>) {
        let start = out.len();
        match self.text.first_chunk::<BLOCK>() {
            Some(block) if self.length <= BLOCK && out.capacity() - start >= BLOCK => {
                out.extend_from_slice(block);
                out.truncate(start + self.length);
            }
            _ => out.extend_from_slice(self.bytes()),
        }
    }
}

/// Reads what the functions above wrote.
pub(in crate::cache) struct Runs<'a>(pub &'a [u8]);

impl<'a> Runs<'a> {
    #[inline(always)]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn part(&mut self, length: usize) -> Option<Part<'a>> {
        let text = self.0;
        self.0 = text.get(length..)?;
        Some(Part { text, length })
    }

    #[inline(always)]
    pub(super) fn next_part(&mut self) -> Option<Part<'a>> {
        let length = match self.byte()? {
            LONG => u32::from_le_bytes(*self.0.split_off(..4)?.first_chunk()?) as usize,
            short => short.into(),
        };
        self.part(length)
    }

    #[inline(always)]
    pub(super) fn nth_part(mut self, nth: usize) -> Option<Part<'a>> {
        for _ in 0..nth {
            self.next_part()?;
        }
        self.next_part()
    }

    /// The two parts of a value that was pushed against `sample`.
    #[inline(always)]
    pub(super) fn next_against(&mut self, sample: Part<'a>) -> Option<[Part<'a>; 2]> {
        let lengths = usize::from(self.byte()?);
        let shared = Runs(sample.text).part(lengths >> 4)?;
        let rest = match lengths & HALF_BYTE_MAX {
            HALF_BYTE_MAX => self.next_part()?,
            length => self.part(length)?,
        };
        Some([shared, rest])
    }
}

impl<'a> Iterator for Runs<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        self.next_part().map(Part::bytes)
    }
}
