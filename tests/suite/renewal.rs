//! HTTPS, and secrets that come from files and change while a pod runs.

use std::io::Read;

use cart_replica::config::Config;
use tempfile::TempDir;

use crate::harness::secrets::{SecretFile, certificates};
use crate::harness::{assert_mentions, cart, seconds};
use crate::support::pod::{Pod, Replica, Reply};
use crate::support::postgres::{self, Sql};
use crate::support::process::Signal;
use crate::support::{eventually, until, until_eq};

const COUNT: &str = "/count/by-warehouse?warehouse_id=w1";

fn status_with(pod: &Pod, token: &str) -> u16 {
    Reply::to(pod.request("GET", COUNT).bearer_auth(token)).status
}

fn hang_up_until_it_logs(pod: &Pod, words: &str) {
    pod.process.signal(Signal::SIGHUP);
    until(words, || pod.process.output().contains(words));
}

#[test]
fn tokens_follow_their_file_and_a_withdrawn_one_loses_its_streams() {
    let tokens = SecretFile::holding("\u{feff}s3cr-old\r\ns3cr-kept\r\n");
    let mut replica = Replica::without_kafka("");
    let pod = replica.set("AUTH__READ_FILE", tokens.path()).pod();
    let statuses = || ["s3cr-old", "s3cr-kept", "s3cr-new", ""].map(|token| status_with(&pod, token));
    assert_eq!(statuses(), [200, 200, 401, 401]);
    let watch = |token| {
        pod.request("GET", "/watch/by-warehouse")
            .bearer_auth(token)
            .timeout(seconds(50))
            .send()
            .unwrap()
    };
    let [mut withdrawn, mut kept] = ["s3cr-old", "s3cr-kept"].map(watch);

    tokens.replace("# s3cr-old\ns3cr-kept\ns3cr-new");
    until_eq(statuses, [401, 200, 200, 401]);
    withdrawn.read_to_end(&mut Vec::new()).unwrap();
    // More than it has been sent so far.
    kept.read_exact(&mut [0; 1500]).unwrap();

    tokens.replace("s3cr-kept # a remark\ns3cr-new");
    hang_up_until_it_logs(&pod, "passed over");
    until_eq(statuses, [401, 401, 200, 401]);

    std::fs::remove_file(tokens.path()).unwrap();
    hang_up_until_it_logs(&pod, "none of its tokens works");
    until_eq(statuses, [401; 4]);
    assert!(!pod.process.output().contains("s3cr"));
}

#[test]
fn a_pod_takes_a_new_password_for_postgres_and_closes_the_connections_that_had_the_old() {
    let server = postgres::start("");
    let admin = Sql::connect(&server.url());
    let url = SecretFile::holding(&format!("postgres://shop@127.0.0.1:{}/postgres\n", server.port));
    let password = SecretFile::holding("s3cr:et /1\n");
    let mut replica = Replica::on(&server.url(), None, "");
    admin.run("CREATE ROLE shop LOGIN PASSWORD 's3cr:et /1'");
    admin.run(&format!("CREATE SCHEMA {} AUTHORIZATION shop", replica.schema));
    let pod = replica
        .unset("POSTGRES__URL")
        .set("POSTGRES__URL_FILE", url.path())
        .set("POSTGRES__PASSWORD_FILE", password.path())
        .pod();

    let changed = admin
        .run("ALTER ROLE shop PASSWORD 's3cr-2'; SELECT clock_timestamp()")
        .remove(0);
    password.replace("s3cr-2");
    hang_up_until_it_logs(&pod, "took changed files");
    let older = format!("SELECT count(*) FROM pg_stat_activity WHERE usename = 'shop' AND backend_start < '{changed}'");
    until_eq(|| admin.number(&older), 0);
    pod.post(cart("c1", 1, "w1"));
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    assert!(!pod.process.output().contains("s3cr"));
}

fn text_of(folder: &TempDir, file: &str) -> String {
    std::fs::read_to_string(folder.path().join(file)).unwrap()
}

/// 0 if the pod's certificate is not from this authority. By its address, a client names no server.
fn status_over_tls(pod: &Pod, host: &str, authority: &TempDir) -> u16 {
    let root = reqwest::Certificate::from_pem(text_of(authority, "ca.pem").as_bytes()).unwrap();
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_certs_only([root])
        .tls_danger_accept_invalid_hostnames(host != "localhost");
    Reply::to(
        client
            .build()
            .unwrap()
            .get(format!("https://{host}:{}/readyz", pod.port)),
    )
    .status
}

#[test]
fn a_pod_serves_https_and_its_follower_goes_on_while_the_certificate_and_the_token_change() {
    let (first, second) = (certificates(), certificates());
    let [chain, key, root] =
        ["server.pem", "server.key", "ca.pem"].map(|file| SecretFile::holding(&text_of(&first, file)));
    let token = SecretFile::holding("s3cr-1\n");
    let mut replica = Replica::without_kafka("");
    let pod = replica
        .set("HTTP__TLS_CERT", chain.path())
        .set("HTTP__TLS_KEY", key.path())
        .set("AUTH__READ_FILE", token.path())
        .launch();
    until_eq(|| status_over_tls(&pod, "localhost", &first), 200);
    assert_eq!(status_over_tls(&pod, "127.0.0.1", &first), 200);
    assert_eq!(
        [status_over_tls(&pod, "localhost", &second), pod.get("/readyz").status],
        [0, 0]
    );
    let mut following = Replica::following([], "");
    let follower = following
        .set("UPSTREAM__URL", &format!("https://localhost:{}", pod.port))
        .set("UPSTREAM__CA", root.path())
        .set("UPSTREAM__TOKEN_FILE", token.path())
        .pod();

    chain.replace(&text_of(&second, "server.pem"));
    hang_up_until_it_logs(&pod, "is not the key of");
    assert_eq!(status_over_tls(&pod, "localhost", &first), 200);

    key.replace(&text_of(&second, "server.key"));
    root.replace(&text_of(&second, "ca.pem"));
    token.replace("s3cr-2");
    until_eq(|| status_over_tls(&pod, "localhost", &second), 200);
    assert_eq!(status_over_tls(&pod, "localhost", &first), 0);
    pod.process.signal(Signal::SIGHUP);
    until("the old token's stream has ended", || {
        follower.metric(r#"actor_errors_total{actor="follower"}"#) > 0.0
    });
    eventually(|| follower.get(&format!("{COUNT}&max_staleness=0s")).having(200));
}

#[test]
fn a_file_that_cannot_be_used_is_named_and_never_quoted() {
    let (first, second) = (certificates(), certificates());
    let secret = SecretFile::holding("s3cr");
    let cases = [
        ("auth.read_file = 'ABSENT'", "auth.read_file", "cannot read"),
        (
            "auth = { write = ['s3cr'], write_file = 'SECRET' }",
            "auth.write_file",
            "not both",
        ),
        (
            "postgres.password_file = 'ABSENT'",
            "postgres.password_file",
            "cannot read",
        ),
        ("postgres.url_file = 'SECRET'", "postgres.url_file", "not both"),
        (
            "registry = { url = 'http://127.0.0.1:1', password_file = 'SECRET' }",
            "registry.username",
            "required",
        ),
        (
            "kafka = { brokers = 'localhost:1', properties = { 'sasl.password' = 's3cr', 'sasl.password_file' = 'SECRET' } }",
            "sasl.password",
            "not both",
        ),
        ("http.tls_cert = 'FIRST/server.pem'", "http.tls_key", "required"),
        (
            "http = { tls_cert = 'SECRET', tls_key = 'FIRST/server.key' }",
            "http.tls_cert",
            "PEM",
        ),
        (
            "http = { tls_cert = 'FIRST/server.pem', tls_key = 'SECRET' }",
            "http.tls_key",
            "PEM",
        ),
        (
            "http = { tls_cert = 'FIRST/server.pem', tls_key = 'SECOND/server.key' }",
            "http.tls_key",
            "not the key",
        ),
    ];
    let mut replica = Replica::without_kafka("");
    for (settings, setting, fault) in cases {
        let settings = settings
            .replace("ABSENT", "FIRST/absent")
            .replace("SECRET", secret.path())
            .replace("FIRST", first.path().to_str().unwrap())
            .replace("SECOND", second.path().to_str().unwrap());
        let refused = replica.configure(&settings).run(&["check"]);
        assert!(refused.code == 2 && !refused.stderr.contains("s3cr"), "{refused:?}");
        assert_mentions(&refused.stderr, &[setting, fault]);
    }
}

#[test]
fn an_image_s_own_address_gives_way_to_the_settings() {
    let port = |file: &str| {
        let default = ("CART_REPLICA_DEFAULT_LISTEN".to_owned(), "127.0.0.1:1".to_owned());
        Config::parse(file, [default]).unwrap().http.listen.port()
    };
    assert_eq!([port(""), port("http.listen = '127.0.0.1:2'")], [1, 2]);
}
