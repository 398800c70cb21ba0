//! Decodes every event of a body, and makes tasks of them. It works piece by piece, so a compressed
//! body is never held whole.

use std::io::{self, BufReader, Read};

use super::body::{Compression, MAX_BODY_BYTES, too_large};
use crate::event::{Batch, Decoder, Record, Refusal, Source, split};
use crate::http::problem::Problem;
use crate::postgres::queue::NewTask;
use crate::time::Time;
use crate::wire::RefusedEvent;

/// Decoding stops at this many refused events.
const MAX_REFUSED: usize = 100;
const READ_BYTES: usize = 64 << 10;

/// What a body holds. If any event is refused, the tasks are incomplete.
#[derive(Default)]
pub(super) struct Checked {
    pub events: u64,
    pub tasks: Vec<NewTask>,
    pub refused: Vec<RefusedEvent>,
}

/// The records that are to make the next task.
#[derive(Default)]
struct NextTask {
    records: Vec<Record>,
    bytes: usize,
}

impl NextTask {
    /// Returns the task once it is full.
    fn add(&mut self, record: Record) -> Option<NewTask> {
        self.bytes += record.size();
        self.records.push(record);
        if Batch::is_full(self.records.len(), self.bytes) {
            self.take()
        } else {
            None
        }
    }

    fn take(&mut self) -> Option<NewTask> {
        let records = std::mem::take(self).records;
        let source = Source::Post;
        (!records.is_empty()).then(|| NewTask::from(&Batch { source, records }))
    }
}

pub(super) fn check(body: &[u8], compression: Compression, decoder: &Decoder, now: Time) -> Result<Checked, Problem> {
    let damaged = |error| Problem::bad_request(format!("the body does not match its Content-Encoding: {error}"));
    let inflated = compression.reader(body).map_err(damaged)?;
    let mut input = BufReader::with_capacity(READ_BYTES, inflated.take(MAX_BODY_BYTES as u64 + 1));
    let mut checked = Checked::default();
    let mut next_task = NextTask::default();

    for (offset, event) in (0..).zip(split(&mut input)) {
        checked.events += 1;
        let readable = event.map_err(damaged)?.and_then(|bytes| {
            let record = Record::posted(offset, bytes);
            decoder.decode(Source::Post, &record, now)?;
            Ok(record)
        });
        match readable {
            Ok(record) if checked.refused.is_empty() => checked.tasks.extend(next_task.add(record)),
            Ok(_) => {}
            Err(Refusal(cause)) => checked.refused.push(RefusedEvent {
                event: checked.events,
                cause,
            }),
        }
        if checked.refused.len() == MAX_REFUSED {
            break;
        }
    }
    // A body that is too large gets that answer, whatever else is wrong with it.
    io::copy(&mut input, &mut io::sink()).map_err(damaged)?;
    if input.get_ref().limit() == 0 {
        return Err(too_large());
    }
    checked.tasks.extend(next_task.take());
    Ok(checked)
}
