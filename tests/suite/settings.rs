//! The settings file and the environment.

use std::process::Command;

use cart_replica::config::Config;

use crate::harness::assert_mentions;
use crate::support::pod::{BINARY, Finished};

fn run(command: &str, file: &[u8], environment: &[(&str, &str)]) -> Finished {
    let path = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&path, file).unwrap();
    Finished::of(
        Command::new(BINARY)
            .args([command, "--config"])
            .arg(path.path())
            .envs(environment.iter().copied()),
        b"",
    )
}

#[test]
fn check_prints_the_routes_with_no_database() {
    let routes = run("check", b"indexes.zone = 'position.zone'", &[]).success();
    assert_mentions(
        &routes,
        &[
            "GET /get/by-zone?position_zone=",
            "GET /count/by-zone",
            "GET /watch/by-zone",
            "/get/by-id?cart_id=",
            "POST /events",
        ],
    );
    assert!(!routes.contains("warehouse"));
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let text = "\u{feff}# Зоны\r\n[indexes]\r\nzone = \"zone\"\r\n";
    for file in [
        text.into(),
        Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)),
    ] {
        assert_mentions(&run("check", &file, &[]).success(), &["/get/by-zone"]);
    }
}

#[test]
fn the_environment_overrides_the_file() {
    let environment = [
        ("CART_REPLICA_CACHE__WINDOW", "30m"),
        ("CART_REPLICA_AUTH__READ", "one, two"),
        ("CART_REPLICA_POSTGRES__POOL_SIZE", "3"),
        ("CART_REPLICA_KAFKA__PROPERTIES__SASL_PASSWORD", "1,2"),
        ("CART_REPLICA_EVENTS__FILTER__STATUS", "active,7"),
        ("CART_REPLICA_INDEXES__ZONE", "zone.id"),
        ("CART_REPLICA_PORT", "tcp://127.0.0.1:80"),
        ("CART_REPLICA_SERVICE_HOST", "127.0.0.1"),
    ];
    let file = "cache.window = '1h'\n[kafka]\nbrokers = 'localhost:1'\nproperties = { sasl.username = 'u', 'fetch.min.bytes' = 2 }";
    let config = Config::parse(
        file,
        environment.map(|(name, value)| (name.to_owned(), value.to_owned())),
    )
    .unwrap();
    assert_eq!(
        (config.cache.window.as_secs(), config.auth.read.get().join(" ")),
        (1800, "one two".to_owned())
    );
    assert_eq!(
        format!("{:?}", config.kafka.as_ref().unwrap().credentials.properties),
        r#"{"fetch.min.bytes": "2", "sasl.password": "1,2", "sasl.username": "u"}"#
    );
    let rules = config.rules().record();
    assert_eq!(
        (rules["events.filter"].to_string(), &rules["indexes.zone"]),
        (r#"{"status":["7","active"]}"#.to_owned(), &"zone.id".into())
    );
}

#[test]
fn a_wrong_setting_is_named_with_status_2_and_no_secret() {
    let cases = [
        ("cache.windw = '1h'", "cache.windw"),
        ("[cash]", "cash"),
        ("events.indexes = 1", "events.indexes"),
        ("cache.window = 7200", "cache.window"),
        ("cache.window = '0s'", "cache.window"),
        ("cache.window = '7h'", "store.retention"),
        ("http.listen = '8080'", "http.listen"),
        ("http.listen = '0.0.0.0:8080'", "[auth]"),
        ("auth.read = 'SECRET'", "auth.read"),
        ("auth.read = ['SECRET with spaces']", "auth.read"),
        ("[auth]\nread = [\n\"SECRET=,\n]", "line 3"),
        ("kafka.properties.'group.instance.id' = 'one'", "group.instance.id"),
        ("auth.write = ['']", "auth.write"),
        ("auth.open = ['SECRET']", "auth.open"),
        ("[postgres]\nurl = \"postgres://u:SECRET@db", "line 2, at `url`"),
        ("postgres.url = 'host=db password=my SECRET port=1'", "postgres.url"),
        ("postgres.url = 'postgres://u:SECRET@db:port/carts'", "postgres.url"),
        ("postgres.url = 'postgres://u:a/b?SECRET=x@db/carts'", "postgres.url"),
        ("postgres.url = 'postgres://u:SECRET@db/carts?sslmode=on'", "sslmode"),
        (
            "postgres.url = 'postgres://u:SECRET@db/carts?ssl_mode=require'",
            "ssl_mode",
        ),
        ("postgres.schema = 'a\"b'", "postgres.schema"),
        ("postgres.pool_size = 0", "postgres.pool_size"),
        ("kafka.brokers = ''", "kafka.brokers"),
        ("kafka.start = 'latest'", "kafka.start"),
        ("kafka.properties.'sasl.pasword' = 'SECRET'", "sasl.pasword"),
        (
            "kafka.properties.'sasl.jaas.config' = 'password=SECRET'",
            "sasl.jaas.config",
        ),
        (
            "kafka.properties.'isolation.level' = 'read_uncommitted'",
            "isolation.level",
        ),
        (
            "kafka.properties.'topic.auto.offset.reset' = 'latest'",
            "auto.offset.reset",
        ),
        ("kafka.properties.'group.id' = 'mine'", "group.id"),
        ("events.format = 'avro'", "events.format"),
        ("events.id = 'a..b'", "events.id"),
        ("events.timezone = 'Mars/Olympus'", "events.timezone"),
        ("events.filter.status = []", "events.filter.status"),
        ("indexes.id = 'x'", "indexes.id"),
        ("indexes.'a/b' = 'x'", "indexes.a/b"),
        ("indexes.n = 'within'", "indexes.n"),
    ];
    for (file, name) in cases {
        let Finished { code, stderr, .. } = run("check", file.as_bytes(), &[]);
        assert!(
            code == 2 && stderr.contains(name) && !stderr.contains("SECRET"),
            "{file}: {code} {stderr}"
        );
    }
    for (command, variable, name) in [
        ("check", "CART_REPLICA_CACHE__WINDW", "cache.windw"),
        ("serve", "UNRELATED", "postgres.url"),
    ] {
        let Finished { code, stderr, .. } = run(command, b"", &[(variable, "1h")]);
        assert!(code == 2 && stderr.contains(name), "{stderr}");
    }
}

#[test]
fn serve_refuses_kafka_properties_that_do_not_work_together() {
    let file = "kafka = { brokers = '127.0.0.1:1', properties = { security.protocol = 'SASL_SSL', sasl.mechanism = 'SCRAM-SHA-256' } }";
    let Finished { code, stderr, .. } = run("serve", file.as_bytes(), &[]);
    assert!(code == 2 && stderr.contains("sasl.password"), "{stderr}");
}
