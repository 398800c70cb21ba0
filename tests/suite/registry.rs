//! A registry that is away, slow or refuses, and ids that it lacks. A gate before the real one makes it so.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::harness::secrets::{SecretFile, assert_cannot_connect, certificates};
use crate::harness::serializers::{Written, serialize};
use crate::harness::stub::{Answer, Request, Stub};
use crate::harness::{assert_mentions, cart, seconds};
use crate::support::kafka::Message;
use crate::support::pod::{Pod, Replica};
use crate::support::process::Signal;
use crate::support::registry::{shared_registry, web};
use crate::support::{eventually, unique_name, until, until_eq};

/// `shop:s3cr@t`.
const SIGNED_IN: &str = "Basic c2hvcDpzM2NyQHQ=";
/// Confluent's later registries also know a schema by a GUID. The gate makes them from the ids.
const GUID_START: &str = "00000000-0000-0000-0000-";

#[derive(Clone, Copy, Debug, Default)]
enum Mood {
    #[default]
    Open,
    NeedsPassword,
    Down,
    Failing,
    /// Like a web server that is no registry.
    Lost,
    Slow(u64),
    Forgetful,
}

#[derive(Default)]
struct Shared {
    mood: Mood,
    asked: Vec<String>,
}

struct Gate {
    stub: Stub,
    shared: Arc<Mutex<Shared>>,
}

impl Gate {
    fn new(certificates: Option<&Path>) -> Self {
        let shared = Arc::new(Mutex::new(Shared::default()));
        let inner = shared.clone();
        let stub = Stub::serve(certificates, move |request| {
            inner.lock().asked.push(request.path.clone());
            let mood = inner.lock().mood;
            answer(mood, request)
        });
        Self { stub, shared }
    }

    fn turn(&self, mood: Mood) {
        self.shared.lock().mood = mood;
    }

    fn replica(&self, settings: &str) -> Replica {
        Replica::with_kafka(1, &format!("registry.url = '{}'\n{settings}", self.stub.url))
    }
}

fn answer(mood: Mood, request: Request) -> Answer {
    match mood {
        Mood::Down => return None,
        Mood::Failing => return Some((500, "{}".to_owned())),
        Mood::Lost => return Some((404, r#"{"error_code":404}"#.to_owned())),
        Mood::Forgetful => return Some((404, r#"{"error_code":40403}"#.to_owned())),
        Mood::NeedsPassword if request.authorization != SIGNED_IN => return Some((401, "{}".to_owned())),
        Mood::Slow(delay) => std::thread::sleep(seconds(delay)),
        Mood::Open | Mood::NeedsPassword => {}
    }
    let url = shared_registry().to_owned() + &request.path.replace(&format!("guids/{GUID_START}"), "ids/");
    let onward = match request.body.is_empty() {
        true => web().get(url),
        false => web()
            .post(url)
            .header("Content-Type", "application/json")
            .body(request.body),
    };
    let reply = onward.send().unwrap();
    let status = reply.status().as_u16();
    let mut body: Value = reply.json().unwrap();
    if let Some(id) = body["id"].as_i64() {
        body["guid"] = format!("{GUID_START}{id:012}").into();
    }
    Some((status, body.to_string()))
}

/// Each has a schema of its own.
fn job(id: &str) -> Value {
    let field = |name, kind| json!({"name": name, "type": kind});
    let fields = [
        field("cart_id", "string"),
        field("version", "long"),
        field("updated_at", "long"),
        field("warehouse_id", "string"),
    ];
    let schema = json!({"type": "record", "name": unique_name(), "fields": fields});
    let now = cart_replica::time::Time::system().millis();
    json!({"format": "avro", "schema": schema.to_string(), "data": {"cart_id": id, "version": 1, "updated_at": now, "warehouse_id": "w1"}})
}

fn assert_blames_the_registry(pod: &Pod, words: &str) {
    eventually(|| {
        let detail = pod.get("/count/by-warehouse").having(503)?.json()["detail"].to_string();
        let is_named = detail.contains("behind: Registry") && detail.contains(words);
        is_named.then_some(()).ok_or(detail)
    });
}

#[test]
fn a_registry_that_fails_in_any_way_makes_the_pod_stale_and_no_dead_letter() {
    let gate = Gate::new(None);
    let [known, waiting @ ..]: [Written; 6] =
        serialize(shared_registry(), ["known", "c0", "c1", "c2", "c3", "c4"].map(job));
    let replica = gate.replica("cache.max_staleness = '2s'");
    replica.topic().publish([known.under("known")]);
    let pod = replica.pod();
    let moods = [
        (Mood::Down, "cannot be reached"),
        (Mood::NeedsPassword, "refuses the credentials"),
        (Mood::Failing, "answers 500"),
        (Mood::Lost, "registry.url"),
        (Mood::Slow(9), "does not answer in time"),
    ];
    for (nth, (mood, words)) in moods.into_iter().enumerate() {
        gate.turn(mood);
        // A schema that it has needs no registry.
        replica.topic().publish([known.under("known")]);
        assert_eq!(pod.carts_in("w1").len(), 1 + nth);

        replica.topic().publish([waiting[nth].under("new")]);
        assert_blames_the_registry(&pod, words);
        pod.post(cart(&format!("posted-{nth}"), 1, "w2"));
        until_eq(
            || replica.sql().number("SELECT count(*) FROM carts"),
            2 * nth as i64 + 2,
        );
        pod.get("/healthz").having(200).unwrap();

        gate.turn(if nth == 0 { Mood::Slow(3) } else { Mood::Open });
        assert_eq!(pod.carts_in("w1").len(), 2 + nth, "{mood:?}");
    }
    assert!(replica.dead_letters().is_empty() && pod.metric("registry_errors_total") >= 5.0);
}

#[test]
fn a_schema_is_fetched_once_whether_its_id_is_in_the_prefix_or_in_a_header() {
    let gate = Gate::new(None);
    let in_header = |mut job: Value| {
        job["in_header"] = true.into();
        job
    };
    let key = json!({"format": "avro", "side": "key", "schema": r#"{"type":"string"}"#, "data": "gone"});
    let proto = r#"syntax = "proto3"; message First {} message Cart { string cart_id = 1; int32 version = 2; int64 updated_at = 3; string warehouse_id = 4; }"#;
    let protobuf = json!({"format": "protobuf", "schema": proto, "message": "Cart", "data": job("protobuf")["data"]});
    let jobs = [
        job("prefix"),
        in_header(job("header")),
        in_header(protobuf),
        in_header(key),
    ];
    let [prefix, header, protobuf, key] = serialize(&gate.stub.url, jobs);
    gate.shared.lock().asked.clear();

    let replica = gate.replica("");
    let pod = replica.pod();
    for _ in 0..5 {
        let number_as_key = Message::new(42_i64.to_be_bytes(), &prefix.bytes);
        let gone = Message::new("gone", cart("gone", 1, "w1"));
        replica.topic().publish([
            number_as_key,
            header.under("header"),
            protobuf.under("protobuf"),
            gone,
            key.with(None),
        ]);
        assert_eq!(pod.carts_in("w1"), ["header@1", "prefix@1", "protobuf@1"]);
    }
    let asked = gate.shared.lock().asked.clone();
    assert_eq!(
        (asked.len(), asked.iter().filter(|path| path.contains("guids")).count()),
        (4, 3),
        "{asked:?}"
    );
}

#[test]
fn only_what_the_registry_lacks_or_cannot_have_written_is_refused_and_a_replay_asks_again() {
    let gate = Gate::new(None);
    let [first, late] = serialize(shared_registry(), ["first", "late"].map(job));
    let replica = gate.replica("");
    let unknown_id = [&[0, 0x7f, 0, 0, 1], &first.bytes[5..]].concat();
    let unknown_guid = [&[1; 17], &first.bytes[5..]].concat();
    replica.topic().publish([
        Message::new(&unknown_id, &first.bytes),
        Message::new("k", &unknown_id),
        Message::new("k", unknown_guid),
        Message::new("k", &first.bytes[..9]),
    ]);
    let pod = replica.pod();
    assert_eq!(pod.carts_in("w1"), ["first@1"]);
    let causes = Vec::from_iter(replica.dead_letters().iter().map(|letter| letter["cause"].to_string()));
    assert_eq!(causes.len(), 3);
    assert_mentions(&causes[0], &["lacks", "registry.url", "2130706433"]);
    assert_mentions(&causes[1], &["lacks", "01010101-"]);
    assert_mentions(&causes[2], &["not the Avro that its schema describes"]);

    gate.turn(Mood::Forgetful);
    replica
        .topic()
        .publish([late.under("late"), Message::null(&unknown_id)]);
    until("it is refused", || replica.dead_letters().len() == 4);
    gate.turn(Mood::Open);
    replica.run(&["dead-letters", "replay", "4"]).success();
    assert_eq!(pod.carts_in("w1"), ["late@1"]);
}

#[test]
fn a_registry_is_reached_over_tls_with_a_password_that_is_never_shown() {
    let certificates = certificates();
    let gate = Gate::new(Some(certificates.path()));
    gate.turn(Mood::NeedsPassword);
    let [written] = serialize(shared_registry(), [job("c1")]);
    let mut replica = gate.replica("log.level = 'debug'\nregistry.username = 'shop'");
    replica.topic().publish([written.under("c1")]);
    let ca = |name: &str| certificates.path().join(name).display().to_string();

    replica
        .set("REGISTRY__PASSWORD", "s3cr@t")
        .set("REGISTRY__CA", &ca("other.pem"));
    assert_cannot_connect(&replica, "certificate verify failed");
    replica
        .set("REGISTRY__PASSWORD", "s3cr-wrong")
        .set("REGISTRY__CA", &ca("ca.pem"));
    assert_cannot_connect(&replica, "refuses the credentials");
    assert_eq!(
        replica.set("REGISTRY__PASSWORD", "s3cr@t").pod().carts_in("w1"),
        ["c1@1"]
    );

    // Confluent's clients also take several URLs, and credentials in them.
    let signed_in = gate.stub.url.replace("//", "//shop:s3cr%40t@");
    let urls = format!("https://127.0.0.1:{}, {signed_in}/", crate::support::port());
    let mut other = Replica::on(&crate::support::postgres::shared_url(), replica.topic.clone(), "");
    let pod = other
        .set("REGISTRY__URL", &urls)
        .set("REGISTRY__CA", &ca("ca.pem"))
        .pod();
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    let settings = other.run(&["init"]).success();
    assert!(settings.contains(r#"username = "shop""#) && !(settings + &pod.process.output()).contains("s3cr"));
}

#[test]
fn records_wait_for_the_registry_until_its_password_s_file_is_mended() {
    let gate = Gate::new(None);
    let password = SecretFile::holding("s3cr-old\n");
    let mut replica = gate.replica("registry.username = 'shop'");
    let pod = replica.set("REGISTRY__PASSWORD_FILE", password.path()).pod();

    gate.turn(Mood::NeedsPassword);
    let [written] = serialize(shared_registry(), [job("c1")]);
    replica.topic().publish([written.under("c1")]);
    until("it is refused", || {
        pod.process.output().contains("refuses the credentials")
    });
    password.replace("s3cr@t\n");
    pod.process.signal(Signal::SIGHUP);
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
}
