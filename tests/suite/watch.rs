//! `/watch` on real pods.

use std::io::{BufRead, BufReader, Read};

use cart_replica::time::Time;
use serde_json::{Value, json};

use crate::harness::sse::Stream;
use crate::harness::{allow_many_files, ask_and_stall, cart, cart_at, deleted, parse_time, seconds, with};
use crate::model::Mirror;
use crate::support::pod::Replica;
use crate::support::process::Signal;
use crate::support::until_eq;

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
    assert_eq!(one.next().unwrap().0, "synced");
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

#[test]
fn a_thousand_watchers_all_hear_of_a_change() {
    allow_many_files();
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let sockets: Vec<_> = (0..1000).map(|_| ask_and_stall(&pod, W1)).collect();
    until_eq(|| pod.metric("watchers"), 1000.0);
    pod.post(cart("news", 1, "w1"));
    for socket in sockets {
        let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
        assert!(lines.any(|line| line.starts_with(r#"data: {"cart_id":"news""#)));
    }
    until_eq(|| pod.metric("watchers"), 0.0);
}

#[test]
fn a_slow_watcher_skips_versions_is_told_only_what_it_has_and_delays_nobody() {
    const CARTS: usize = 40;
    const VERSIONS: i64 = 30;
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let (mut slow, mut prompt) = (Stream::open(&pod, W1), Stream::open(&pod, W1));
    let note = format!(r#""note":"{}""#, "x".repeat(100_000));
    let (mut mirror, mut acknowledged, mut upserts) = (Mirror::default(), Vec::new(), 0);
    // Returns whether it has every version by its own account.
    let mut read_one = |acknowledged: &[Time]| {
        let (name, data) = slow.next().expect("it was dropped");
        upserts += usize::from(name == "upsert");
        let as_of = data.get("as_of").map(|as_of| parse_time(as_of.as_str().unwrap()));
        mirror.apply(&name, data);
        let covered = acknowledged.iter().filter(|&&time| Some(time) < as_of).count() as i64;
        let has_it = |cart: &&Value| cart["version"].as_i64() >= Some(covered);
        assert!(covered == 0 || mirror.carts.values().filter(has_it).count() == CARTS);
        covered == VERSIONS
    };

    for version in 1..=VERSIONS {
        pod.post(Vec::from_iter((0..CARTS).map(|id| with(cart(&id.to_string(), version, "w1"), &note))).join("\n"));
        acknowledged.push(Time::system());
        let changes = prompt.by_ref().filter(|(_, data)| data["version"] == version);
        assert_eq!(changes.take(CARTS).count(), CARTS);
        (0..5).for_each(|_| _ = read_one(&acknowledged));
    }
    while !read_one(&acknowledged) {}
    assert!(upserts < CARTS * VERSIONS as usize / 2, "{upserts}");
}

#[test]
fn a_stream_is_compressed_as_the_client_asks_and_ends_with_its_reason() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let note = format!(r#""note":"{}""#, "x".repeat(200_000));
    let carts = (0..1000).map(|id| cart(&id.to_string(), 1, "w1"));
    pod.post(Vec::from_iter(carts.chain([with(cart("large", 1, "w1"), &note)])).join("\n"));
    let listing = pod.fresh("/get/by-warehouse?warehouse_id=w1").json();

    let mut streams = ["gzip, deflate, br, zstd", "zstd"].map(|offer| {
        let response = pod.request("GET", W1).header("accept-encoding", offer).send().unwrap();
        let encoding = response.headers()["content-encoding"].to_str().unwrap().to_owned();
        assert!(offer.starts_with(&encoding));
        let decoder: Box<dyn Read> = match encoding.as_str() {
            "gzip" => Box::new(flate2::read::GzDecoder::new(response)),
            _ => Box::new(zstd::Decoder::new(response).unwrap()),
        };
        Stream::of(decoder)
    });
    pod.post(cart("news", 1, "w1"));
    for stream in &mut streams {
        assert!(stream.next().unwrap().1 == listing);
        assert_eq!([(); 2].map(|()| brief(stream.change())), ["synced", "upsert news w1"]);
    }
    pod.process.signal(Signal::SIGINT);
    for mut stream in streams {
        assert_eq!(brief(stream.change()), "end shutdown");
        assert!(stream.ends_cleanly());
    }
}
