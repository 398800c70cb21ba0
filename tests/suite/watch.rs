//! `/watch` on real pods.

use std::io::{Read, Write};
use std::net::TcpStream;

use cart_replica::time::Time;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use crate::harness::sse::Stream;
use crate::harness::{cart, cart_at, deleted, parse_time, seconds, with};
use crate::model::Mirror;
use crate::support::pod::{Pod, Replica};
use crate::support::{until, until_eq};

const W1: &str = "/watch/by-warehouse?warehouse_id=w1";

fn brief((name, data): (String, Value)) -> String {
    let parts = ["cart_id", "warehouse_id", "count", "reason"]
        .map(|part| data.get(part).map(|value| value.to_string().replace('"', "")));
    Vec::from_iter([name].into_iter().chain(parts.into_iter().flatten())).join(" ")
}

#[test]
fn a_stream_gives_a_snapshot_and_then_each_change_with_its_reason() {
    let replica = Replica::without_kafka("events.filter.status = ['active']");
    let [writer, pod] = replica.pods();
    let active = |cart| with(cart, r#""status":"active""#);
    writer.post(
        ["deleted", "filtered", "moved", "homeless"]
            .map(|id| active(cart(id, 1, "w1")))
            .join("\n"),
    );
    writer.post(active(cart("other", 1, "w2")));
    let mut one = Stream::open(&pod, &format!("{W1}&max_staleness=0s"));
    let mut all = Stream::open(&pod, "/watch/by-warehouse");
    assert_eq!(
        one.change(),
        (
            "snapshot".to_owned(),
            pod.get("/get/by-warehouse?warehouse_id=w1").json()
        )
    );
    assert_eq!(
        [(); 3].map(|()| brief(all.change())),
        ["snapshot w1 4", "snapshot w2 1", "synced"]
    );

    let steps = [
        (
            deleted("deleted", 2),
            "remove deleted deleted",
            "remove deleted deleted",
        ),
        (
            with(cart("filtered", 2, "w1"), r#""status":"paid""#),
            "remove filtered filtered",
            "remove filtered filtered",
        ),
        (active(cart("moved", 2, "w2")), "remove moved moved", "upsert moved w2"),
        (
            active(cart("homeless", 2, "w1").replace(r#""w1""#, "null")),
            "remove homeless moved",
            "remove homeless moved",
        ),
        (
            active(cart_at("old", 1, "w1", Time::system() - seconds(7200 - 8))),
            "upsert old w1",
            "upsert old w1",
        ),
    ];
    for (event, in_one, in_all) in steps {
        writer.post(event);
        assert_eq!([brief(one.change()), brief(all.change())], [in_one, in_all]);
    }
    assert_eq!(
        [one.change().1, all.change().1],
        [(); 2].map(|()| json!({"cart_id": "old", "reason": "expired"}))
    );
}

#[test]
fn a_progress_event_comes_after_every_change_that_it_covers() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let (mut stream, mut mirror) = (Stream::open(&pod, W1), Mirror::default());
    for version in 1..=3 {
        pod.post(Vec::from_iter((0..500).map(|id| cart(&id.to_string(), version, "w1"))).join("\n"));
        let acknowledged = Time::system();
        let covering = |(name, data): &(String, Value)| {
            name == "progress" && parse_time(data["as_of"].as_str().unwrap()) > acknowledged
        };
        stream
            .by_ref()
            .take_while(|event| !covering(event))
            .for_each(|(name, data)| mirror.apply(&name, data));
        assert_eq!(
            mirror.carts.values().filter(|cart| cart["version"] == version).count(),
            500
        );
    }
}

fn connect(pod: &Pod) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", pod.port)).unwrap();
    socket.set_read_timeout(Some(seconds(90))).unwrap();
    write!(socket, "GET {W1} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    socket
}

#[test]
fn a_thousand_watchers_all_hear_of_a_change() {
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .unwrap();
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let sockets: Vec<_> = (0..1000).map(|_| connect(&pod)).collect();
    until_eq(|| pod.metric("watchers"), 1000.0);
    pod.post(cart("news", 1, "w1"));
    for socket in sockets {
        let mut lines = std::io::BufRead::lines(std::io::BufReader::new(socket)).map(Result::unwrap);
        assert!(lines.any(|line| line.starts_with(r#"data: {"cart_id":"news""#)));
    }
    until_eq(|| pod.metric("watchers"), 0.0);
}

#[test]
fn a_watcher_that_stops_reading_is_dropped_and_delays_nobody() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let (mut stalled, mut prompt) = (connect(&pod), Stream::open(&pod, W1));
    until_eq(|| pod.metric("watchers"), 2.0);
    assert_eq!(prompt.change().0, "snapshot");

    let (note, mut version) = (format!(r#""note":"{}""#, "x".repeat(200_000)), 0);
    until("the stalled watcher is dropped", || {
        version += 1;
        pod.post(with(cart("c1", version, "w1"), &note));
        assert_eq!(prompt.change().1["version"], version);
        pod.metric("watchers") == 1.0
    });
    let (mut received, mut chunk) = (Vec::new(), vec![0; 1 << 16]);
    while !received.ends_with(b"\r\n0\r\n\r\n") {
        let length = stalled.read(&mut chunk).unwrap();
        assert!(length > 0);
        received.extend(&chunk[..length]);
    }
    assert!(
        received.len() + (2 << 20) < version as usize * 200_000,
        "what it had not read should be thrown away"
    );
}
