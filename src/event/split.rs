//! Finds the events in a file or a POST body: one, an array, or one after another.
//!
//! It only finds their bounds, in constant memory, and leaves their validity to the decoder. So a
//! broken line spoils none of the lines after it.

use std::io::{self, BufRead};

use super::json::Strings;
use super::limits::MAX_EVENT_BYTES;
use super::refusal::Refusal;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Each event's bytes, cut off one byte past the limit, or what is wrong with the array around them.
pub fn split(input: impl BufRead) -> impl Iterator<Item = io::Result<Result<Vec<u8>, Refusal>>> {
    let mut splitter = Splitter { input, at: At::Top };
    std::iter::from_fn(move || splitter.next().transpose())
}

/// Where the input stands between events.
#[derive(Clone, Copy, PartialEq)]
enum At {
    Top,
    ArrayStart,
    AfterComma,
    AfterElement,
    End,
}

struct Splitter<R> {
    input: R,
    at: At,
}

impl<R: BufRead> Splitter<R> {
    fn next(&mut self) -> io::Result<Option<Result<Vec<u8>, Refusal>>> {
        loop {
            let rest = self.input.fill_buf()?;
            let (skip, at) = match (self.at, rest) {
                (At::End, _) | (At::Top, []) => return Ok(None),
                (At::Top, _) if rest.starts_with(BYTE_ORDER_MARK) => (BYTE_ORDER_MARK.len(), At::Top),
                (At::Top, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, ..] | [0, 1..=255, 0, ..]) => {
                    return Ok(self.give_up("the input is not UTF-8: it looks like UTF-16"));
                }
                (at, [byte, ..]) if byte.is_ascii_whitespace() => (1, at),
                (At::Top, [b'[', ..]) => (1, At::ArrayStart),
                (At::ArrayStart | At::AfterElement, [b']', ..]) => (1, At::Top),
                (At::AfterElement, [b',', ..]) => (1, At::AfterComma),
                (_, []) => return Ok(self.give_up("the array is cut-off JSON: it ends before its `]`")),
                (At::AfterElement, _) => {
                    return Ok(self.give_up("the array is not valid JSON: `,` or `]` should come here"));
                }
                (At::AfterComma, [b']', ..]) => {
                    return Ok(self.give_up("the array is not valid JSON: it ends with a comma"));
                }
                (at, _) => {
                    self.at = if at == At::Top { At::Top } else { At::AfterElement };
                    return self.event(at != At::Top).map(|event| Some(Ok(event)));
                }
            };
            self.input.consume(skip);
            self.at = at;
        }
    }

    fn give_up(&mut self, cause: &str) -> Option<Result<Vec<u8>, Refusal>> {
        self.at = At::End;
        Some(Err(Refusal(cause.to_owned())))
    }

    fn event(&mut self, in_array: bool) -> io::Result<Vec<u8>> {
        let mut event = Vec::new();
        let mut bounds = Bounds {
            in_array,
            ..Bounds::default()
        };
        loop {
            let rest = self.input.fill_buf()?;
            let end = rest.iter().position(|&byte| !bounds.includes(byte));
            let length = end.unwrap_or(rest.len());
            let done = end.is_some() || rest.is_empty();
            let room = MAX_EVENT_BYTES + 1 - event.len();
            event.extend(&rest[..length.min(room)]);
            self.input.consume(length);
            if done {
                return Ok(event);
            }
        }
    }
}

/// Finds where one event ends.
#[derive(Default)]
struct Bounds {
    in_array: bool,
    strings: Strings,
    depth: usize,
    closed: bool,
    last: Option<u8>,
    last_token: u8,
}

impl Bounds {
    /// Whether this next byte still belongs to the event. The first always does.
    fn includes(&mut self, byte: u8) -> bool {
        let last = self.last.replace(byte);
        if self.closed {
            return false;
        }
        if self.strings.covers(byte) {
            self.last_token = b'"';
            return byte != b'\n';
        }
        match byte {
            // A line that opens an object where no value can stand is the next event.
            b'{' if last == Some(b'\n') && !self.in_array && !self.expects_value() => return false,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' if self.depth > 0 => {
                self.depth -= 1;
                self.closed = self.depth == 0;
            }
            b'\n' if self.depth == 0 => return false,
            b',' | b']' if self.depth == 0 && self.in_array && last.is_some() => return false,
            _ => {}
        }
        if !byte.is_ascii_whitespace() {
            self.last_token = byte;
        }
        true
    }

    fn expects_value(&self) -> bool {
        matches!(self.last_token, b'[' | b':') || (self.last_token == b',' && self.depth > 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(input: &str) -> Vec<String> {
        let text = |event: io::Result<Result<Vec<u8>, Refusal>>| match event.unwrap() {
            Ok(bytes) => String::from_utf8(bytes).unwrap().trim().to_owned(),
            Err(Refusal(cause)) => cause,
        };
        split(input.as_bytes()).map(text).collect()
    }

    #[test]
    fn lines_arrays_and_events_back_to_back_give_the_same_events() {
        let [a, b] = [r#"{"a":"}\""}"#, r#"{"b":[{}]}"#];
        for input in [
            format!("{a}\r\n{b}\r\n"),
            format!("\u{feff}[{a}, {b}]"),
            format!("{a}{b}"),
        ] {
            assert_eq!(events(&input), [a, b], "{input}");
        }
    }

    #[test]
    fn a_broken_line_spoils_none_after_it() {
        assert_eq!(events("{\"a\":\"cut\n{\"b\":1\n{}"), ["{\"a\":\"cut", "{\"b\":1", "{}"]);
    }
}
