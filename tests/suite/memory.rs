//! The most that a pod takes under the heaviest loads. Each pod also runs under a cap. `scripts/chaos` runs these.

use std::io::Read;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;

use crate::harness::{allow_many_files, ask_and_stall, cart, seconds, with};
use crate::support::kafka::Message;
use crate::support::pod::{Pod, Replica};
use crate::support::{block_on, eventually_within, postgres, until, until_eq};

const MIB: u64 = 1 << 20;
const GET: &str = "/get/by-warehouse?warehouse_id=w1";
const WATCH: &str = "/watch/by-warehouse?warehouse_id=w1";

fn capped(mut replica: Replica, mebibytes: u64) -> Replica {
    replica.memory_cap = Some(mebibytes * MIB);
    replica
}

fn peak(pod: &Pod) -> u64 {
    pod.process.memory_bytes("VmHWM")
}

/// About 250 B, with values that differ from cart to cart as real ones do.
fn usual_cart(number: usize, version: i64, warehouse: &str) -> String {
    let random = || fastrand::u64(..);
    let members = format!(
        r#""user_id":"user-{number:08}","total":{}.50,"status":"active","session":"{:016x}{:016x}","note":"{:032x}""#,
        fastrand::u8(..),
        random(),
        random(),
        random(),
    );
    with(cart(&format!("c{number:07}"), version, warehouse), &members)
}

fn post_all(pod: &Pod, carts: impl Iterator<Item = String>) {
    let mut carts = carts.peekable();
    while carts.peek().is_some() {
        let mut body = String::new();
        while body.len() < 4 << 20
            && let Some(cart) = carts.next()
        {
            body += &(cart + "\n");
        }
        eventually_within(600, || pod.try_post(body.clone()).having(202));
    }
    eventually_within(600, || {
        pod.get("/count/by-warehouse?warehouse_id=w1&max_staleness=0s")
            .having(200)
    });
}

/// A pod that has only loaded the carts, so that no memory that is left over from writing them hides any growth.
fn loaded(replica: &Replica, carts: impl Iterator<Item = String>) -> Pod {
    post_all(&replica.pod(), carts);
    let pod = replica.pod();
    // The allocator gives back what the load needed.
    std::thread::sleep(seconds(5));
    pod
}

/// Changes 1,000 of the carts in `w1` each second meanwhile.
fn under_writes<T: Send>(pod: &Pod, carts: usize, work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            let version = cart_replica::time::Time::system().millis();
            pod.post(Vec::from_iter((0..50).map(|_| usual_cart(fastrand::usize(..carts), version, "w1"))).join("\n"));
            std::thread::sleep(Duration::from_millis(45));
        }
        work.join().unwrap()
    })
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn a_hundred_clients_that_stop_reading_77_mib_take_at_most_150_mib_and_are_closed() {
    const CARTS: usize = 340_000;
    let replica = capped(Replica::without_kafka("events.sum = ['total']"), 640);
    post_all(&replica.pod(), (0..CARTS).map(|number| usual_cart(number, 1, "w1")));
    for path in [GET, WATCH] {
        let pod = loaded(&replica, std::iter::empty());
        let before = pod.process.reset_peak_memory();
        let stalled = under_writes(&pod, CARTS, || {
            // One after another, so that each has another state.
            let stall = |_| {
                std::thread::sleep(Duration::from_millis(200));
                pod.get("/count/by-warehouse").having(200).unwrap();
                ask_and_stall(&pod, path)
            };
            let stalled = Vec::from_iter((0..100).map(stall));
            until("the pod has let go of them", || pod.metric("held_bytes") == 0.0);
            stalled
        });
        let growth = peak(&pod) - before;
        let mut served = 0;
        for mut socket in stalled {
            let mut received = Vec::new();
            socket.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
            _ = socket.read_to_end(&mut received);
            assert!(received.len() < 10 << 20, "it was not closed");
            served += usize::from(received.starts_with(b"HTTP/1.1 200"));
        }
        println!(
            "{path}: {served} were served, the rest refused, and the pod took {} MiB more",
            growth / MIB
        );
        assert!(served >= 5 && growth <= 150 * MIB);
        assert!(pod.get(GET).having(200).unwrap().body.len() as u64 >= 77 * MIB);
    }
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn a_client_that_reads_slowly_for_longer_than_a_stall_may_last_is_not_closed() {
    const CARTS: usize = 50_000;
    let replica = Replica::without_kafka("");
    let pod = loaded(&replica, (0..CARTS).map(|number| usual_cart(number, 1, "w1")));
    under_writes(&pod, CARTS, || {
        let (mut socket, begun) = (ask_and_stall(&pod, WATCH), Instant::now());
        while begun.elapsed() < seconds(50) {
            socket.read_exact(&mut [0; 2000]).unwrap();
            std::thread::sleep(Duration::from_millis(100));
        }
        assert_eq!(pod.metric("watchers"), 1.0);
    });
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn five_thousand_watchers_that_reconnect_at_once_all_get_through_within_150_mib() {
    const CARTS: usize = 2000;
    allow_many_files();
    let replica = capped(Replica::without_kafka(""), 512);
    let pod = loaded(&replica, (0..CARTS).map(|number| usual_cart(number, 1, "w1")));
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let open = async |_| {
        let response = http.get(pod.url(WATCH)).send().await.unwrap();
        let mut stream = response.error_for_status().unwrap().bytes_stream();
        let mut tail = Vec::new();
        while memchr::memmem::find(&tail, b"event: synced").is_none() {
            tail.drain(..tail.len().saturating_sub(16));
            tail.extend(stream.next().await.expect("it was dropped").unwrap());
        }
        stream
    };
    let before = pod.process.reset_peak_memory();
    under_writes(&pod, CARTS, || {
        for _ in 0..2 {
            let streams = block_on(join_all((0..5000).map(open)));
            assert!(pod.metric("watchers") > 0.0 && streams.len() == 5000);
        }
    });
    let growth = peak(&pod) - before;
    println!("the pod took {} MiB more", growth / MIB);
    assert!(growth <= 150 * MIB);
    until_eq(|| pod.metric("watchers"), 0.0);
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn a_compressed_backlog_on_200_partitions_takes_at_most_250_mib_above_the_cache() {
    const CARTS: i64 = 50_000;
    const VERSIONS: i64 = 60;
    let replica = capped(Replica::with_kafka(200, "events.keep = []"), 640);
    let properties = [
        ("compression.type", "zstd"),
        ("linger.ms", "500"),
        ("batch.size", "1000000"),
    ];
    let producer = replica.topic().producer(&properties);
    let dropped = format!(r#""items":"{}""#, "an item, ".repeat(70));
    for version in 1..=VERSIONS {
        let message = |id: String| Message::new(&id, with(cart(&id, version, "w1"), &dropped));
        let messages = (0..CARTS).map(|number| message(format!("c{number}")));
        replica.topic().publish_with(&producer, messages);
    }

    let pod = replica.launch();
    eventually_within(1800, || pod.get("/readyz").having(200));
    let above_cache = peak(&pod) - pod.metric("cache_bytes") as u64;
    let carts = pod.carts_in("w1");
    assert_eq!(carts.len() as i64, CARTS);
    assert!(carts.iter().all(|cart| cart.ends_with(&format!("@{VERSIONS}"))));
    println!(
        "2.3 GB of events passed through a pod that peaked at {} MiB above its cache",
        above_cache / MIB
    );
    assert!(above_cache <= 250 * MIB);
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn a_million_carts_with_a_key_each_take_what_the_guide_says_and_little_more_through_a_reload() {
    const CARTS: usize = 1_000_000;
    let server = postgres::start("fsync = off");
    let settings = "events.sum = ['total']\nindexes.warehouse = 'warehouse_id'\nindexes.user = 'user_id'";
    let replica = capped(Replica::on(&server.url(), None, settings), 900);
    let empty = replica.pod().process.memory_bytes("VmRSS");
    let carts = (0..CARTS).map(|number| usual_cart(number, 1, &format!("w{}", number % 5000)));
    let pod = loaded(&replica, carts);
    let first_peak = peak(&pod);
    let whole = pod.process.reset_peak_memory();
    let reported = pod.metric("cache_bytes") / (whole - empty) as f64;

    server.run("pg_ctl", &["restart", "--wait", "--log=log"]).unwrap();
    let changed = (0..10_000).map(|nth| usual_cart(nth * 97, 2, "w1"));
    post_all(&pod, changed);
    eventually_within(600, || {
        (pod.metric(r#"refreshes_total{kind="full"}"#) > 1.0)
            .then_some(())
            .ok_or("loading")
    });
    assert_eq!(pod.fresh("/count/by-user?user_id=user-00000007").json()["count"], 1);
    let reloading = peak(&pod);
    let [empty, first_peak, whole, reloading] = [empty, first_peak, whole, reloading].map(|bytes| bytes / MIB);
    println!(
        "empty {empty} MiB, loading {first_peak}, loaded {whole}, reloading {reloading}; \
         cache_bytes is {reported:.2} of the carts' memory"
    );
    assert!(
        whole * MIB <= 20_000_000 + (190 + 100) * CARTS as u64,
        "more than the guide allows"
    );
    assert!(first_peak <= 400 && reloading * 10 <= whole * 13);
    assert!((0.8..1.2).contains(&reported));
}

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn a_hundred_carts_of_3_mib_take_little_more_than_their_bytes() {
    let replica = capped(Replica::without_kafka(""), 900);
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
        .take(2900 << 10)
        .collect();
    let carts = (0..100).map(|id| with(cart(&id.to_string(), 1, "w1"), &format!(r#""note":"{noise}""#)));
    let pod = loaded(&replica, carts);
    until("it has audited some", || pod.metric("audited_carts_total") > 5.0);
    let cache = pod.metric("cache_bytes") as u64;
    println!(
        "the pod peaked at {} MiB, with a cache of {}",
        peak(&pod) / MIB,
        cache / MIB
    );
    assert!(peak(&pod) < 290 * MIB + 100 * MIB);
}
