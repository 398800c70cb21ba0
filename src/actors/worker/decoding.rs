//! Decodes a claim's tasks, as far as one turn's time and memory allow. A small record can give a large cart,
//! and a transform can be slow.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use crate::actors::messages::Decoded;
use crate::event::{Batch, Decoder, Event, Fact, Reading, Record, Refusal, Road, Schemas, Source, State};
use crate::holes::Tally;
use crate::postgres::dead_letters::Letter;
use crate::postgres::queue::Task;
use crate::time::Time;

const MAX_BYTES: usize = 16 << 20;
/// Well within a lease.
const MAX_TIME: Duration = Duration::from_secs(3);

/// A task that did not fit, and how many of its records did. That is at least one.
pub(super) struct TooMuch(pub usize);

/// One turn's decoding.
pub(super) struct Decoding<'a> {
    decoder: &'a Decoder,
    time: Duration,
    bytes: usize,
}

impl<'a> Decoding<'a> {
    pub fn new(decoder: &'a Decoder) -> Self {
        Self {
            decoder,
            time: Duration::ZERO,
            bytes: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES || self.time > MAX_TIME
    }

    pub fn task(&mut self, task: &Task, batch: &Batch, schemas: &Schemas) -> Result<Decoded, TooMuch> {
        let mut decoded = Decoded::nothing_of(task.id.clone());
        let mut tally = tally(self.decoder, task, batch.source);
        let began = Instant::now() - self.time;
        for (done, record) in batch.records.iter().enumerate() {
            if done > 0 && self.is_full() {
                return Err(TooMuch(done));
            }
            let road = self.decoder.road(schemas, batch.source, record, task.arrived);
            let decode = AssertUnwindSafe(|| road.read());
            let panicked = |_| Err(Refusal("the decoder panicked, which is a bug".to_owned()));
            match catch_unwind(decode).unwrap_or_else(panicked) {
                Ok(reading) => {
                    tally.add(record, &reading);
                    self.bytes += reading.events.iter().map(size_of_event).sum::<usize>();
                    add(&mut decoded, reading, record, task.arrived);
                }
                Err(refusal) => {
                    tally.add_refused(record, &refusal);
                    let letter = letter(task, batch.source, record, &road, refusal);
                    self.bytes += letter.remains.bytes();
                    decoded.letters.push(letter);
                }
            }
            self.time = began.elapsed();
        }
        decoded.evidence = tally.finish();
        Ok(decoded)
    }
}

/// Every record of the task as a dead letter, whatever it says.
pub(super) fn refuse_all(
    decoder: &Decoder,
    task: &Task,
    batch: &Batch,
    schemas: &Schemas,
    refusal: &Refusal,
) -> Decoded {
    let mut decoded = Decoded::nothing_of(task.id.clone());
    let mut tally = tally(decoder, task, batch.source);
    for record in &batch.records {
        let road = decoder.road(schemas, batch.source, record, task.arrived);
        tally.add_refused(record, refusal);
        decoded
            .letters
            .push(letter(task, batch.source, record, &road, refusal.clone()));
    }
    decoded.evidence = tally.finish();
    decoded.is_buried = true;
    decoded
}

fn tally<'a>(decoder: &'a Decoder, task: &Task, source: Source) -> Tally<'a> {
    Tally::new(decoder, source, task.arrived, task.is_replay(source))
}

fn letter(task: &Task, source: Source, record: &Record, road: &Road, Refusal(cause): Refusal) -> Letter {
    Letter {
        cause,
        arrived: task.arrived,
        source,
        record: record.clone(),
        remains: catch_unwind(AssertUnwindSafe(|| road.remains())).unwrap_or_default(),
    }
}

fn size_of_event(event: &Event) -> usize {
    let cart = event.state().and_then(State::cart);
    size_of::<Event>() + event.id.len() + cart.map_or(0, |cart| cart.json.len())
}

fn add(decoded: &mut Decoded, reading: Reading, record: &Record, arrived: Time) {
    let times = reading.events.iter().map(|event| time_of(event, record, arrived));
    decoded.newest_event = times.fold(decoded.newest_event, Time::max);
    decoded.ignored += u64::from(reading.is_ignored());
    decoded.unnamed_nulls += u64::from(reading.events.is_empty() && reading.null_by_key.is_some());
    decoded.nulls_by_key.extend(reading.null_by_key);
    decoded.events.extend(reading.events);
}

/// When the event happened, as far as is known, but no later than its arrival.
fn time_of(event: &Event, record: &Record, arrived: Time) -> Time {
    let time = match &event.fact {
        Fact::State(state) => state.updated_at().or(record.time),
        Fact::Null(null) => Some(null.time),
    };
    time.map_or(arrived, |time| time.min(arrived))
}
