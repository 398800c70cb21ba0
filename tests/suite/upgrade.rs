//! From release 0.1.0 to this one. What that release wrote is in tests/fixtures/format-1, and never changes.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::harness::load::Load;
use crate::harness::{assert_mentions, cart, cart_at, deleted, hole, parse_time, with};
use crate::support::kafka::{Message, Topic, shared_brokers};
use crate::support::pod::{BINARY, Pod, Replica, released_binary};
use crate::support::postgres::{self, Sql};
use crate::support::process::Signal;
use crate::support::{ROOT, eventually, until, until_eq};

/// The dump's schema. Its carts never expire, and no collector takes its letters.
const SCHEMA: &str = "released_schema";
const SETTINGS: &str = "
    cache.window = '90years'
    store = { retention = '90years', gc_every = '90years' }
    events = { keep = ['note'], sum = ['total'], filter.status = ['active'] }
    indexes = { warehouse = 'warehouse_id', Zone = 'zone.id' }";
const IDS: [&str; 9] = [
    "published",
    "é\"scaped",
    "posted",
    "deleted",
    "filtered",
    "nulled",
    "only-nulled",
    "queued-published",
    "queued-posted",
];

fn fixture(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/format-1/{name}")
}

fn state(id: &str, version: i64, warehouse: &str, status: &str) -> String {
    let cart = cart_at(id, version, warehouse, parse_time("2026-03-01T10:00:00.123456789Z"));
    let members = format!(r#""zone":{{"id":7}},"total":12.50,"note":"Ж","phone":"555","status":"{status}""#);
    with(cart, &members)
}

/// All that a user can see of the replica, less what depends on the time of asking.
fn outputs(replica: &Replica, pod: &Pod) -> Value {
    let paths = [
        "/get/by-warehouse?warehouse_id=w1",
        "/get/by-Zone?zone_id=7",
        "/count/by-warehouse",
        "/count/by-Zone",
    ];
    let answers = paths.map(|path| pod.fresh(path).text());
    let explain = |arguments: &[&str]| {
        let mut report = replica.run(&[&["explain"], arguments].concat()).json();
        report["summary"] = report["summary"][0].take();
        report["pipeline"].take();
        report
    };
    let mut export: Vec<String> = replica.run(&["export"]).success().lines().map(str::to_owned).collect();
    export.sort();
    json!({
        "answers": answers,
        "carts": IDS.map(|id| explain(&[id])),
        "groups": [explain(&["--by", "warehouse", "w2"]), explain(&["--by", "Zone", "7"])],
        "export": export,
        "dead_letters": replica.dead_letters(),
    })
}

#[test]
#[ignore = "rewrites the fixtures: scripts/upgrade --record runs it"]
fn record_what_the_release_stores() {
    let server = postgres::start("");
    let mut replica = Replica::on(&server.url(), Some(Topic::new(&shared_brokers(), 1).into()), SETTINGS);
    replica.binary = released_binary();
    replica.schema = SCHEMA.to_owned();
    let pod = replica.set("POSTGRES__SCHEMA", SCHEMA).pod();
    let published = |id, version, warehouse| Message::new(id, state(id, version, warehouse, "active"));
    replica.topic().publish([
        published("published", 3, "w1"),
        published(r#"\u00e9\"scaped"#, 1, "w1"),
        published("deleted", 1, "w2"),
        published("nulled", 5, "w2"),
        Message::null("nulled"),
        Message::null("only-nulled"),
        Message::new("unreadable", b"\xff"),
        Message::new("incomplete", "{}"),
    ]);
    pod.post([state("posted", 1, "w1", "active"), state("filtered", 2, "w2", "paid")].join("\n"));
    pod.fresh("/count/by-warehouse");
    pod.post(deleted("deleted", 2));
    pod.fresh("/count/by-warehouse");

    // While `carts` is locked, these stay in the queue.
    let sql = replica.sql();
    sql.run("BEGIN; LOCK carts IN SHARE MODE");
    replica.topic().publish([published("queued-published", 1, "w1")]);
    pod.post(state("queued-posted", 1, "w1", "active"));
    until_eq(|| sql.number("SELECT count(*) FROM tasks"), 2);
    let options = ["--inserts", "--no-owner", "--schema", SCHEMA, "--file=dump.sql"];
    server
        .run("pg_dump", &[&options[..], &[&server.url()]].concat())
        .unwrap();
    sql.run("COMMIT");

    let dump = std::fs::read_to_string(server.folder().join("dump.sql")).unwrap();
    // Only psql takes the lines that start with a backslash.
    let statements: Vec<&str> = dump.lines().filter(|line| !line.starts_with('\\')).collect();
    std::fs::write(fixture("dump.sql"), statements.join("\n")).unwrap();
    std::fs::write(fixture("outputs.json"), format!("{:#}\n", outputs(&replica, &pod))).unwrap();
}

/// A replica whose schema is as the release left it.
fn restored() -> Replica {
    let replica = Replica::without_kafka(SETTINGS);
    let dump = std::fs::read_to_string(fixture("dump.sql")).unwrap();
    Sql::connect(&postgres::shared_url()).run(&dump.replace(SCHEMA, &replica.schema));
    replica
}

#[test]
fn a_dump_of_the_release_opens_with_its_carts_removals_null_values_tasks_and_dead_letters() {
    let replica = restored();
    let sql = replica.sql();
    assert_eq!(sql.run("SELECT get_byte(batch, 0) FROM tasks"), ["1", "1"]);
    let pod = replica.pod();
    let served = [
        "posted@1",
        "published@3",
        "queued-posted@1",
        "queued-published@1",
        "é\"scaped@1",
    ];
    assert_eq!(pod.carts_in("w1"), served);
    let mut released: Value = serde_json::from_slice(&std::fs::read(fixture("outputs.json")).unwrap()).unwrap();
    // The release exported the topic's carts too, and no removal.
    let export = released["export"].as_array_mut().unwrap();
    export.retain(|line| line.as_str().unwrap().contains("posted"));
    export.extend(["deleted", "filtered"].map(|id| json!(deleted(id, 2))));
    export.sort_by_key(|line| line.as_str().map(str::to_owned));
    for (name, output) in outputs(&replica, &pod).as_object().unwrap() {
        assert_eq!(*output, released[name], "{name}");
    }

    // Each of these loses to an entry in format 1.
    let losers = [
        ("published", 2),
        ("deleted", 1),
        ("filtered", 1),
        ("nulled", 5),
        ("only-nulled", 1),
    ];
    pod.post(
        losers
            .map(|(id, version)| state(id, version, "w3", "active"))
            .join("\n"),
    );
    assert_eq!(pod.carts_in("w3"), [""; 0]);
    pod.post([state("posted", 2, "w3", "active"), deleted("published", 4)].join("\n"));
    assert_eq!(pod.carts_in("w3"), ["posted@2"]);
    assert_eq!(
        replica.run(&["explain", "--by", "warehouse", "w1"]).json()["removed"],
        1
    );

    replica.run(&["dead-letters", "replay", "--all"]).success();
    pod.fresh("/count/by-warehouse");
    let mut keys: Vec<String> = replica
        .dead_letters()
        .iter()
        .map(|letter| letter["key"].to_string())
        .collect();
    keys.sort();
    assert_eq!(keys, [r#""incomplete""#, r#""unreadable""#]);

    let audited = pod.metric("audited_carts_total");
    until("the audit has been round", || {
        pod.metric("audited_carts_total") > audited
    });
    assert_eq!(pod.metric("audit_differences_total"), 0.0);
}

#[test]
fn a_migrated_schema_goes_on_from_its_positions_and_is_not_judged_as_a_new_one() {
    let mut replica = restored();
    let topic = Topic::new(&shared_brokers(), 1);
    // The dump has read nine records, and these stand for them.
    topic.publish((0..9).map(|_| Message::new("again", state("again", 1, "w9", "active"))));
    let described = Replica::on(&postgres::shared_url(), Some(topic.through(&topic.brokers).into()), "");
    drop(described.pod());
    let id = described.sql().run("SELECT topic_id FROM topics").remove(0);
    replica
        .sql()
        .run(&format!("UPDATE topics SET name = '{}', topic_id = '{id}'", topic.name));

    // In a new schema, each of these would be a hole.
    topic.publish((0..20).map(|_| Message::new("c1", "{")));
    replica.sql().run("DELETE FROM tasks");
    let pod = replica
        .set("KAFKA__BROKERS", &topic.brokers)
        .set("KAFKA__TOPIC", &topic.name)
        .pod();
    topic.publish((0..200).map(|_| Message::new("c1", state("c1", 1, "w9", "paid"))));
    assert_eq!(pod.carts_in("w9"), [""; 0]);
    assert_eq!(pod.metric(r#"records_queued_total{source="kafka"}"#), 220.0);

    let renamed = |_| Message::new("c2", state("c2", 1, "w9", "active").replace("warehouse_id", "depot"));
    topic.publish((0..100).map(renamed));
    hole(&pod, "/count/by-warehouse", "absent_field");

    let wider = replica.configure(&SETTINGS.replace("90years", "99years")).pod();
    hole(&wider, "/count/by-Zone", "widened_window");
}

#[test]
fn a_migrated_schema_is_the_same_as_a_new_one() {
    let describe = |replica: Replica| {
        replica.pod();
        replica.sql().run(
            "SELECT concat_ws(' ', table_name, column_name, data_type, column_default, is_nullable)
             FROM information_schema.columns WHERE table_schema = current_schema()
             UNION ALL
             SELECT concat_ws(' ', proname, pg_get_function_arguments(oid), prosrc)
             FROM pg_proc WHERE pronamespace = current_schema()::regnamespace
             ORDER BY 1",
        )
    };
    assert_eq!(describe(restored()), describe(Replica::without_kafka(SETTINGS)));
}

#[test]
fn the_migration_waits_for_the_release_s_transactions_and_then_refuses_all_its_calls_as_an_outage() {
    let replica = restored();
    let schema = &replica.schema;
    let old_pod = replica.sql();
    // What a pod of the release sends: it opens the schema, and then begins with one of these.
    old_pod.run("UPDATE epoch SET server = server()");
    let epoch = old_pod.number("SELECT id FROM epoch");
    let enter = format!("SELECT enter('{schema}', true)");
    let calls = [
        enter.clone(),
        format!("SELECT follow('{schema}', {epoch}, NULL, NULL)"),
        format!("SELECT claim('{schema}', {epoch}, 1)"),
        format!("SELECT advance('{schema}', {epoch}, '{{}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}')"),
    ];
    for call in &calls {
        old_pod.run(call);
    }

    old_pod.run(&format!(
        "BEGIN; {enter}; SET LOCAL idle_in_transaction_session_timeout = 0"
    ));
    let pod = replica.launch();
    until("the new pod has given up once", || {
        pod.process.output().contains("lock timeout")
    });
    // Meanwhile the release's other transactions go on.
    replica.sql().run(&enter);
    assert_eq!(old_pod.number("SELECT version FROM schema_version"), 1);
    old_pod.run("COMMIT");
    pod.wait_until_ready();

    let errors = calls.map(|call| old_pod.try_run(&call).unwrap_err().as_db_error().unwrap().clone());
    // The release blames a task only for the classes 22, 23, 54 and P0.
    assert!(
        errors
            .iter()
            .all(|error| ["55", "42"].contains(&&error.code().code()[..2]))
    );
    assert_mentions(errors[0].message(), &["later release", "upgrade"]);
}

#[test]
fn a_pod_with_other_rules_or_a_command_leaves_the_release_s_schema_as_it_is() {
    let mut replica = restored();
    assert_eq!(replica.run(&["export"]).code, 2);
    assert_eq!(replica.configure("").launch().process.wait().code(), Some(2));
    assert_eq!(replica.sql().number("SELECT version FROM schema_version"), 1);
}

#[test]
#[ignore = "needs the released build: scripts/upgrade runs it"]
fn released_pods_beside_a_new_one_go_stale_but_give_no_wrong_answer_and_lose_nothing() {
    let topic = Arc::new(Topic::new(&shared_brokers(), 4));
    let mut replica = Replica::on(
        &postgres::shared_url(),
        Some(topic.clone()),
        "cache.max_staleness = '20s'",
    );
    replica.binary = released_binary();
    let mut pods = replica.pods::<3>();
    let mut load = Load::start(topic, 4, pods.iter().map(|pod| pod.client.clone()).collect(), 40);
    let replace = |pod: &mut Pod, replica: &Replica| {
        pod.process.signal(Signal::SIGTERM);
        assert!(pod.process.wait().success());
        *pod = replica.launch_on(pod.port);
        pod.wait_until_ready();
    };
    (0..10).for_each(|_| load.flow());

    replica.binary = BINARY.into();
    replace(&mut pods[0], &replica);
    pods[1].get("/count/by-warehouse").having(200).unwrap();
    assert_eq!(pods[1].try_post(cart("refused", 1, "elsewhere")).status, 503);
    // One of the release that starts now never becomes ready.
    replica.binary = released_binary();
    let latecomer = replica.launch();
    replica.binary = BINARY.into();
    for old in [&pods[1], &pods[2], &latecomer] {
        let refusal = eventually(|| {
            load.flow();
            old.get("/count/by-warehouse").having(503)
        });
        assert_mentions(&refusal.text(), &["later release"]);
        old.get("/healthz").having(200).unwrap();
    }
    pods[0].fresh("/count/by-warehouse");

    for pod in &mut pods[1..] {
        replace(pod, &replica);
    }
    load.flow();
    let (events, answers) = load.totals();
    load.finish();
    assert_eq!(replica.dead_letters(), [Value::Null; 0]);
    assert!(pods.iter().all(|pod| pod.metric("audit_differences_total") == 0.0));
    println!("{events} acknowledged events, {answers} answers checked: nothing lost, no promise broken");
}
