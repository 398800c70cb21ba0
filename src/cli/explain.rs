//! `explain`: what the store holds for a cart or a group, and everything that could keep it from being served.

use std::io::Write;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::config::{self, Config};
use crate::event::{Content, Entry, Place};
use crate::postgres::{Access, Mode, Result, Tx, dead_letters, feed, ledger, queue, store};
use crate::time::{Time, span};

#[derive(Serialize)]
struct Report {
    /// The answer in plain sentences, the most telling first.
    summary: Vec<String>,
    #[serde(flatten)]
    subject: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Box<RawValue>>,
    pipeline: Value,
}

pub async fn run(config: &Config, name: &str, by: Option<&str>) -> anyhow::Result<()> {
    let indexes = &config.rules().indexes;
    let index = by.map(|by| {
        let known = Vec::from_iter(indexes.keys().cloned()).join(", ");
        indexes
            .keys()
            .position(|name| name == by)
            .ok_or_else(|| config::Error::new("indexes", format!("it has no `{by}` for --by, only {known}")))
    });
    let index = index.transpose()?;
    let database = config.database(Access::Tool)?;
    let mut tx = database.begin(Mode::Snapshot).await?;
    let progress = feed::follow(&tx, config.topic(), None).await?;
    let cutoff = progress.now - config.cache.window;

    let mut report = match index {
        Some(index) => group(&mut tx, index, name, cutoff, progress.now).await?,
        None => cart(config, name, store::entry(&tx, name).await?, cutoff),
    };
    add_pipeline(&mut report, &mut tx, config, name, progress.as_of).await?;
    tx.commit().await?;
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        serde_json::to_string_pretty(&report)?
    )?)
}

fn origin(place: Place) -> Value {
    match place.source.partition() {
        Some(partition) => json!({"source": "kafka", "partition": partition, "offset": place.offset}),
        None => json!({"source": "post"}),
    }
}

fn cart(config: &Config, id: &str, entry: Option<Entry>, cutoff: Time) -> Report {
    let (window, retention) = (span(config.cache.window), span(config.store.retention));
    let entry = entry.unwrap_or_default();
    let (winner, remover) = (
        entry.winner.as_ref(),
        entry
            .nulled_by()
            .or(entry.nulls.last().filter(|_| entry.winner.is_none())),
    );
    let (status, why) = match (winner.map(|winner| &winner.content), remover) {
        (_, Some(null)) => (
            "removed",
            format!("a record with a null value removed it at {}", null.time),
        ),
        (None, None) => (
            "unknown",
            format!("no event for it has been stored in the last {retention}"),
        ),
        (Some(Content::Deleted), _) => (
            "removed",
            format!("its highest version is deleted: `{}` is true", config.rules().deleted),
        ),
        (Some(Content::Filtered { .. }), _) => ("removed", "its highest version fails `events.filter`".to_owned()),
        (Some(Content::Cart { cart, .. }), _) if cart.updated_at() < cutoff => (
            "expired",
            format!(
                "it expired: its time, {}, is outside the window of {window}",
                cart.updated_at()
            ),
        ),
        (Some(Content::Cart { cart, .. }), _) => (
            "active",
            format!("it is active until {}", cart.updated_at() + config.cache.window),
        ),
    };
    let cart = winner.and_then(|winner| winner.cart());
    let keys = |cart: &crate::event::Cart| {
        let keys = cart.keys().map(|key| Value::from(key.map(String::from_utf8_lossy)));
        config
            .rules()
            .indexes
            .keys()
            .cloned()
            .zip(keys)
            .collect::<serde_json::Map<_, _>>()
    };
    Report {
        summary: vec![format!(
            "{id} is {}: {why}.",
            if status == "active" { "served" } else { "not served" }
        )],
        subject: json!({
            "id": id,
            "status": status,
            "version": winner.map(|winner| winner.version.0),
            "updated_at": cart.map(|cart| cart.updated_at().to_string()),
            "keys": cart.map(keys),
            "came_from": winner.map(|winner| origin(winner.place)),
            "removed_by": remover.map(|null| origin(null.place)),
        }),
        state: cart.and_then(super::raw),
        pipeline: Value::Null,
    }
}

async fn group(tx: &mut Tx<'_>, index: usize, key: &str, cutoff: Time, now: Time) -> Result<Report> {
    let (mut active, mut expired, mut removed, mut newest) = (0, 0, 0, None);
    store::scan_group(tx, index, key, |entry| {
        match entry.served() {
            Ok(cart) if cart.updated_at() >= cutoff => active += 1,
            Ok(_) => expired += 1,
            Err(_) => removed += 1,
        }
        newest = newest.max(entry.winner.and_then(|winner| winner.updated_at()));
    })
    .await?;

    let mut summary = vec![format!(
        "{key} has {active} active, {expired} expired and {removed} removed in the store."
    )];
    summary.extend(newest.map(|newest| format!("Its newest state is {} old.", span(now.since(newest)))));
    let mut similar = std::collections::BTreeMap::<String, i64>::new();
    if active == 0 {
        store::scan_keys(tx, index, cutoff, |other, carts| {
            let other = String::from_utf8_lossy(other);
            if other.is_empty() || (gist(&other) == gist(key) && similar.len() < 10) {
                *similar.entry(other.into_owned()).or_default() += carts;
            }
        })
        .await?;
    }
    summary.extend(similar.iter().map(|(other, carts)| match other.as_str() {
        "" => format!("{carts} active have no key in this index: the field is null or absent."),
        _ => format!("Keys are compared exactly, and {other:?} has {carts} active."),
    }));
    let subject = json!({"key": key, "active": active, "expired": expired, "removed": removed, "newest_event": newest.map(|time| time.to_string())});
    Ok(Report {
        summary,
        subject,
        state: None,
        pipeline: Value::Null,
    })
}

/// What people take for the same key: `42`, `W042` and ` w-42`, or `Riverside` and `riverside`.
fn gist(key: &str) -> String {
    let digits: String = key.chars().filter(char::is_ascii_digit).collect();
    match digits.trim_start_matches('0') {
        "" => key
            .chars()
            .filter(|letter| letter.is_alphanumeric())
            .flat_map(char::to_lowercase)
            .collect(),
        digits => digits.to_owned(),
    }
}

async fn add_pipeline(
    report: &mut Report,
    tx: &mut Tx<'_>,
    config: &Config,
    name: &str,
    as_of: Option<Time>,
) -> Result<()> {
    let (ledger, backlog, causes) = (
        ledger::read(tx, config.topic()).await?,
        queue::backlog(tx).await?,
        dead_letters::causes(tx).await?,
    );
    let (mut mentions, mut latest) = (0, None);
    let values = [
        crate::event::quote(name),
        format!(":{name},"),
        format!(":{name}}}"),
        format!(": {name},"),
        format!(": {name}}}"),
    ];
    dead_letters::scan(tx, |letter| {
        let Some(record) = &letter.record else { return Ok(()) };
        let holds = |payload: &[u8]| {
            values
                .iter()
                .any(|value| memchr::memmem::find(payload, value.as_bytes()).is_some())
        };
        if record.key.as_deref() == Some(name.as_bytes()) || record.value.as_deref().is_some_and(holds) {
            (mentions, latest) = (mentions + 1, Some((letter.id, letter.cause)));
        }
        Ok(())
    })
    .await?;

    let summary = &mut report.summary;
    summary.extend(
        latest.map(|(id, cause)| {
            format!("Dead letters that mention it: {mentions}. The latest has the id {id}: {cause}.")
        }),
    );
    match as_of.map(|as_of| ledger.now.since(as_of)) {
        None => summary.push("The store has not caught up with the topic yet, so pods answer 503.".to_owned()),
        Some(age) if age.as_secs() >= 5 => summary.push(format!("The store is {} behind.", span(age))),
        Some(_) => {}
    }
    let lags: Vec<_> = ledger.lags().collect();
    match (&ledger.topic, config.topic()) {
        (None, Some(topic)) => summary.push(format!("No pod has reached the topic {topic} yet.")),
        (Some(topic), _) if ledger.now.since(topic.probed_at).as_secs() >= 5 => {
            summary.push(format!(
                "No pod has reached Kafka for {}, so the lags are that old.",
                span(ledger.now.since(topic.probed_at))
            ));
        }
        _ => {}
    }
    let unread: i64 = lags.iter().sum();
    if unread > 0 || backlog.tasks > 0 {
        summary.push(format!(
            "{unread} records are unread, and {} tasks are queued.",
            backlog.tasks
        ));
    }
    report.pipeline = json!({
        "as_of": as_of.map(|as_of| as_of.to_string()),
        "partitions": lags.iter().enumerate().map(|(partition, lag)| json!({"partition": partition, "lag": lag})).collect::<Value>(),
        "queue_tasks": backlog.tasks,
        "dead_letters": causes.into_iter().map(|(cause, count)| json!({"cause": cause, "count": count})).collect::<Value>(),
    });
    Ok(())
}
