//! Why a group looks empty.

use std::collections::BTreeMap;

use serde_json::json;

use super::report::Report;
use crate::event::Field;
use crate::postgres::{Result, Tx, store};
use crate::time::{Time, span};

const MAX_SIMILAR_KEYS: usize = 10;

pub(super) async fn explain(tx: &mut Tx, field: &Field, key: &str, cutoff: Time, now: Time) -> Result<Report> {
    let mut active = 0;
    let mut expired = 0;
    let mut removed = 0;
    let mut newest = None;
    store::scan_group(tx, field, key, |entry| {
        match entry.served() {
            Ok(cart) if cart.updated_at >= cutoff => active += 1,
            Ok(_) => expired += 1,
            Err(_) => removed += 1,
        }
        newest = newest.max(entry.decisive().and_then(|winner| winner.updated_at()));
    })
    .await?;

    let counts = format!("{key} has {active} active, {expired} expired and {removed} removed in the store.");
    let mut summary = vec![counts];
    if let Some(newest) = newest {
        summary.push(format!("Its newest state is {} old.", span(now.since(newest))));
    }
    if active == 0 {
        summary.extend(where_else(tx, field, key, cutoff).await?);
    }
    Ok(Report {
        summary,
        subject: json!({
            "key": key,
            "active": active,
            "expired": expired,
            "removed": removed,
            "newest_event": newest.map(|time| time.to_string()),
        }),
        ..Report::default()
    })
}

/// Sentences about the carts that have a similar key, or none.
async fn where_else(tx: &mut Tx, field: &Field, key: &str, cutoff: Time) -> Result<Vec<String>> {
    let wanted = gist(key);
    let mut similar = BTreeMap::<String, i64>::new();
    store::scan_keys(tx, field, cutoff, |other, carts| {
        let other = String::from_utf8_lossy(other);
        if other.is_empty() || (gist(&other) == wanted && similar.len() < MAX_SIMILAR_KEYS) {
            *similar.entry(other.into_owned()).or_default() += carts;
        }
    })
    .await?;
    let sentence = |(other, carts): (String, i64)| match other.as_str() {
        "" => format!("{carts} active have no key in this index: the field is null or absent."),
        _ => format!("Keys are compared exactly, and {other:?} has {carts} active."),
    };
    Ok(similar.into_iter().map(sentence).collect())
}

/// What people take for the same key: `42`, `W042` and ` w-42`, or `Riverside` and `riverside`.
fn gist(key: &str) -> String {
    let digits: String = key.chars().filter(char::is_ascii_digit).collect();
    let letters = key.chars().filter(|letter| letter.is_alphanumeric());
    match digits.trim_start_matches('0') {
        "" => letters.flat_map(char::to_lowercase).collect(),
        number => number.to_owned(),
    }
}
