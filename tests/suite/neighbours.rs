//! Heavy clients hold up no others. How long a light read then takes is for the benchmark to say.

use std::io::{Read, Write};

use crate::harness::sse::Stream;
use crate::harness::{ask_and_stall, assert_mentions, cart, with};
use crate::support::pod::{Replica, Reply};
use crate::support::{eventually, until};

#[test]
fn a_large_answer_is_one_state_however_slowly_it_is_read_while_writes_and_other_reads_go_on() {
    const LARGE: &str = "/get/by-warehouse?warehouse_id=large";
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let note = format!(r#""note":"{}""#, "x".repeat(5000));
    // Far more than the sockets' buffers take.
    let carts = |version| Vec::from_iter((1000..5000).map(|id| with(cart(&id.to_string(), version, "large"), &note)));
    let body = |carts: &[String]| {
        format!(
            r#"{{"warehouse_id":"large","count":4000,"carts":[{}]}}"#,
            carts.join(",")
        )
    };

    let mut stalled = Vec::new();
    for version in 1..=3 {
        let carts = carts(version);
        pod.post(carts.join("\n"));
        pod.post(cart("small", version, "w1"));
        assert_eq!(pod.carts_in("w1"), [format!("small@{version}")]);
        for _ in 0..2 {
            stalled.push((pod.request("GET", LARGE).send().unwrap(), body(&carts)));
        }
    }
    let latest = stalled[5].1.clone();
    for (response, wanted) in stalled {
        assert_eq!(response.content_length(), Some(wanted.len() as u64));
        assert!(response.text().unwrap() == wanted);
    }

    let zipped = Reply::to(pod.request("GET", LARGE).header("accept-encoding", "gzip, zstd"));
    let mut unzipped = String::new();
    let mut decoder = flate2::read::GzDecoder::new(&zipped.body[..]);
    decoder.read_to_string(&mut unzipped).unwrap();
    assert!(unzipped == latest);
    let head = Reply::to(pod.request("HEAD", LARGE)).having(200).unwrap();
    assert_eq!(head.header("content-length"), latest.len().to_string());
}

#[test]
fn many_posts_that_wait_for_postgres_take_one_connection_and_starve_nothing() {
    let replica = Replica::without_kafka("postgres.pool_size = 4");
    let pod = replica.pod();
    let sql = replica.sql();
    // This stops every post, and nothing else.
    sql.run("BEGIN; ALTER SEQUENCE posts CACHE 1");
    let waiting = || sql.number("SELECT count(*) FROM pg_locks WHERE relation = 'posts'::regclass AND NOT granted");

    std::thread::scope(|scope| {
        for id in 0..40 {
            let event = cart(&id.to_string(), 1, "w1");
            let client = &pod.client;
            scope.spawn(move || eventually(|| client.try_post(event.clone()).having(202)));
        }
        until("posts wait", || waiting() > 0);
        let mut most_waiting = 0;
        let mut statuses = Vec::new();
        for _ in 0..20 {
            statuses.push(pod.get("/count/by-warehouse?max_staleness=0s").status);
            most_waiting = most_waiting.max(waiting());
        }
        sql.run("ROLLBACK");
        assert_eq!((most_waiting, statuses), (1, vec![200; 20]));
    });
    assert_eq!(pod.carts_in("w1").len(), 40);
}

#[test]
fn once_slow_clients_hold_the_budget_large_answers_are_refused_and_others_go_on() {
    const LARGE: [&str; 2] = ["/get/by-warehouse?warehouse_id=large", "/watch/by-warehouse"];
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let note = format!(r#""note":"{}""#, "x".repeat(20_000));
    let write = |version| {
        pod.post(Vec::from_iter((0..1500).map(|id| with(cart(&id.to_string(), version, "large"), &note))).join("\n"));
        pod.post(cart("small", version, "w1"));
        assert_eq!(pod.carts_in("w1"), [format!("small@{version}")]);
    };
    write(1);
    let etag = pod.get(LARGE[0]).header("etag").to_owned();
    let mut slow = Vec::new();
    for (version, path) in (2..).zip(LARGE) {
        slow.push(pod.request("GET", path).send().unwrap().error_for_status().unwrap());
        write(version);
    }

    until("each holds 30 MB", || pod.metric("held_bytes") > 55e6);
    // A few that are prompt still get in, until slow ones have taken those places too.
    pod.get(LARGE[0]).having(200).unwrap();
    for path in LARGE {
        slow.push(eventually(|| pod.request("GET", path).send()?.error_for_status()));
    }
    let refusals = || pod.metric(r#"clients_shed_total{how="refused"}"#);
    let refused_before = refusals();
    for path in LARGE {
        let refusal = pod.get(path).having(503).unwrap();
        assert_eq!(refusal.header("retry-after"), "1");
        assert_mentions(&refusal.text(), &["read slowly"]);
    }
    assert_eq!(refusals() - refused_before, 2.0);
    for light in [
        "/count/by-warehouse?warehouse_id=large",
        "/count/by-warehouse",
        "/get/by-id?cart_id=1",
    ] {
        pod.get(light).having(200).unwrap();
    }
    assert_eq!(
        Stream::open(&pod, "/watch/by-warehouse?warehouse_id=w1").change().0,
        "snapshot"
    );

    let first = slow.remove(0);
    assert_eq!(first.headers()["etag"], etag);
    assert_eq!(first.text().unwrap().matches(r#""version":1,"#).count(), 1500);
    drop(slow);
    until("it is all free again", || pod.metric("held_bytes") == 0.0);
    pod.get(LARGE[0]).having(200).unwrap();
}

#[test]
fn when_watchers_fall_behind_at_different_times_the_slowest_is_ended() {
    const CARTS: usize = 400;
    const WATCHERS: i64 = 6;
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let note = format!(r#""note":"{}""#, "x".repeat(50_000));
    let open = |_| Stream::open(&pod, "/watch/by-warehouse?warehouse_id=w1");
    let mut watchers = Vec::from_iter((0..WATCHERS).map(open));
    for version in 1..=WATCHERS {
        pod.post(Vec::from_iter((0..CARTS).map(|id| with(cart(&id.to_string(), version, "w1"), &note))).join("\n"));
        // Each time, one more stops reading.
        for prompt in &mut watchers[version as usize..] {
            assert!(prompt.filter(|(name, _)| name == "upsert").nth(CARTS - 1).is_some());
        }
    }
    until("the pod has let go of one", || pod.metric("watchers") < WATCHERS as f64);

    let (_, end) = watchers[0].find(|(name, _)| name == "end").unwrap();
    assert_eq!(end["reason"], "overloaded");
    assert_eq!(pod.metric(r#"clients_shed_total{how="ended"}"#), 1.0);
}

#[test]
fn clients_that_stop_reading_large_carts_share_one_bound() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    pod.post(with(
        cart("c1", 1, "w1"),
        &format!(r#""note":"{}""#, "x".repeat(3 << 20)),
    ));
    pod.carts_in("w1");
    let before = pod.process.reset_peak_memory();
    let paths = ["/get/by-id?cart_id=c1", "/watch/by-warehouse?warehouse_id=w1"];
    let stalled = Vec::from_iter((0..100).map(|nth| ask_and_stall(&pod, paths[nth % 2])));
    // It waits for room, as they do, and gives up.
    until("there is no room", || pod.get(paths[0]).status == 503);
    assert!(pod.process.memory_bytes("VmHWM") < before + (80 << 20));
    let mut prompt = Stream::open(&pod, paths[1]);
    assert_eq!([(); 2].map(|()| prompt.change().0), ["snapshot", "synced"]);
    drop(stalled);
    eventually(|| pod.get(paths[0]).having(200));
}

#[test]
fn an_answer_in_one_buffer_counts_as_held_while_only_a_slow_client_has_it() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let note = format!(r#""note":"{}""#, "x".repeat(2300));
    pod.post(Vec::from_iter((0..100).map(|id| with(cart(&id.to_string(), 1, "w1"), &note))).join("\n"));
    pod.carts_in("w1");
    // It asks again before it reads, so that its buffers are full for certain.
    let mut stalled = ask_and_stall(&pod, "/get/by-warehouse?warehouse_id=w1");
    let again = "GET /get/by-warehouse?warehouse_id=w1 HTTP/1.1\r\nHost: localhost\r\n\r\n";
    stalled.write_all(again.repeat(10).as_bytes()).unwrap();
    let mut version = 1;
    until("it counts", || {
        version += 1;
        pod.post(cart("small", version, "w1"));
        pod.carts_in("w1");
        pod.metric("held_bytes") > 230_000.0
    });
    drop(stalled);
    until("it is free again", || pod.metric("held_bytes") == 0.0);
}
