//! Guesses `[events]` and `[indexes]` from the fields' names and values.

use std::collections::BTreeSet;

use super::columns::{Column, Columns};
use super::envelope::Envelope;
use super::settings::Text;
use crate::event::Format;

const CARTS: [&str; 4] = ["cart", "basket", "bag", "trolley"];
const PLACES: [&str; 9] = [
    "warehouse",
    "store",
    "depot",
    "shop",
    "hub",
    "zone",
    "location",
    "branch",
    "region",
];
const PEOPLE: [&str; 4] = ["user", "customer", "shopper", "account"];
/// Ids and versions of these are those of the message, and not of the cart.
const MESSAGES: [&str; 8] = [
    "event",
    "message",
    "request",
    "trace",
    "correlation",
    "schema",
    "api",
    "app",
];
const VERSIONS: [&str; 7] = [
    "version",
    "revision",
    "rev",
    "sequence",
    "sequencenumber",
    "seqno",
    "seq",
];
const DELETIONS: [&str; 5] = ["deleted", "isdeleted", "deletedat", "removed", "isremoved"];
const TOTALS: [&str; 7] = [
    "total",
    "totalprice",
    "totalamount",
    "totalcents",
    "grandtotal",
    "subtotal",
    "amount",
];
/// The API has these names for something else.
const TAKEN: [&str; 7] = [
    "within",
    "max_staleness",
    "incomplete",
    "count",
    "sum",
    "carts",
    "reason",
];
/// A field with more values than this is no status.
const MAX_STATUSES: usize = 12;
const MAX_SUGGESTED_INDEXES: usize = 4;

/// The TOML that follows `[events]`, with a comment for each guess.
pub(super) fn rules(envelope: &Envelope, columns: &Columns) -> String {
    let id = id(columns);
    let time = time(columns);
    let mut supplied = Vec::new();
    let mut text = Text::default();
    text.comment(&format!("The envelope: the records hold {}.", envelope.name));
    text.setting(
        "format",
        if envelope.format == Format::Debezium {
            "debezium"
        } else {
            "json"
        },
    );

    match id {
        Some(id) if columns.is_most(id.in_key) => text.comment("The id: the records' keys have this field's value."),
        Some(_) => text.comment("The id: guessed from its name."),
        None if columns.is_most(columns.with_plain_key) => {
            text.comment("The id: no field looks like one, so the transform takes it from the record's key.");
            supplied.push("cart_id: $key");
        }
        None => text.comment("The id: no field looks like one. Name it here."),
    }
    text.setting("id", id.map_or("cart_id", |id| &id.path));

    let time_path = time.map_or("updated_at", |time| &time.path);
    match version(columns) {
        Some(version) => {
            text.comment("The version: guessed from its name. It must rise with each change of a cart.");
            text.setting("version", &version.path);
        }
        None => {
            text.comment("The version: no field looks like one, so the time stands in for it.");
            text.setting("version", time_path);
        }
    }
    match time {
        Some(_) => text.comment("The time: of the fields that hold one, this seems to be that of the last change."),
        None => {
            text.comment("The time: no field holds a recent one, so the transform takes the record's timestamp.");
            supplied.push("updated_at: $timestamp");
        }
    }
    text.setting("updated_at", time_path);
    if time.is_some_and(|time| time.times_without_offset > 0) {
        text.comment(
            "That time has no offset, and UTC is only a guess. With a wrong zone, carts expire at the wrong time.",
        );
        text.setting("timezone", "UTC");
    }

    write_transform(envelope, &supplied, &mut text);
    write_removals_and_sums(envelope, columns, &mut text);
    write_indexes(columns, id, &mut text);
    text.finish()
}

fn write_transform(envelope: &Envelope, supplied: &[&str], text: &mut Text) {
    let addition = format!(". + {{{}}}", supplied.join(", "));
    // An envelope's transform may give null, which must stay null.
    let supplying = match envelope.transform {
        Some(_) => format!("if . then {addition} end"),
        None => addition,
    };
    let supplying = Some(supplying).filter(|_| !supplied.is_empty());
    let steps: Vec<&str> = envelope.transform.into_iter().chain(supplying.as_deref()).collect();
    if !steps.is_empty() {
        text.comment("A jq program that makes a state of each record: see docs/events.md.");
        text.setting("transform", steps.join(" | "));
    }
}

fn write_removals_and_sums(envelope: &Envelope, columns: &Columns, text: &mut Text) {
    let named = |names: &[&str]| {
        let fitting = columns
            .all()
            .filter(|column| names.contains(&column.name().as_str()) && column.path != "__deleted");
        fitting.min_by_key(|column| (column.depth(), names.iter().position(|name| *name == column.name())))
    };
    let is_set_by_transform = envelope.transform.is_some_and(|program| program.contains(".deleted"));
    if let Some(deleted) = named(&DELETIONS).filter(|_| !is_set_by_transform) {
        text.comment("A state in which this is true, or is a time, removes its cart.");
        text.setting("deleted", &deleted.path);
    }
    if let Some(total) = named(&TOTALS).filter(|column| column.filled > 0 && column.numbers == column.filled) {
        text.comment("What /count adds up.");
        text.setting("sum", [&total.path]);
    }
    if let Some(status) = named(&["status", "state"]).filter(|column| (1..=MAX_STATUSES).contains(&column.values.len()))
    {
        text.comment("Carts of every status are counted. To count only some, list those here:");
        text.suggestion(
            &format!("filter.{}", toml::Value::from(status.path.as_str())),
            &status.values,
        );
    }
}

fn id(columns: &Columns) -> Option<&Column> {
    let score = |column: &Column| {
        let name = column.name();
        let is_bare = ["id", "uuid", "guid"].contains(&name.as_str());
        let is_id = is_bare
            || ["id", "key", "ref", "token", "number", "no"]
                .iter()
                .any(|end| name.ends_with(end));
        let is_another_s = column.mentions(&PLACES) || column.mentions(&PEOPLE) || column.mentions(&MESSAGES);
        let points = [
            (is_id && column.mentions(&CARTS) && !is_another_s, 8),
            (columns.is_most(column.in_key) && !column.mentions(&PLACES), 3),
            (is_bare && !is_another_s, 2),
            (is_id && !is_another_s, 2),
        ];
        points
            .iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, points)| points)
            .sum::<usize>()
    };
    let usable = columns
        .all()
        .filter(|column| columns.is_most(column.strings_and_integers) && !is_taken(column));
    let least = if columns.is_most(columns.with_plain_key) { 3 } else { 2 };
    let likely = usable.filter(|column| score(column) >= least);
    likely.max_by_key(|column| (score(column), usize::MAX - column.depth(), column.values.len()))
}

fn version(columns: &Columns) -> Option<&Column> {
    let rank = |column: &Column| VERSIONS.iter().position(|word| column.name().ends_with(word));
    let usable = columns
        .all()
        .filter(|column| columns.is_most(column.integers) && !column.mentions(&MESSAGES));
    let likely = usable.filter(|column| rank(column).is_some());
    likely.min_by_key(|column| {
        (
            column.values.len() == 1,
            column.depth(),
            rank(column),
            column.path.len(),
        )
    })
}

fn time(columns: &Columns) -> Option<&Column> {
    let merits = |column: &Column| {
        let is_change = column.mentions(&["updated", "modified", "changed", "touched", "last"]);
        let is_other = column.mentions(&["created", "expire", "deliver", "deleted"]);
        (is_change, !is_other, (column.lateness / column.times as f64) as i64)
    };
    let usable = columns
        .all()
        .filter(|column| columns.is_most(column.times) && !column.name().ends_with("id"));
    usable
        .filter(|column| merits(column).0 || merits(column).1)
        .max_by_key(|column| merits(column))
}

fn is_taken(column: &Column) -> bool {
    TAKEN.contains(&column.path.replace('.', "_").as_str())
}

/// The likeliest is set, and others are suggested.
fn write_indexes(columns: &Columns, id: Option<&Column>, text: &mut Text) {
    let place = |column: &Column| PLACES.iter().position(|word| column.mentions(&[word]));
    let is_id = |column: &Column| column.name().ends_with("id");
    let is_usable = |column: &&Column| {
        let is_key = column.filled > 0 && column.strings_and_integers == column.filled && !is_taken(column);
        is_key && id.is_none_or(|id| id.path != column.path) && !column.mentions(&MESSAGES)
    };
    let mut likely: Vec<&Column> = columns
        .all()
        .filter(is_usable)
        .filter(|column| place(column).is_some() || is_id(column))
        .collect();
    likely.sort_by_key(|column| (place(column).unwrap_or(usize::MAX), !is_id(column), column.values.len()));

    text.section("indexes");
    if likely.is_empty() {
        text.comment("No field looks like a warehouse. Name the one to group carts by.");
        text.setting("warehouse", "warehouse_id");
    }
    let mut names = BTreeSet::new();
    for column in likely.into_iter().take(MAX_SUGGESTED_INDEXES) {
        let name = index_name(&column.path);
        if names.is_empty() {
            text.comment(&format!(
                "The likeliest index, with {} values. It gives /count/by-{name}.",
                column.values.len()
            ));
            text.setting(&name, &column.path);
        } else if !names.contains(&name) {
            text.suggestion(&name, &column.path);
        }
        names.insert(name);
    }
}

/// `warehouse` for `warehouse_id`, `warehouseId`, `warehouse.id` and `data.WAREHOUSE_ID`.
fn index_name(path: &str) -> String {
    /// The longest that the settings take.
    const MAX_LENGTH: usize = 64;
    let lower = path.to_ascii_lowercase();
    let bare = lower
        .strip_suffix("id")
        .unwrap_or(&lower)
        .trim_end_matches(['_', '.', '-']);
    let own = bare.rsplit('.').next().unwrap_or_default().chars();
    let name: String = own
        .filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_')
        .take(MAX_LENGTH)
        .collect();
    if ["", "id"].contains(&name.as_str()) {
        "group".to_owned()
    } else {
        name
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::envelope::{PLAIN, Sampled};
    use super::*;
    use crate::config::Config;
    use crate::time::Time;

    const NOW: Time = Time(1_772_359_200_000_000_000);

    /// The id, the version, the time, the zone, the index and the transform.
    fn guessed(record: impl Fn(i64) -> (Value, Value)) -> String {
        let states: Vec<Sampled> = (0..9).map(record).map(|(key, state)| Sampled { key, state }).collect();
        let config = Config::parse(&format!("[events]\n{}", rules(&PLAIN, &Columns::of(&states, NOW))), []).unwrap();
        let rules = config.rules();
        let optional = [&rules.timezone, &rules.transform].map(|setting| setting.as_deref().unwrap_or("-"));
        format!(
            "{} {} {} {:?} {}",
            rules.id,
            rules.version,
            rules.updated_at,
            rules
                .record()
                .keys()
                .filter(|name| name.starts_with("indexes"))
                .collect::<Vec<_>>(),
            optional.join(" ")
        )
    }

    #[test]
    fn fields_of_the_cart_are_preferred_to_those_of_the_message_and_to_the_key() {
        let record = |n: i64| {
            let cart = json!({"basketId": n, "revision": n, "customerId": n % 5, "storeId": n % 2, "createdAt": NOW.millis(), "modifiedAt": "2026-03-01 09:00:00"});
            (
                json!((n % 5).to_string()),
                json!({"id": format!("e{n}"), "schemaVersion": 2, "data": cart}),
            )
        };
        assert_eq!(
            guessed(record),
            r#"data.basketId data.revision data.modifiedAt ["indexes.store"] UTC -"#
        );
    }

    #[test]
    fn what_no_field_gives_is_taken_from_the_record() {
        let record = |n: i64| {
            (
                json!(format!("c{n}")),
                json!({"depot\n# id": "d", "user_id": 1_772_359_000 + n}),
            )
        };
        let expected =
            r#"cart_id updated_at updated_at ["indexes.depot"] - . + {cart_id: $key, updated_at: $timestamp}"#;
        assert_eq!(guessed(record), expected);
    }
}
