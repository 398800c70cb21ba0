//! `dead-letters` and `explain`.

use cart_replica::time::Time;
use serde_json::json;

use crate::harness::{assert_mentions, cart, cart_at, deleted, message, seconds, with};
use crate::support::kafka::Message;
use crate::support::pod::Replica;
use crate::support::until_eq;

#[test]
fn dead_letters_are_listed_replayed_and_dropped_by_id() {
    let replica = Replica::with_kafka(1, "store.gc_every = '200ms'");
    replica.topic().publish([
        Message::new("k", b"\xff"),
        Message::new("k", "{}"),
        Message::new("k", "7"),
    ]);
    let pod = replica.pod();
    let offsets = || {
        Vec::from_iter(
            replica
                .dead_letters()
                .iter()
                .map(|letter| letter["offset"].as_i64().unwrap()),
        )
    };
    let first = &replica.dead_letters()[0];
    assert_eq!(
        [&first["id"], &first["key"], &first["payload_base64"]],
        [&json!(1), &json!("k"), &json!("/w==")]
    );

    let unknown = replica.run(&["dead-letters", "drop", "1", "99"]);
    assert!(unknown.code == 1 && unknown.stderr.contains("99"));
    assert_eq!(replica.run(&["dead-letters", "drop"]).code, 2);
    assert_eq!(
        replica.run(&["dead-letters", "replay", "1"]).json(),
        json!({"replayed": 1})
    );
    pod.fresh("/count/by-warehouse");
    assert_eq!(offsets(), [1, 2, 0]);
    assert_eq!(
        replica.run(&["dead-letters", "drop", "2"]).json(),
        json!({"dropped": 1})
    );

    replica
        .sql()
        .run("UPDATE dead_letters SET buried_at = now() - interval '7 days' + interval '1 hour' * (id * 2 - 7)");
    until_eq(offsets, [0]);
    assert_eq!(
        replica.run(&["dead-letters", "drop", "--all"]).json(),
        json!({"dropped": 1})
    );
}

#[test]
fn a_replay_passes_the_version_guard_and_is_judged_as_of_its_first_arrival() {
    let replica = Replica::with_kafka(1, "");
    let ahead = |id| Message::new(id, cart_at(id, 1, "w1", Time::system() + seconds(608)));
    let pod = replica.pod();
    replica.topic().publish([
        ahead("early"),
        ahead("overtaken"),
        ahead("accepted"),
        message("overtaken", 2, "w1"),
    ]);
    assert_eq!(pod.carts_in("w1"), ["overtaken@2"]);
    let elsewhere = replica.dead_letters()[0]["payload"]
        .as_str()
        .unwrap()
        .replace("early", "other")
        .replace("w1", "w2");
    until_eq(|| pod.try_post(elsewhere.clone()).status, 202);

    replica
        .sql()
        .run(r#"UPDATE dead_letters SET arrived_at = now() WHERE "offset" > 0"#);
    replica.run(&["dead-letters", "replay", "--all"]).success();
    assert_eq!(pod.carts_in("w1"), ["accepted@1", "overtaken@2"]);
    assert_eq!(
        Vec::from_iter(replica.dead_letters().iter().map(|letter| letter["key"].clone())),
        ["early"]
    );
}

fn explained() -> Replica {
    let replica = Replica::with_kafka(1, "events.filter.status = ['active']");
    let status = |cart, status| Message::new("any", with(cart, &format!(r#""status":"{status}""#)));
    replica.topic().publish([
        status(cart("active", 3, "W042"), "active"),
        status(
            cart_at("expired", 1, "42", Time::system() - seconds(3 * 3600)),
            "active",
        ),
        status(cart("filtered", 1, "42"), "paid"),
        status(cart("deleted", 1, "42"), "active"),
        Message::new("user", with(cart("nulled", 1, "42"), r#""status":"active""#)),
        Message::null("user"),
        status(
            cart("refused", 1, "42").replace("warehouse_id", "warehouseId"),
            "active",
        ),
    ]);
    let pod = replica.pod();
    pod.post(deleted("deleted", 2));
    pod.fresh("/count/by-warehouse");
    replica
}

#[test]
fn explain_says_why_a_cart_is_or_is_not_served() {
    let replica = explained();
    let active = replica.run(&["explain", "active"]).json();
    assert_eq!(
        [&active["version"], &active["state"]["warehouse_id"]],
        [&json!(3), &json!("W042")]
    );
    assert_eq!(
        active["came_from"],
        json!({"source": "kafka", "partition": 0, "offset": 0})
    );
    assert_eq!(replica.run(&["explain", "nulled"]).json()["removed_by"]["offset"], 5);
    let cases = [
        ("active", "active", "is served"),
        ("expired", "expired", "outside the window of 2h"),
        ("filtered", "removed", "events.filter"),
        ("deleted", "removed", "`deleted` is true"),
        ("nulled", "removed", "null value"),
        ("refused", "unknown", "warehouseId"),
    ];
    for (id, status, why) in cases {
        let report = replica.run(&["explain", id]).json();
        assert_eq!(report["status"], status);
        assert_mentions(&report["summary"].to_string(), &[why]);
    }
}

#[test]
fn explain_says_why_a_warehouse_looks_empty() {
    let mut replica = explained();
    let report = replica.run(&["explain", "--by", "warehouse", "42"]).json();
    assert_eq!([&report["active"], &report["expired"], &report["removed"]], [0, 1, 3]);
    assert_eq!(report["pipeline"]["partitions"], json!([{"partition": 0, "lag": 0}]));
    assert!(report["newest_event"].is_string());
    assert_mentions(
        &report["summary"].to_string(),
        &["W042", "mention it: 1", "warehouseId"],
    );

    assert_eq!(replica.run(&["explain", "--by", "zone", "42"]).code, 2);
    let misspelt = replica.set("POSTGRES__SCHEMA", "no_such_schema").run(&["export"]);
    assert!(
        misspelt.code == 2 && misspelt.stderr.contains("postgres.schema"),
        "{misspelt:?}"
    );
}
