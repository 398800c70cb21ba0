//! `Replica-As-Of`, and the refusal to answer from a state that is too old.

use cart_replica::time::Time;

use crate::harness::sse::Stream;
use crate::harness::{as_of, assert_mentions, cart, cart_at, message, seconds, serve_with_wrong_clock};
use crate::support::kafka::{Topic, shared_brokers};
use crate::support::pod::Replica;
use crate::support::{eventually, postgres, until, until_eq};

const COUNT: &str = "/count/by-warehouse?warehouse_id=w1";

#[test]
fn zero_staleness_reads_your_own_writes_on_any_pod() {
    let replica = Replica::with_kafka(2, "");
    let pods = replica.pods::<2>();
    until("both read", || {
        pods.iter().all(|pod| pod.metric("assigned_partitions") == 1.0)
    });
    for version in 1..=40 {
        match version % 2 {
            0 => pods[0].post(cart("c1", version, "w1")),
            _ => replica.topic().publish([message("c1", version, "w1")]),
        }
        let written = Time::system();
        let reply = pods[version as usize / 2 % 2]
            .get("/get/by-id?cart_id=c1&max_staleness=0s")
            .having(200)
            .unwrap();
        assert_eq!(reply.json()["version"], version);
        assert!(as_of(&reply) >= written);
    }
}

#[test]
fn the_as_of_time_moves_on_an_idle_topic_and_stops_when_any_stage_stops() {
    let replica = Replica::with_kafka(1, "cache.max_staleness = '2s'");
    let pod = replica.pod();
    for (version, stage) in (1..).zip([
        "reader",
        "enqueuer",
        "worker",
        "writer",
        "refresher",
        "cache_writer",
        "prober",
    ]) {
        let idle = Time::system();
        until("it moves by itself", || {
            pod.get(COUNT).having(200).is_ok_and(|reply| as_of(&reply) > idle)
        });

        let hang = pod.sabotage(stage, "hang");
        // A turn that was under way may still carry an event through, so they keep coming.
        let refusal = eventually(|| {
            replica.topic().publish([message("c1", version, "w1")]);
            pod.get(COUNT).having(503)
        });
        assert_mentions(&refusal.text(), &["stale", "max_staleness"]);
        assert_eq!(refusal.header("retry-after"), "1");
        assert!(pod.metric("staleness_seconds") > 2.0);
        assert_eq!(
            [
                pod.get("/readyz").status,
                pod.get("/readyz?max_staleness=1s").status,
                pod.get("/healthz").status
            ],
            [200, 503, 200]
        );
        pod.get(&format!("{COUNT}&max_staleness=1h")).having(200).unwrap();

        std::fs::remove_file(hang).unwrap();
        assert_eq!(pod.carts_in("w1"), [format!("c1@{version}")]);
    }
}

#[test]
fn a_generous_client_keeps_reading_through_an_outage_while_carts_go_on_expiring() {
    let server = postgres::start("");
    let replica = Replica::on(&server.url(), None, "cache = { window = '1m', max_staleness = '2s' }");
    let pod = replica.pod();
    pod.post(
        [
            cart_at("leaving", 1, "w1", Time::system() - seconds(52)),
            cart("staying", 1, "w1"),
        ]
        .join("\n"),
    );
    assert_eq!(pod.carts_in("w1").len(), 2);
    let watch = Stream::open(&pod, "/watch/by-warehouse");
    server.run("pg_ctl", &["stop", "--mode=immediate"]).unwrap();

    eventually(|| pod.get(COUNT).having(503));
    assert_eq!(pod.try_post(cart("lost", 1, "w1")).status, 503);
    let began = Time::system();
    assert!(
        watch.last().unwrap() == ("end".to_owned(), serde_json::json!({"reason": "stale"}))
            && Time::system() < began + seconds(60),
        "the stream should end by itself"
    );
    until_eq(
        || pod.get(&format!("{COUNT}&max_staleness=24h")).json()["count"].clone(),
        1,
    );
    pod.get("/healthz").having(200).unwrap();
    assert!(
        pod.process.output().lines().count() < 30,
        "each retry is logged: {}",
        pod.process.output()
    );
}

#[test]
fn a_pod_is_not_ready_until_its_topic_exists() {
    let replica = Replica::on(
        &postgres::shared_url(),
        Some(Topic::named(&shared_brokers()).into()),
        "",
    );
    let pod = replica.launch();
    until("it names the cause", || pod.process.output().contains("Unknown topic"));
    assert_eq!(
        [
            pod.get("/readyz").status,
            pod.get(COUNT).status,
            pod.get("/watch/by-warehouse").status
        ],
        [503; 3]
    );
    until("so do its answers", || pod.get(COUNT).text().contains("Unknown topic"));
    replica.topic().create(1);
    pod.wait_until_ready();
}

#[test]
fn a_pod_whose_clock_is_hours_off_gives_the_same_answers() {
    for offset in ["+5h", "-5h"] {
        // libfaketime stops librdkafka's timers, so this pod runs without Kafka.
        let replica = Replica::without_kafka("");
        let (_pod, client) = serve_with_wrong_clock(&replica, offset);
        client.wait_until_ready();
        replica.pod().post(cart("c1", 1, "w1"));
        client.post(
            [
                cart("c2", 1, "w1"),
                cart_at("expired", 1, "w1", Time::system() - seconds(3 * 3600)),
            ]
            .join("\n"),
        );
        assert_eq!(client.carts_in("w1"), ["c1@1", "c2@1"]);

        let reply = client.get(COUNT).having(200).unwrap();
        let own = jiff::fmt::rfc2822::parse(reply.header("date"))
            .unwrap()
            .timestamp()
            .as_second();
        assert!(
            (own as f64 - as_of(&reply).seconds()).abs() > 4.0 * 3600.0,
            "the pod's clock should be off"
        );
        assert!(Time::system().since(as_of(&reply)) < seconds(120));
    }
}

#[test]
fn a_probe_from_before_postgres_s_clock_stepped_back_vouches_for_nothing() {
    let replica = Replica::with_kafka(1, "");
    let (pod, sql) = (replica.pod(), replica.sql());
    let [reader, prober] = ["reader", "prober"].map(|actor| pod.hang(actor));
    sql.run("INSERT INTO probes SELECT incarnation, now() + interval '1 hour', '{0}' FROM topics");
    replica.topic().publish([message("c1", 1, "w1")]);
    pod.get(&format!("{COUNT}&max_staleness=0s")).having(503).unwrap();

    [reader, prober]
        .into_iter()
        .for_each(|hang| std::fs::remove_file(hang).unwrap());
    assert_eq!(pod.carts_in("w1"), ["c1@1"]);
    assert_eq!(sql.number("SELECT count(*) FROM probes WHERE at > now()"), 0);
}
