//! What a client or an operator is told about a hole.

use serde::Serialize;

use super::hole::{Cause, Hole, Holes};
use super::loss::Loss;
use crate::time::{Time, span};

const BACKFILL: &str = "Backfill the window, and then run `cart-replica holes accept`";

/// A line of `holes list`, or an item on the status page.
#[derive(Serialize)]
pub struct HoleReport {
    pub cause: &'static str,
    /// The only index that it stops.
    pub index: Option<String>,
    /// False if it stops only some reads with `within`.
    pub stops_whole_window: bool,
    /// For a read of the whole window. `None` while the cause lasts.
    pub ends_at: Option<String>,
    pub detail: String,
}

impl Holes {
    /// `cutoff` is the start of the window.
    pub fn report(&self, now: Time, cutoff: Time) -> Vec<HoleReport> {
        let report = |hole: &Hole| HoleReport {
            cause: hole.cause.name(),
            index: match &hole.cause {
                Cause::AbsentField { index_name, .. } => Some(index_name.clone()),
                _ => None,
            },
            stops_whole_window: hole.meets(cutoff),
            ends_at: hole.ends_at(now, cutoff).map(|end| format!("{end:.0}")),
            detail: hole.describe(now, cutoff),
        };
        self.all()
            .iter()
            .filter(|hole| cutoff <= hole.until)
            .map(report)
            .collect()
    }
}

impl Hole {
    /// Its cause, when it ends for a read that has this cutoff now, and what to do. It quotes no payload.
    pub fn describe(&self, now: Time, cutoff: Time) -> String {
        let mut sentences = vec![self.what_happened()];
        if cutoff <= self.after {
            let shortest = span(now.since(self.until));
            let longest = span(now.since(self.after));
            sentences.push(format!(
                "It stops only reads with `within` from {shortest} to {longest}"
            ));
        }
        sentences.push(match self.ends_at(now, cutoff) {
            Some(end) => format!("It ends by itself by {end:.0}, in {}", span(end.since(now))),
            None => format!("It ends by itself only once {}", self.awaited()),
        });
        sentences.push(self.what_to_do());
        sentences.join(". ") + "."
    }

    fn what_happened(&self) -> String {
        let until = self.until;
        match &self.cause {
            Cause::ManyRefused {
                since,
                records,
                refused,
                allowed,
            } => format!(
                "{refused} of the {records} Kafka records since {since:.0} were refused, \
                 and `holes.max_refused` is {allowed}"
            ),
            Cause::AllRefused(records) => format!("The last {records} Kafka records were all refused"),
            Cause::Loss(Loss::Expired(partition)) => {
                format!("Kafka expired records of partition {partition} unread, from as late as {until:.0}")
            }
            Cause::Loss(Loss::CutBack(partition)) => format!(
                "Kafka lost records of partition {partition} unread, from as late as {until:.0}, \
                 when its log was cut back or the topic was made anew"
            ),
            Cause::Loss(Loss::Damaged) => {
                format!("Something in the database is damaged, and events from as late as {until:.0} are lost")
            }
            Cause::Loss(Loss::ShortRetention(partition)) => format!(
                "When this schema began to read partition {partition}, the topic's retention had already \
                 dropped records from as late as {until:.0}"
            ),
            Cause::Loss(Loss::Forgotten) => {
                format!("`cache.window` reaches back further than the store, which is whole only after {until:.0}")
            }
            Cause::Loss(Loss::Truncated) => {
                format!("Debezium says that the table was truncated at {until:.0}, and not which carts it held")
            }
            Cause::AbsentField { path, states, .. } => {
                format!("The field `{path}` is absent from the last {states} states")
            }
            Cause::NothingServed(records) => format!("All {records} records so far were filtered or ignored"),
        }
    }

    /// For a cause that lasts.
    fn awaited(&self) -> &'static str {
        match self.cause {
            Cause::AbsentField { .. } => "a state has that field",
            Cause::NothingServed(_) => "a cart is served",
            _ => "a state can be read",
        }
    }

    fn what_to_do(&self) -> String {
        match &self.cause {
            Cause::ManyRefused { .. } | Cause::AllRefused(_) => format!(
                "`cart-replica dead-letters list` says why they were refused: mend the producer or the rules. {BACKFILL}"
            ),
            Cause::Loss(Loss::Expired(_) | Loss::ShortRetention(_)) => {
                format!("Raise the topic's retention above `store.retention`. {BACKFILL}")
            }
            Cause::Loss(Loss::CutBack(_)) => BACKFILL.to_owned(),
            Cause::Loss(Loss::Damaged) => {
                format!("`cart-replica dead-letters list` names a damaged cart or task. {BACKFILL}")
            }
            Cause::Loss(Loss::Forgotten) => {
                "Ask with a narrower `within` until then, or backfill the window and run `cart-replica holes accept`"
                    .to_owned()
            }
            Cause::Loss(Loss::Truncated) => {
                "Send a removal for each of them, and then run `cart-replica holes accept`".to_owned()
            }
            Cause::AbsentField { index_name, .. } => format!(
                "Mend the producer or `indexes.{index_name}`. If the field may be absent, add \"{index_name}\" \
                 to `holes.optional`"
            ),
            Cause::NothingServed(_) => {
                "Compare `events.filter` and `events.transform` with the topic, with `cart-replica check --sample 1000`. \
                 If all those carts are closed, run `cart-replica holes accept`"
                    .to_owned()
            }
        }
    }
}
