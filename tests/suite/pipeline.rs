//! From Kafka and POST to the answers of real pods.

use cart_replica::time::Time;
use fastrand::Rng;

use crate::harness::{assert_mentions, cart, cart_at, deleted, seconds, with};
use crate::model::{SETTINGS, Sent, WAREHOUSES, history, listing, model};
use crate::support::kafka::Message;
use crate::support::pod::{BINARY, Client, Replica, Reply};
use crate::support::process::{Process, Signal};
use crate::support::{eventually, port, until, until_eq};

#[test]
fn three_pods_serve_exactly_the_model_and_a_fourth_is_complete_once_ready() {
    let replica = Replica::with_kafka(3, SETTINGS);
    let pods = replica.pods::<3>();
    until("every pod reads", || {
        pods.iter().all(|pod| pod.metric("assigned_partitions") == 1.0)
    });
    let mut history = history(&mut Rng::with_seed(1), "c", 400, 3000);
    // A posted record has no timestamp but that of its arrival.
    for posted in history.iter_mut().filter(|sent| sent.key.is_none()) {
        posted.time = Time::system();
    }
    let value = |sent: &Sent| Some(sent.state.as_ref()?.json.clone());
    for (part, pod) in history.chunks(100).zip(pods.iter().cycle()) {
        let (published, posted): (Vec<_>, Vec<_>) = part.iter().partition(|sent| sent.source.partition().is_some());
        replica.topic().publish(published.iter().map(|sent| Message {
            partition: sent.source.partition(),
            value: value(sent).map(Into::into),
            millis: Some(sent.time.millis()),
            ..Message::null(sent.key.as_ref().unwrap())
        }));
        pod.post(
            posted
                .iter()
                .filter_map(|sent| value(sent))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    }

    let model = model(&history);
    assert!(model.len() > 100 && model.len() < 400);
    let serves_the_model = |get: &dyn Fn(&str) -> Reply| {
        for warehouse in WAREHOUSES {
            let wanted = listing(
                "warehouse_id",
                warehouse,
                model.values().filter(|cart| cart.warehouse == warehouse),
            );
            assert_eq!(
                get(&format!("/get/by-warehouse?warehouse_id={warehouse}")).text(),
                wanted
            );
        }
        assert_eq!(
            get("/get/by-user?user_id=1").text(),
            listing("user_id", "1", model.values().filter(|cart| cart.user == Some(1)))
        );
        for id in (0..30).map(|number| format!("c{number}")) {
            let reply = get(&format!("/get/by-id?cart_id={id}"));
            assert_eq!(
                (reply.status != 404).then(|| reply.text()),
                model.get(&id).map(|cart| cart.json.clone())
            );
        }
    };
    pods.iter().for_each(|pod| serves_the_model(&|path| pod.fresh(path)));
    let fourth = replica.pod();
    serves_the_model(&|path| fourth.get(path));
    assert!(replica.dead_letters().is_empty());
}

#[test]
fn a_cart_leaves_the_window_with_no_new_event_and_later_leaves_the_store() {
    let replica = Replica::without_kafka("cache.window = '1m'\nstore = { retention = '61s', gc_every = '200ms' }");
    let (pod, sql) = (replica.pod(), replica.sql());
    let written = Time::system() - seconds(55);
    pod.post(
        [
            cart_at("old", 1, "w1", written),
            cart("young", 1, "w1"),
            deleted("gone", 1),
        ]
        .join("\n"),
    );
    assert_eq!(pod.carts_in("w1"), ["old@1", "young@1"]);

    until_eq(|| pod.carts_in("w1"), ["young@1"]);
    assert!(Time::system() >= written + seconds(60));
    assert_eq!(pod.get("/get/by-id?cart_id=old").status, 404);
    assert_eq!(sql.number("SELECT count(*) FROM carts"), 3);

    // As if the retention had passed since they were written.
    sql.run("UPDATE carts SET touched_at = touched_at - interval '62 s' WHERE id <> 'young'");
    let stored = || sql.run("SELECT encode(id, 'escape') FROM carts ORDER BY id");
    until_eq(stored, ["gone", "young"]);
    // A removal outlasts any older state, which may be ten minutes ahead of the clock.
    sql.run("UPDATE carts SET touched_at = touched_at - interval '10 min' WHERE id = 'gone'");
    until_eq(stored, ["young"]);
}

#[test]
fn a_short_retention_empties_the_store_by_itself() {
    let replica = Replica::without_kafka("cache.window = '1s'\nstore = { retention = '2s', gc_every = '200ms' }");
    let pod = replica.pod();
    pod.post(cart("c1", 1, "w1"));
    until_eq(|| pod.metric(r#"rows_collected_total{table="carts"}"#), 1.0);
    assert_eq!(replica.sql().number("SELECT count(*) FROM carts"), 0);
}

#[test]
fn a_newer_state_that_is_outside_the_window_removes_the_cart() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    pod.post(cart("c1", 1, "w1"));
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    pod.post(cart_at("c1", 2, "w1", Time::system() - seconds(3 * 3600)));
    assert!(pod.carts_in("w1").is_empty());
}

#[test]
fn each_event_is_counted_by_its_outcome() {
    let replica = Replica::with_kafka(1, "");
    let (pod, now) = (replica.pod(), Time::system());
    let state = |version, age| cart_at("c1", version, "w1", now - seconds(age));
    replica.topic().publish([Message::new("c1", state(5, 10))]);
    assert_eq!(pod.carts_in("w1"), ["c1@5"]);
    let later = [
        state(4, 20),
        state(3, 0),
        state(5, 10),
        with(state(5, 10), r#""note":1"#),
        "{".to_owned(),
        state(6, 5),
    ];
    replica.topic().publish(later.map(|event| Message::new("c1", event)));
    assert_eq!(pod.carts_in("w1"), ["c1@6"]);
    let outcomes = ["applied", "stale", "regressed", "duplicate", "clash", "refused"];
    until_eq(
        || outcomes.map(|outcome| pod.metric(&format!("events_total{{outcome=\"{outcome}\"}}"))),
        [2.0, 1.0, 1.0, 1.0, 1.0, 1.0],
    );
}

#[test]
fn the_demo_serves_carts_and_leaves_nothing_behind() {
    let (client, scratch) = (Client::at(port()), tempfile::tempdir().unwrap());
    std::fs::set_permissions(&scratch, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let listen = format!("127.0.0.1:{}", client.port);
    let mut demo = Process::start(
        std::process::Command::new(BINARY)
            .args(["demo", "--listen", &listen])
            .env("TMPDIR", scratch.path()),
    );
    until("it says what to do", || demo.output().contains("Ctrl-C"));
    assert_mentions(&demo.output(), &[&client.url("/"), "curl"]);
    assert!(!client.carts_in("riverside").is_empty());

    let cluster = std::fs::read_dir(&scratch).unwrap().next().unwrap().unwrap().path();
    let lock_file = std::fs::read_to_string(cluster.join("data/postmaster.pid")).unwrap();
    let postgres = format!("127.0.0.1:{}", lock_file.lines().nth(3).unwrap());
    eventually(|| std::net::TcpStream::connect(&postgres));
    demo.signal(Signal::SIGINT);
    assert!(demo.wait().success());
    assert!(std::net::TcpStream::connect(&postgres).is_err());
    assert_eq!(std::fs::read_dir(&scratch).unwrap().count(), 0);
}
