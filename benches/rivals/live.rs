//! What is measured while events arrive at a fixed rate.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use cart_replica::time::Time;
use rdkafka::producer::Producer;

use crate::backlog::start;
use crate::client::{Framing, http, mean_latency, throughput};
use crate::figures::Figures;
use crate::machine::{Core, Pinned, on};
use crate::stage::{Shop, Stage};
use crate::support::kafka::PATIENCE;
use crate::support::pod::{Client, Pod};
use crate::support::proxy::Proxy;
use crate::support::until;

/// Runs `work` while events are published. Each carries the time at which it was due, so a stall counts.
pub fn while_arriving<T>(shop: &mut Shop, per_second: u32, work: impl FnOnce() -> T) -> T {
    let (producer, done) = (
        shop.topic.producer(&[("compression.type", "lz4")]),
        AtomicBool::new(false),
    );
    producer
        .client()
        .fetch_metadata(Some(&shop.topic.name), PATIENCE)
        .unwrap();
    shop.topic
        .publish_with(&producer, [shop.workload.change(Time::system()).message()]);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (began, step) = (Time::system(), Duration::from_secs(1) / per_second);
            for due in (0..per_second * 600)
                .map(|nth| began + step * nth)
                .take_while(|_| !done.load(Ordering::Relaxed))
            {
                if due > Time::system() {
                    sleep(due.since(Time::system()).max(Duration::from_millis(1)));
                }
                drop(shop.topic.enqueue(&producer, &shop.workload.change(due).message()));
            }
            producer.flush(PATIENCE).unwrap();
        });
        let result = work();
        done.store(true, Ordering::Relaxed);
        result
    })
}

pub fn wait_for_balance(pods: &[Pod]) {
    let shares = || pods.iter().map(|pod| pod.metric("assigned_partitions") as usize);
    until("the partitions are shared out", || {
        shares().sum::<usize>() == 6 && shares().all(|share| share <= 6_usize.div_ceil(pods.len()))
    });
}

pub fn check(shop: &Shop, pods: &[Pod]) {
    for pod in pods {
        pod.fresh("/count/by-warehouse");
        shop.check(pod);
    }
}

pub fn measure(stage: &Stage, shop: &mut Shop, figures: &mut Figures) {
    let (mut replica, all, beat) = (stage.replica(shop), http(&shop.workload.paths()), stage.plan.beat);
    let runs = 0..stage.plan.runs;

    println!("From publish to visible");
    let (pods, _) = start(&replica, 2);
    wait_for_balance(&pods);
    // The broker's compiler has met only large batches so far, and would take a core for itself.
    while_arriving(shop, 5000, || sleep(beat * 20));
    for _ in runs.clone() {
        let delays = while_arriving(shop, 5000, || delays(&pods, beat * 8));
        figures.add("Publish to visible, median", "ms", delays[delays.len() / 2]);
        figures.add("Publish to visible, p99", "ms", delays[delays.len() * 99 / 100]);
    }
    check(shop, &pods);
    drop(pods);

    println!("Clients' latency");
    let (pods, _) = start(&replica, 1);
    wait_for_balance(&pods);
    for _ in runs.clone() {
        let latency = || mean_latency([pods[0].port], &all, beat * 6)[0];
        figures.add(
            "Mean latency of a pod alone, 1,000 events a second",
            "µs",
            while_arriving(shop, 1000, latency),
        );
        check(shop, &pods);
        figures.add("Mean latency of a pod alone, no events", "µs", latency());
    }
    drop(pods);

    println!("Reads over all warehouses, with and without events");
    let pods = [on(Core::Server, || replica.pod())];
    // The pod has its core to itself, as it would have its machine.
    let elsewhere = [stage.postmaster(), stage.broker.pid()].map(|server| Pinned::new(server, Core::Client));
    wait_for_balance(&pods);
    // Reads a second, and changes applied a second meanwhile: putting those off would flatter the reads.
    let reads = |duration| {
        // Unmeasured, while the pipeline fills or empties.
        throughput(pods[0].port, &all, Framing::Http, duration);
        let (applied, began) = (pods[0].metric("cache_changes_total"), Instant::now());
        let reads = throughput(pods[0].port, &all, Framing::Http, duration * 2);
        (
            reads,
            (pods[0].metric("cache_changes_total") - applied) / began.elapsed().as_secs_f64(),
        )
    };
    let mut applied = Vec::new();
    let mut with_events = |duration| {
        let (reads, changes) = on(Core::Client, || while_arriving(shop, 2000, || reads(duration)));
        applied.push(changes);
        reads
    };
    stage.plan.compare(
        figures,
        "/s",
        [
            ("Reads over all warehouses, no events", &mut |duration| {
                reads(duration).0
            }),
            ("Reads over all warehouses, 2,000 events a second", &mut with_events),
        ],
    );
    for run in applied.chunks(applied.len() / stage.plan.runs) {
        figures.add(
            "Changes applied during those reads",
            "/s",
            run.iter().sum::<f64>() / run.len() as f64,
        );
    }
    figures.add(
        "Whole memory after reads with events",
        "MB",
        pods[0].process.memory_bytes("VmRSS") as f64 / 1e6,
    );
    check(shop, &pods);
    drop((pods, elsewhere));

    println!("Postgres's load at 1,000 events a second");
    let (proxy, mut pods) = (Proxy::to(stage.postgres.port), Vec::new());
    replica.set("POSTGRES__URL", &proxy.url_for(&stage.postgres));
    for count in [1, 4, 16] {
        pods.extend(start(&replica, count - pods.len()).0);
        wait_for_balance(&pods);
        let name = if count == 1 {
            "1 pod".to_owned()
        } else {
            format!("{count} pods")
        };
        while_arriving(shop, 1000, || {
            sleep(beat);
            for _ in runs.clone() {
                let (began, bytes, cpu) = (Instant::now(), proxy.bytes(), stage.postgres_cpu());
                sleep(beat * 4);
                let seconds = began.elapsed().as_secs_f64();
                figures.add(
                    &format!("Database traffic, {name}"),
                    "kB/s",
                    (proxy.bytes() - bytes) as f64 / seconds / 1e3,
                );
                figures.add(
                    &format!("Postgres CPU, {name}"),
                    "% of a core",
                    (stage.postgres_cpu() - cpu) / seconds * 100.0,
                );
            }
        });
    }
    check(shop, &pods);
}

/// For each event that came due in this time, the milliseconds until the last pod showed it. Sorted.
fn delays(pods: &[Pod], duration: Duration) -> Vec<f64> {
    let pods: Vec<&Client> = pods.iter().map(|pod| &pod.client).collect();
    let worst = |delays: Vec<f64>| delays.into_iter().fold(0.0, f64::max);
    sorted(delays_on_each(&pods, duration).into_iter().map(worst))
}

pub fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

/// For each event that came due in this time and that all of them showed, the milliseconds until each did.
pub fn delays_on_each(servers: &[&Client], duration: Duration) -> Vec<Vec<f64>> {
    // The first stretch is left for the streams' snapshots.
    let from = Time::system() + duration / 4;
    let watch = |server: &Client| {
        let stream = BufReader::with_capacity(1 << 20, server.request("GET", "/watch/by-warehouse").send().unwrap());
        let mut delays = Vec::new();
        for line in stream.lines().map(Result::unwrap) {
            let text = |name: &str| line.split_once(name)?.1.split('"').next();
            let time = |name| Some(Time(text(name)?.parse::<jiff::Timestamp>().ok()?.as_nanosecond() as i64));
            if line.starts_with(r#"data: {"as_of""#) && time(r#""as_of":""#) > Some(from + duration) {
                return delays;
            }
            if line.starts_with(r#"data: {"cart_id""#)
                && let Some(due) = time(r#""updated_at":""#).filter(|due| (from..from + duration).contains(due))
            {
                let event = (text(r#""cart_id":""#).unwrap().to_owned(), due);
                delays.push((event, Time::system().since(due).as_secs_f64() * 1e3));
            }
        }
        panic!("the stream ended");
    };
    let mut by_event = HashMap::<_, Vec<f64>>::new();
    std::thread::scope(|scope| {
        let watchers: Vec<_> = servers
            .iter()
            .map(|server| scope.spawn(move || watch(server)))
            .collect();
        for (event, delay) in watchers.into_iter().flat_map(|watcher| watcher.join().unwrap()) {
            by_event.entry(event).or_default().push(delay);
        }
    });
    by_event
        .into_values()
        .filter(|delays| delays.len() == servers.len())
        .collect()
}
