//! Metrics, dashboards, alerts, logs and the API's description, checked by the tools that read them.

use std::process::Command;

use serde_json::Value;

use crate::harness::load::Load;
use crate::harness::{assert_mentions, cart, with};
use crate::support::pod::{BINARY, Client, Finished, Replica, Reply};
use crate::support::process::Process;
use crate::support::{ROOT, eventually, port};

fn tool(program: &str, arguments: &[&str], input: &[u8]) -> String {
    Finished::of(Command::new(program).args(arguments).current_dir(ROOT), input).success()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

fn panels() -> Vec<Value> {
    let dashboard: Value = serde_json::from_str(&read("grafana/dashboards/cart-replica.json")).unwrap();
    dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|panel| panel["type"] != "row")
        .cloned()
        .collect()
}

/// The names of our metrics in a query or a page.
fn metrics_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("cart_replica_"))
}

#[test]
fn every_metric_exists_from_the_start_is_documented_and_passes_promtool() {
    let mut replica = Replica::without_kafka("");
    let pod = replica
        .set("POSTGRES__URL", &format!("postgres://nobody@127.0.0.1:{}/none", port()))
        .launch();
    let at_zero = [
        "last_event_timestamp_seconds",
        r#"events_total{outcome="regressed"}"#,
        r#"consumer_lag_records{partition="0"}"#,
        "queue_tasks",
        "queue_oldest_seconds",
        "dead_letters",
        "cache_entries",
        "cache_bytes",
        r#"answer_cache_requests_total{result="hit"}"#,
        r#"actor_restarts_total{actor="reader"}"#,
        r#"http_request_duration_seconds_count{route="/get/by-warehouse",status="200"}"#,
    ];
    at_zero.iter().for_each(|series| assert_eq!(pod.metric(series), 0.0));
    pod.get("/secret-path?warehouse_id=secret");
    let exposition = pod.get("/metrics").text();
    assert!(!exposition.contains("secret"));
    tool("promtool", &["check", "metrics"], exposition.as_bytes());

    let manual = read("docs/monitoring.md");
    let names = exposition
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE cart_replica_")?.split(' ').next());
    names
        .filter(|name| !name.starts_with("process_"))
        .for_each(|name| assert!(manual.contains(&format!("`{name}")), "{name} is not documented"));
}

#[test]
fn the_alerts_pass_their_cases_and_each_has_a_section_in_the_runbook() {
    tool("promtool", &["test", "rules", "grafana/alerts.test.yml"], b"");
    tool("promtool", &["check", "config", "deploy/prometheus.yml"], b"");
    let (rules, cases, runbook) = (
        read("grafana/alerts.yml"),
        read("grafana/alerts.test.yml"),
        read("docs/operations.md"),
    );
    let alerts: Vec<_> = rules
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- alert: "))
        .collect();
    assert!(alerts.len() >= 8);
    alerts.iter().for_each(|alert| {
        assert!(
            cases.contains(alert) && runbook.contains(&format!("### {alert}\n")),
            "{alert}"
        );
    });
}

#[test]
fn the_dashboard_is_what_grafana_s_sdk_builds_and_every_panel_has_a_unit_and_a_description() {
    let built = tool(&format!("{ROOT}/target/venv/bin/python"), &["grafana/build.py"], b"");
    assert!(
        built == read("grafana/dashboards/cart-replica.json"),
        "run grafana/build.py again"
    );
    for panel in panels() {
        assert!(
            [&panel["description"], &panel["fieldConfig"]["defaults"]["unit"]]
                .iter()
                .all(|text| text.as_str().is_some_and(|text| !text.is_empty()))
        );
    }
}

#[test]
fn with_two_loaded_pods_every_panel_has_data_and_every_alert_evaluates() {
    let replica = Replica::with_kafka(2, "");
    let (pods, folder, prometheus) = (replica.pods::<2>(), tempfile::tempdir().unwrap(), Client::at(port()));
    let mut load = Load::start(
        replica.topic.clone().unwrap(),
        2,
        pods.iter().map(|pod| pod.client.clone()).collect(),
        30,
    );
    let settings = format!(
        "global: {{ scrape_interval: 1s, evaluation_interval: 1s }}\nrule_files: [{ROOT}/grafana/alerts.yml]\n\
         scrape_configs: [{{ job_name: carts, static_configs: [{{ targets: ['127.0.0.1:{}', '127.0.0.1:{}'] }}] }}]",
        pods[0].port, pods[1].port
    );
    std::fs::write(folder.path().join("prometheus.yml"), settings).unwrap();
    let arguments = [
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address=127.0.0.1:{}", prometheus.port),
    ];
    let _prometheus = Process::start(Command::new("prometheus").args(arguments).current_dir(&folder));
    let has_data = |query: &str| {
        let query = query
            .replace("$job", "carts")
            .replace("$pod", ".*")
            .replace("$__rate_interval", "1m");
        eventually(|| {
            let reply = Reply::to(prometheus.request("GET", "/api/v1/query").query(&[("query", &query)]));
            assert!(![400, 422].contains(&reply.status), "{query}: {}", reply.text());
            let answer = reply.having(200)?.json();
            answer["data"]["result"]
                .as_array()
                .unwrap()
                .iter()
                .any(|series| series["value"][1] != "NaN")
                .then_some(())
                .ok_or(format!("{query} is empty"))
        });
    };

    let panels = panels();
    assert!(panels.len() > 30);
    panels
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap())
        .for_each(|target| has_data(target["expr"].as_str().unwrap()));
    let rules = eventually(|| {
        let rules = prometheus.get("/api/v1/rules").json()["data"]["groups"][0]["rules"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        if !rules.is_empty() && rules.iter().all(|rule| rule["health"] == "ok") {
            Ok(rules)
        } else {
            Err(rules)
        }
    });
    for rule in rules {
        metrics_in(rule["query"].as_str().unwrap()).for_each(has_data);
        assert_ne!(rule["state"], "firing", "{rule}");
    }
    load.finish();
}

#[test]
fn logs_are_json_by_a_setting() {
    let replica = Replica::without_kafka("log.format = 'json'");
    let log = replica.pod().process.output();
    let messages: Vec<_> = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["message"].to_string())
        .collect();
    assert_eq!(messages[..2], [r#""listening""#, r#""loaded the window""#]);
}

#[test]
fn the_settings_that_ship_with_the_project_load() {
    for file in ["deploy/compose.toml", "examples/replica.toml"] {
        let mut command = Command::new(BINARY);
        command
            .args(["check", "--config", file])
            .current_dir(ROOT)
            .env("CART_REPLICA_AUTH__READ", "token");
        assert_mentions(&Finished::of(&mut command, b"").success(), &["/get/by-warehouse"]);
    }
    let manual = read("docs/settings.md");
    let examples: Vec<_> = manual
        .split("```toml\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
        .collect();
    assert!(
        !examples.is_empty()
            && examples
                .iter()
                .all(|example| cart_replica::config::Config::parse(example, []).is_ok())
    );
}

#[test]
fn schemathesis_finds_the_server_true_to_its_openapi_document() {
    let replica = Replica::without_kafka(
        "events.sum = ['total']\nindexes = { warehouse = 'warehouse_id', zone = 'zone.id' }\nauth = { read = ['t'], write = ['t'] }",
    );
    let (pod, folder) = (replica.pod(), tempfile::tempdir().unwrap());
    let state = with(cart("0", 1, "0"), r#""total":1.50,"zone":{"id":0}"#);
    Reply::to(
        pod.request("POST", "/events")
            .bearer_auth("t")
            .header("content-type", "application/json")
            .body(state),
    )
    .having(202)
    .unwrap();
    let mut command = Command::new(format!("{ROOT}/target/venv/bin/schemathesis"));
    command.current_dir(&folder).args([
        "run",
        &pod.url("/openapi.json"),
        "--header=Authorization: Bearer t",
        "--seed=1",
        "--max-examples=25",
    ]);
    // A stream never ends. And no schema can say which events and time spans are valid, so the server may refuse one that fits.
    command.args([
        "--exclude-path-regex=^/watch",
        "--checks=all",
        "--exclude-checks=positive_data_acceptance",
    ]);
    let report = Finished::of(&mut command, b"").success();
    let tested = report
        .split_once("Tested: ")
        .unwrap()
        .1
        .split_whitespace()
        .next()
        .unwrap();
    let routes = replica.run(&["check"]).success();
    // It does not test the route that it took the document from.
    let wanted = routes
        .lines()
        .filter(|route| !route.contains("/watch") && !route.contains("/openapi.json"));
    assert_eq!(tested.parse(), Ok(wanted.count()), "{report}");
}
