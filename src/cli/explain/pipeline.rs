//! What may not have reached the store: dead letters, unread records and queued tasks.

use std::time::Duration;

use serde_json::{Value, json};

use super::report::Report;
use crate::event::{Record, quote};
use crate::postgres::overview::{self, Overview};
use crate::postgres::{Result, Tx, dead_letters};
use crate::time::{Time, span};

/// A shorter delay is not worth a sentence.
const NOTABLE_DELAY: Duration = Duration::from_secs(5);

/// Says how many dead letters seem to be about the cart or the key.
pub(super) async fn add_dead_letters(report: &mut Report, tx: &mut Tx, name: &str) -> Result<()> {
    // As a JSON string, or as a number.
    let spellings = [
        quote(name),
        format!(":{name},"),
        format!(":{name}}}"),
        format!(": {name},"),
        format!(": {name}}}"),
    ];
    let mentions_it = |record: &Record| {
        let payload = record.value.as_deref().unwrap_or_default();
        let is_in_payload = |spelling: &String| memchr::memmem::find(payload, spelling.as_bytes()).is_some();
        record.key.as_deref() == Some(name.as_bytes()) || spellings.iter().any(is_in_payload)
    };
    let mut mentions = 0;
    let mut latest = None;
    dead_letters::scan(tx, |letter| {
        if letter.record.as_ref().is_some_and(mentions_it) {
            mentions += 1;
            latest = Some((letter.id, letter.cause));
        }
        Result::Ok(())
    })
    .await?;
    if let Some((id, cause)) = latest {
        let sentence = format!("Dead letters that mention it: {mentions}. The latest has the id {id}: {cause}.");
        report.summary.push(sentence);
    }
    Ok(())
}

/// Says how far behind the store is.
pub(super) async fn add_progress(report: &mut Report, tx: &Tx, topic: Option<&str>, as_of: Option<Time>) -> Result<()> {
    let Overview { ledger, backlog, .. } = overview::read(tx).await?;
    let tasks = backlog.tasks;
    let summary = &mut report.summary;
    match as_of.map(|as_of| ledger.now.since(as_of)) {
        None => summary.push("The store has not caught up with the topic yet, so pods answer 503.".to_owned()),
        Some(age) if age >= NOTABLE_DELAY => summary.push(format!("The store is {} behind.", span(age))),
        Some(_) => {}
    }
    let probe_age = ledger.topic.as_ref().map(|topic| ledger.now.since(topic.probed_at));
    match (probe_age, topic) {
        (None, Some(topic)) => summary.push(format!("No pod has reached the topic {topic} yet.")),
        (Some(age), _) if age >= NOTABLE_DELAY => {
            let age = span(age);
            summary.push(format!("No pod has reached Kafka for {age}, so the lags are that old."));
        }
        _ => {}
    }
    let unread = ledger.unread();
    if unread > 0 || tasks > 0 {
        summary.push(format!("{unread} records are unread, and {tasks} tasks are queued."));
    }

    let lags = ledger.lags().into_iter().enumerate();
    let partitions: Value = lags
        .map(|(partition, lag)| json!({"partition": partition, "lag": lag}))
        .collect();
    report.pipeline = json!({
        "as_of": as_of.map(|as_of| as_of.to_string()),
        "partitions": partitions,
        "queue_tasks": tasks,
        "dead_letters": dead_letters::commonest_causes(tx).await?,
    });
    Ok(())
}
