//! Why one cart is or is not served.

use serde_json::{Value, json};

use super::report::Report;
use crate::cli::keys::keys;
use crate::config::Config;
use crate::event::{Content, Entry, Null, Place};
use crate::time::{Time, span};

pub(super) fn explain(config: &Config, id: &str, entry: Entry, cutoff: Time) -> Report {
    let winner = entry.decisive();
    let remover = entry.nulled_by();
    let (status, why) = status(config, winner.map(|winner| &winner.content), remover, cutoff);
    let verdict = if status == "active" { "served" } else { "not served" };
    let cart = winner.and_then(|winner| winner.cart());
    Report {
        summary: vec![format!("{id} is {verdict}: {why}.")],
        subject: json!({
            "id": id,
            "status": status,
            "version": winner.map(|winner| winner.version.0),
            "updated_at": cart.map(|cart| cart.updated_at.to_string()),
            "keys": cart.map(|cart| keys(cart, config.rules())),
            "came_from": winner.map(|winner| origin(winner.place)),
            "removed_by": remover.map(|null| origin(null.place)),
        }),
        state: cart.and_then(|cart| serde_json::from_str(&cart.json).ok()),
        ..Report::default()
    }
}

/// One word, and the reason.
fn status(config: &Config, content: Option<&Content>, remover: Option<&Null>, cutoff: Time) -> (&'static str, String) {
    if let Some(Null { time, .. }) = remover {
        return ("removed", format!("a record with a null value removed it at {time}"));
    }
    match content {
        None => {
            let retention = span(config.store.retention);
            (
                "unknown",
                format!("no event for it has been stored in the last {retention}"),
            )
        }
        Some(Content::Deleted) => {
            let field = &config.rules().deleted;
            ("removed", format!("its highest version is deleted: `{field}` is true"))
        }
        Some(Content::Filtered) => ("removed", "its highest version fails `events.filter`".to_owned()),
        Some(Content::Cart { cart, .. }) if cart.updated_at < cutoff => {
            let window = span(config.cache.window);
            let time = cart.updated_at;
            (
                "expired",
                format!("it expired: its time, {time}, is outside the window of {window}"),
            )
        }
        Some(Content::Cart { cart, .. }) => {
            let end = cart.updated_at + config.cache.window;
            ("active", format!("it is active until {end}"))
        }
    }
}

fn origin(place: Place) -> Value {
    match place.source.partition() {
        Some(partition) => json!({"source": "kafka", "partition": partition, "offset": place.offset}),
        None => json!({"source": "post"}),
    }
}
