//! What followers, a resume and the mirror cost, and what they save.

use std::collections::HashMap;
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cart_replica::mirror::Mirror;
use cart_replica::time::Time;
use serde_json::Value;

use crate::client::one_at_a_time;
use crate::connection::{Address, Ask};
use crate::figures::{Figures, percentile};
use crate::machine::{cpu_seconds, rates};
use crate::pods::{resting_memory, start, wait_for_balance};
use crate::shop::Shop;
use crate::stage::Stage;
use crate::support::pod::{Pod, Replica};
use crate::support::proxy::Proxy;
use crate::support::{block_on, until};

const EVENTS_A_SECOND: u32 = 1000;

pub fn measure(stage: &Stage, shop: &mut Shop, figures: &mut Figures) {
    println!("Followers and the mirror");
    let replica = stage.replica(shop);
    let (pods, _) = start(&replica, 2);
    wait_for_balance(&pods);
    resume(stage, shop, &pods, figures);
    mirror(stage, shop, &pods[0], figures);
    one_follower(stage, shop, &pods[0], figures);
    many_followers(stage, shop, &pods, figures);

    // Last, since each new pod upsets the group.
    let following = Replica::following([pods[0].port], "");
    for _ in 0..stage.plan.runs {
        figures.add("New follower to ready", "s", start(&following, 1).1);
        figures.add("New pod to ready, beside it", "s", start(&replica, 1).1);
    }
}

/// The bytes of a stream's opening, and its first cursor.
fn opening(pod: &Pod, cursor: &str) -> (f64, String) {
    let path = format!("/watch/by-warehouse?max_staleness=0s&resume={cursor}");
    let mut bytes = 0;
    for line in BufReader::new(pod.request("GET", &path).send().unwrap())
        .lines()
        .map(Result::unwrap)
    {
        if line.starts_with(r#"data: {"as_of""#) {
            let progress: Value = line["data: ".len()..].parse().unwrap();
            return (bytes as f64, progress["cursor"].as_str().unwrap().to_owned());
        }
        bytes += line.len() + 1;
    }
    panic!("the stream ended");
}

fn resume(stage: &Stage, shop: &mut Shop, pods: &[Pod], figures: &mut Figures) {
    for _ in 0..stage.plan.runs {
        let (snapshots, cursor) = opening(&pods[0], "");
        let changes = (0..stage.plan.carts / 50).map(|_| shop.workload.change(Time::system()).message());
        shop.topic.publish(changes);
        figures.add(
            "A resume after 2% of the carts changed",
            "% of the snapshots",
            100.0 * opening(&pods[1], &cursor).0 / snapshots,
        );
    }
}

fn mirror(stage: &Stage, shop: &mut Shop, pod: &Pod, figures: &mut Figures) {
    let mirror = Mirror::following([pod.url("")]).start().unwrap();
    block_on(mirror.ready());
    let names: Vec<String> = shop.workload.warehouses.iter().map(|(name, _)| name.clone()).collect();
    let count = |name: &str| {
        mirror
            .count("warehouse", &[("warehouse_id", name)])
            .unwrap()
            .value
            .count
    };
    let address = Address::http(pod.port);
    let requests = shop.requests(address, Ask::Count);
    let mut in_process = |duration| {
        let began = Instant::now();
        let rounds = (1..).find(|_| {
            names.iter().for_each(|name| _ = black_box(count(name)));
            began.elapsed() >= duration
        });
        began.elapsed().as_secs_f64() * 1e6 / (rounds.unwrap() * names.len()) as f64
    };
    let mut over_http = |duration| one_at_a_time(address, &requests, duration);
    shop.while_arriving(EVENTS_A_SECOND, || {
        let contenders = [
            ("A count from the mirror", &mut in_process as _),
            ("A count over HTTP", &mut over_http as _),
        ];
        stage.plan.compare(figures, "µs", contenders);
    });

    let published = Time::system();
    until("the mirror has caught up", || {
        mirror.cart("none").unwrap().as_of > published
    });
    for (warehouse, name) in names.iter().enumerate() {
        let carts = mirror.carts("warehouse", &[("warehouse_id", name)]).unwrap().value;
        assert!(carts.iter().map(|cart| cart.json).eq(shop.workload.kept_in(warehouse)));
        assert_eq!(count(name), carts.len());
    }
}

fn one_follower(stage: &Stage, shop: &mut Shop, pod: &Pod, figures: &mut Figures) {
    let beat = stage.plan.beat;
    let (followers, _) = start(&Replica::following([pod.port], ""), 1);
    figures.add(
        "A follower's memory after its load",
        "MB",
        resting_memory(stage.plan, &followers[0]) / 1e6,
    );
    for _ in 0..stage.plan.runs {
        let mut hops = shop.while_arriving(EVENTS_A_SECOND, || hops(pod, &followers[0], beat * 4));
        figures.add("A follower's hop, p99", "ms", percentile(&mut hops, 99));
    }
    shop.check(&followers[0]);
    drop(followers);

    let proxy = Proxy::to(pod.port);
    let _follower = start(&Replica::following([proxy.port], ""), 1);
    figures.add("Traffic of a follower's load", "MB", proxy.bytes() as f64 / 1e6);
    let rate = shop.while_arriving(EVENTS_A_SECOND, || {
        sleep(beat);
        let [bytes] = rates(|| [proxy.bytes() as f64], || sleep(beat * 4));
        bytes
    });
    figures.add("Traffic to a follower", "kB/s", rate / 1e3);
}

/// When the stream showed each state that was due in this time.
fn arrivals(server: &Pod, counted: &Range<Time>) -> HashMap<(String, Time), Time> {
    let stream = BufReader::with_capacity(1 << 20, server.request("GET", "/watch/by-warehouse").send().unwrap());
    let mut arrivals = HashMap::new();
    for line in stream.lines().map(Result::unwrap) {
        let text = |name: &str| line.split_once(name)?.1.split('"').next();
        let time = |name| Some(Time(text(name)?.parse::<jiff::Timestamp>().ok()?.as_nanosecond() as i64));
        if line.starts_with(r#"data: {"as_of""#) && time(r#""as_of":""#) > Some(counted.end) {
            return arrivals;
        }
        if line.starts_with(r#"data: {"cart_id""#)
            && let Some(due) = time(r#""updated_at":""#).filter(|due| counted.contains(due))
        {
            arrivals.insert((text(r#""cart_id":""#).unwrap().to_owned(), due), Time::system());
        }
    }
    panic!("the stream ended");
}

/// For each event, how many milliseconds later the follower's watcher had it than the pod's.
fn hops(pod: &Pod, follower: &Pod, duration: Duration) -> Vec<f64> {
    // The first stretch is left for the streams' snapshots.
    let from = Time::system() + duration / 4;
    let counted = &(from..from + duration);
    let [first, second] = std::thread::scope(|scope| {
        let watchers = [pod, follower].map(|server| scope.spawn(move || arrivals(server, counted)));
        watchers.map(|watcher| watcher.join().unwrap())
    });
    let hop = |(state, at): (&(String, Time), &Time)| Some((second.get(state)?.0 - at.0) as f64 / 1e6);
    first.iter().filter_map(hop).collect()
}

fn many_followers(stage: &Stage, shop: &mut Shop, pods: &[Pod], figures: &mut Figures) {
    let count = if stage.plan.tiny { 2 } else { 30 };
    let sql = stage.database.sql();
    let transactions = "SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()";
    let connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'cart-replica'";
    let cpu = |servers: &[Pod]| {
        servers
            .iter()
            .map(|server| cpu_seconds(server.process.pid()))
            .sum::<f64>()
    };
    let following = Replica::following(pods.iter().map(|pod| pod.port), "");
    for _ in 0..stage.plan.runs {
        let mut pods_cpu = Vec::new();
        for (name, count) in [("2 pods", 0), ("2 pods and 30 followers", count)] {
            let (followers, _) = start(&following, count);
            let [transactions, upstream_cpu, own_cpu] = shop.while_arriving(EVENTS_A_SECOND, || {
                sleep(stage.plan.beat * 2);
                let totals = || [sql.number(transactions) as f64, cpu(pods), cpu(&followers)];
                rates(totals, || sleep(stage.plan.beat * 5))
            });
            figures.add(&format!("Postgres's transactions, {name}"), "/s", transactions);
            figures.add(
                &format!("Postgres's connections, {name}"),
                "",
                sql.number(connections) as f64,
            );
            pods_cpu.push(upstream_cpu);
            if count > 0 {
                figures.add("A follower's CPU", "% of a core", 100.0 * own_cpu / count as f64);
                shop.check(&followers[0]);
            }
        }
        figures.add(
            "An upstream's CPU for each follower",
            "% of a core",
            100.0 * (pods_cpu[1] - pods_cpu[0]) / count as f64,
        );
    }
}
