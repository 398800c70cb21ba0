//! From an unknown topic to right counts: `init`, `check --sample`, and a schema that takes new settings.

use cart_replica::time::Time;
use serde_json::{Value, json};

use crate::harness::serializers::serialize;
use crate::harness::{assert_mentions, cart, cart_at, deleted, hole, message, seconds, with};
use crate::support::kafka::{Message, PATIENCE, Topic, shared_brokers};
use crate::support::pod::{BINARY, Finished, Replica};
use crate::support::registry::shared_registry;

/// With no settings but its arguments.
fn init(topic: &Topic, more: &[&str]) -> Finished {
    let mut command = std::process::Command::new(BINARY);
    command
        .args(["init", "--brokers", &topic.brokers, "--topic", &topic.name])
        .args(more);
    Finished::of(&mut command, b"")
}

/// Its exit code, its lines for the records, and its summary.
fn sample(replica: &Replica, count: usize) -> (i32, Vec<Value>, Value) {
    let Finished { code, stdout, stderr } = replica.run(&["check", "--sample", &count.to_string()]);
    let mut lines: Vec<Value> = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let summary = lines.pop().expect(&stderr);
    (code, lines, summary)
}

fn avro_baskets() -> Vec<Message> {
    let time = json!({"type": "long", "logicalType": "timestamp-millis"});
    let total = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
    let fields = [
        ("basketId", json!("string")),
        ("revision", json!("long")),
        ("createdAt", time.clone()),
        ("modifiedAt", time),
        ("customerId", json!("long")),
        ("storeId", json!(["null", "string"])),
        ("total", total),
    ];
    let fields = fields.map(|(name, kind)| json!({"name": name, "type": kind}));
    let schema = json!({"type": "record", "name": "Basket", "fields": fields}).to_string();
    let now = Time::system().millis();
    let job = |nth: usize| {
        let basket = nth % 12;
        let data = json!({"basketId": format!("b{basket}"), "revision": nth / 12, "createdAt": now - 9_000_000, "modifiedAt": now,
            "customerId": basket, "storeId": format!("s{}", basket % 2), "total": {"$decimal": "2.50"}});
        json!({"format": "avro", "schema": schema, "data": data})
    };
    let written = serialize::<24>(shared_registry(), std::array::from_fn(job));
    let mut messages: Vec<Message> = (0..24)
        .map(|nth| written[nth].under(&format!("b{}", nth % 12)))
        .collect();
    messages.push(Message::null("b0"));
    messages
}

const BASKETS: &str =
    r#"{"groups":[{"storeId":"s0","count":5,"sum":{"total":12.50}},{"storeId":"s1","count":6,"sum":{"total":15.00}}]}"#;

#[test]
fn init_check_and_serve_lead_from_an_unknown_avro_topic_to_right_counts() {
    let mut replica = Replica::with_kafka(3, "");
    assert_mentions(&init(replica.topic(), &[]).stderr, &["no record"]);
    replica.topic().publish(avro_baskets());
    let blind = init(replica.topic(), &[]);
    assert!(blind.code == 1 && blind.stderr.contains("--registry"), "{blind:?}");

    let settings = init(replica.topic(), &["--registry", shared_registry()]).success();
    assert_mentions(
        &settings,
        &[
            "in Avro",
            "11 active carts",
            r#"id = "basketId""#,
            r#"version = "revision""#,
            r#"updated_at = "modifiedAt""#,
            r#"# customer = "customerId""#,
        ],
    );
    let (code, lines, summary) = sample(replica.configure(&settings), 100);
    assert_eq!((code, lines.len()), (0, 25));
    let expected = json!({"records": 25, "refused": 0, "ignored": 0, "active": 11, "expired": 0, "filtered": 0, "deleted": 1, "in_no_group": {"store": 0}, "holes": []});
    assert_eq!(summary, expected);
    assert_eq!(replica.pod().fresh("/count/by-store").text(), BASKETS);

    let missing = init(&Topic::named(&shared_brokers()), &[]);
    assert!(missing.code == 1 && missing.stderr.contains("topic"), "{missing:?}");
}

#[test]
fn init_finds_the_states_in_the_usual_envelopes() {
    let row = |id: &str| serde_json::from_str::<Value>(&cart(id, 1, "w1")).unwrap();
    let local = |id: &str| {
        let mut row = row(id);
        row["updated_at"] = row["updated_at"]
            .as_str()
            .unwrap()
            .replace('T', " ")
            .replace('Z', "")
            .into();
        row
    };
    let envelopes: [&dyn Fn(&str) -> Value; 7] = [
        &|id| json!({"schema": {}, "payload": {"op": "c", "before": null, "after": row(id), "source": {"version": "3.7"}}}),
        &|id| json!({"specversion": "1.0", "id": "e1", "type": "updated", "data": row(id)}),
        &|id| json!({"database": "shop", "table": "carts", "type": "insert", "data": local(id)}),
        &|id| json!({"database": "shop", "table": "carts", "type": "INSERT", "isDdl": false, "data": [local(id)]}),
        &|id| json!({"after": row(id)}),
        &|id| json!({"event_id": id.repeat(2), "cart": row(id)}),
        &|_| json!({"warehouse_id": "w1", "items": []}),
    ];
    for envelope in envelopes {
        let mut replica = Replica::with_kafka(1, "");
        replica
            .topic()
            .publish(["c1", "c2", "c3"].map(|id| Message::new(id, envelope(id).to_string())));
        replica.topic().publish([Message::null("c3")]);
        let settings = init(replica.topic(), &[]).success();
        let (_, lines, summary) = sample(replica.configure(&settings), 9);
        let found = json!([lines[0]["id"], lines[0]["keys"], summary["active"], summary["refused"]]);
        assert_eq!(found, json!(["c1", {"warehouse": "w1"}, 2, 0]), "{settings}");
    }
}

#[test]
fn a_sample_is_the_last_records_with_all_their_faults_and_fails_only_for_a_hole() {
    let mut replica = Replica::with_kafka(
        1,
        "events.filter.status = ['active']\nevents.transform = '{status: $headers.status} + .'",
    );
    let having = |status: &str, message: Message| Message {
        headers: vec![("status", Some(status.into()))],
        ..message
    };
    let messages = [
        having("active", message("before", 1, "w1")),
        having("active", message("active", 1, "w1")),
        having("active", message("ungrouped", 1, "")),
        having(
            "active",
            Message::new("expired", cart_at("expired", 1, "w1", Time::system() - seconds(9000))),
        ),
        having("paid", message("filtered", 1, "w1")),
        having("active", Message::new(b"\xff", cart("nulled", 1, "w1"))),
        Message::null(b"\xff"),
        having(
            "active",
            Message::new("k", r#"{"cart_id":"c1","version":"x","updated_at":"y"}"#),
        ),
    ];
    // Each commit takes an offset too.
    let producer = replica.topic().transaction();
    for message in messages {
        use rdkafka::producer::Producer;
        replica.topic().publish_with(&producer, [message]);
        producer.commit_transaction(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
    }
    let (code, lines, summary) = sample(&replica, 7);
    let results = Vec::from_iter(lines.iter().map(|line| line["result"].as_str().unwrap()));
    assert_eq!(
        results,
        [
            "active", "active", "expired", "filtered", "active", "deleted", "refused"
        ]
    );
    assert_eq!(json!([lines[0]["offset"], lines[0]["key"]]), json!([2, "active"]));
    assert_mentions(&lines[6]["faults"].to_string(), &["`version`", "`updated_at`"]);
    let expected = json!({"records": 7, "refused": 1, "ignored": 0, "active": 2, "expired": 1, "filtered": 1, "deleted": 1, "in_no_group": {"warehouse": 1}, "holes": []});
    assert_eq!((code, summary), (0, expected));

    replica
        .topic()
        .publish((0..100).map(|id| message(&format!("c{id}"), 1, "w1")));
    let holes = [
        ("events.id = 'id'", "refused"),
        ("indexes.depot = 'depot'", "absent_field"),
        ("events.transform = 'empty'", "nothing_served"),
        ("events.transform = '.aftr'", "nothing_served"),
    ];
    for (settings, cause) in holes {
        let (code, _, summary) = sample(replica.configure(settings), 100);
        assert_eq!((code, &summary["holes"][0]["cause"]), (1, &json!(cause)), "{settings}");
    }
}

#[test]
fn a_schema_with_no_cart_takes_new_rules_a_registry_or_a_topic_and_reads_again() {
    let rules = "events = { id = 'basketId', version = 'revision', updated_at = 'modifiedAt', sum = ['total'] }\nindexes.store = 'storeId'";
    let mut replica = Replica::with_kafka(2, "");
    let topic = replica.topic().name.clone();
    replica.topic().publish(avro_baskets());
    let empty = Topic::new(&shared_brokers(), 1);
    let mut earlier = replica.set("KAFKA__TOPIC", &empty.name).pod();

    replica.set("KAFKA__TOPIC", &topic);
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("wrong.avsc"), r#""int""#).unwrap();
    let wrong_file = rules.replace(
        "{ id",
        &format!("{{ schema = '{}/wrong.avsc', id", folder.path().display()),
    );
    for settings in ["indexes.store = 'storeId'", rules, &wrong_file] {
        let pod = replica.configure(settings).launch();
        assert_eq!(earlier.process.wait().code(), Some(2));
        crate::support::until_eq(|| replica.dead_letters().len(), 24);
        hole(&pod, "/count/by-store", "refused");
        earlier = pod;
    }

    let pod = replica
        .configure(&format!("{rules}\nregistry.url = '{}'", shared_registry()))
        .pod();
    assert_eq!(earlier.process.wait().code(), Some(2));
    assert_eq!(pod.fresh("/count/by-store").text(), BASKETS);
    assert!(replica.dead_letters().is_empty());

    // Now it has carts.
    for (settings, words) in [(rules, "registry.url"), ("", "other rules")] {
        let refused = replica.configure(settings).run(&["serve"]);
        assert!(refused.code == 2 && refused.stderr.contains(words), "{refused:?}");
    }
    assert_eq!(pod.fresh("/count/by-store").text(), BASKETS);
}

#[test]
fn new_rules_forget_what_the_old_ones_filtered_and_keep_what_was_posted() {
    let mut replica = Replica::with_kafka(1, "events.filter.status = ['open']");
    let active = |id| Message::new(id, with(cart(id, 1, "w1"), r#""status":"active""#));
    replica.topic().publish([active("c1"), active("c2")]);
    let pod = replica.pod();
    pod.post(deleted("c2", 2));
    assert!(pod.carts_in("w1").is_empty());
    drop(pod);
    assert_eq!(
        replica
            .configure("events.filter.status = ['active']")
            .pod()
            .carts_in("w1"),
        ["c1@1"]
    );

    let mut replica = Replica::without_kafka("");
    let pod = replica.launch_hanging("worker");
    crate::support::until_eq(|| pod.try_post(cart("c1", 1, "w1")).status, 202);
    assert_eq!(replica.configure("events.id = 'id'").run(&["serve"]).code, 2);
}
