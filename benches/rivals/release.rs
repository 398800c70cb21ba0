//! This build beside release 0.1.0. Each pair of figures is measured in turns.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use cart_replica::time::Time;

use crate::backlog::{resting_memory, start};
use crate::client::{Framing, beside_heavy_readers, http, throughput};
use crate::figures::Figures;
use crate::live::{wait_for_balance, while_arriving};
use crate::machine::{Core, Pinned, cpu_seconds, on};
use crate::stage::{Shop, Stage};
use crate::support::pod::{BINARY, Pod, Replica, released_binary};
use crate::support::process::Signal;

/// How a figure's name ends for each build.
pub const BUILDS: [&str; 2] = ["now", "0.1.0"];

fn binaries(stage: &Stage) -> [PathBuf; 2] {
    // The tiny run only checks answers, and is not worth building the release for.
    let release = if stage.plan.tiny {
        BINARY.into()
    } else {
        released_binary()
    };
    [BINARY.into(), release]
}

fn replicas(stage: &Stage, shop: &Shop) -> [Replica; 2] {
    binaries(stage).map(|binary| {
        let mut replica = stage.replica(shop);
        replica.binary = binary;
        replica
    })
}

fn add(figures: &mut Figures, name: &str, build: usize, unit: &'static str, value: f64) {
    figures.add(&format!("{name}, {}", BUILDS[build]), unit, value);
}

/// Measures both pods in turns.
fn compare(
    stage: &Stage,
    figures: &mut Figures,
    (name, unit): (&str, &'static str),
    pods: &[Pod; 2],
    measure: impl Fn(&Pod, Duration) -> f64,
) {
    let names = BUILDS.map(|build| format!("{name}, {build}"));
    let now = &mut |duration| measure(&pods[0], duration);
    let release = &mut |duration| measure(&pods[1], duration);
    stage
        .plan
        .compare(figures, unit, [(&names[0], now), (&names[1], release)]);
}

pub fn measure(stage: &Stage, figures: &mut Figures) {
    let mut shop = stage.shop(1);
    let replicas = backlog(stage, &shop, figures);
    reads(stage, &shop, &replicas, figures);
    reads_under_writes(stage, &mut shop, &replicas, figures);
    drop((replicas, shop));
    crowd(stage, figures);
}

/// Each run starts with the other build.
fn order(run: usize) -> [usize; 2] {
    [run % 2, 1 - run % 2]
}

/// Returns the replicas of the last run, filled.
fn backlog(stage: &Stage, shop: &Shop, figures: &mut Figures) -> [Replica; 2] {
    println!("Each build takes the backlog");
    let mut filled = replicas(stage, shop);
    // Not counted: whichever build goes first waits for the broker to warm up.
    stop(start(&filled[1], 1).0.remove(0));
    for run in 0..2 * stage.plan.runs {
        filled = replicas(stage, shop);
        for build in order(run) {
            stage.settle();
            let before = stage.postgres_cpu();
            let (mut pods, seconds) = start(&filled[build], 1);
            let cpu = stage.postgres_cpu() - before + cpu_seconds(pods[0].process.pid());
            add(figures, "Backlog", build, "s", seconds);
            add(
                figures,
                "CPU an event",
                build,
                "µs",
                cpu / shop.workload.events() as f64 * 1e6,
            );
            shop.check(&pods[0]);
            stop(pods.remove(0));
        }
    }
    filled
}

/// So that it leaves its group, and the next pod need not wait for that.
fn stop(mut pod: Pod) {
    pod.process.signal(Signal::SIGINT);
    pod.process.wait();
}

fn reads(stage: &Stage, shop: &Shop, replicas: &[Replica; 2], figures: &mut Figures) {
    println!("Each build serves it");
    let pods = replicas.each_ref().map(|replica| on(Core::Server, || replica.pod()));
    let memory = |figures: &mut Figures, name| {
        for (build, pod) in pods.iter().enumerate() {
            add(figures, name, build, "MB", resting_memory(stage, pod) / 1e6);
        }
    };
    memory(figures, "Memory after a load");

    let one = http(&[shop.workload.path(shop.workload.typical())]);
    let all = http(&shop.workload.paths());
    let read_one = |pod: &Pod, duration| throughput(pod.port, &one, Framing::Http, duration);
    let read_all = |pod: &Pod, duration| throughput(pod.port, &all, Framing::Http, duration);
    compare(stage, figures, ("Reads of one warehouse", "/s"), &pods, read_one);
    compare(stage, figures, ("Reads of all warehouses", "/s"), &pods, read_all);
    memory(figures, "Memory after reads");

    let mut times: Vec<Time> = shop.workload.carts.iter().map(|cart| cart.updated_at).collect();
    times.sort();
    let median_time = times[times.len() / 2];
    let count = |pod: &Pod, duration| cpu_of_count_since(pod, median_time, duration);
    compare(
        stage,
        figures,
        ("CPU of a count of all groups with `within`", "ms"),
        &pods,
        count,
    );
    pods.into_iter().for_each(stop);
}

/// One pod at a time, with a core to itself, as it would have its machine.
fn reads_under_writes(stage: &Stage, shop: &mut Shop, replicas: &[Replica; 2], figures: &mut Figures) {
    const WRITES_A_SECOND: u32 = 2000;
    println!("Each build serves it while events arrive");
    let all = http(&shop.workload.paths());
    let _elsewhere = [stage.postmaster(), stage.broker.pid()].map(|server| Pinned::new(server, Core::Client));
    for build in (0..2 * stage.plan.runs).flat_map(order) {
        let pod = on(Core::Server, || replicas[build].pod());
        wait_for_balance(std::slice::from_ref(&pod));
        pod.fresh("/count/by-warehouse");
        let read = |beats| throughput(pod.port, &all, Framing::Http, stage.plan.beat * beats);
        let warm_and_read = || {
            read(2);
            read(3)
        };
        let rate = on(Core::Client, || while_arriving(shop, WRITES_A_SECOND, warm_and_read));
        add(figures, "Reads of all warehouses under writes", build, "/s", rate);
        add(
            figures,
            "Memory after those",
            build,
            "MB",
            pod.process.memory_bytes("VmRSS") as f64 / 1e6,
        );
        pod.fresh("/count/by-warehouse");
        shop.check(&pod);
        stop(pod);
    }
}

/// Each request names another span, so that no part of an earlier answer serves it, as when every group has changed.
fn cpu_of_count_since(pod: &Pod, since: Time, duration: Duration) -> f64 {
    let began = Instant::now();
    let before = cpu_seconds(pod.process.pid());
    let mut counts = 0;
    while began.elapsed() < duration {
        let span = Time::system().since(since);
        let path = format!(
            "/count/by-warehouse?within={}s{}ns",
            span.as_secs(),
            span.subsec_nanos()
        );
        pod.get(&path).having(200).unwrap();
        counts += 1;
    }
    (cpu_seconds(pod.process.pid()) - before) / f64::from(counts) * 1e3
}

fn crowd(stage: &Stage, figures: &mut Figures) {
    const WRITES_A_SECOND: u32 = 50;
    println!("A light read, while 12 clients read a warehouse that has every cart");
    let mut shop = stage.shop_of(stage.plan.carts, 1);
    let replicas = replicas(stage, &shop);
    let pods = replicas.each_ref().map(|replica| start(replica, 1).0.remove(0));
    let alone = format!(
        r#"{{"cart_id":"alone","version":1,"updated_at":"{}","warehouse_id":"quiet"}}"#,
        Time::system()
    );
    pods.iter().for_each(|pod| pod.post(alone.clone()));
    let heavy = http(&[shop.workload.path(0)]).remove(0);
    let light = http(&["/count/by-warehouse?warehouse_id=quiet".to_owned()]).remove(0);

    while_arriving(&mut shop, WRITES_A_SECOND, || {
        for _ in 0..stage.plan.runs {
            for (build, pod) in pods.iter().enumerate() {
                let crowd = beside_heavy_readers(pod.port, &heavy, &light, stage.plan.beat * 5);
                add(
                    figures,
                    "Light read beside heavy ones, p90",
                    build,
                    "ms",
                    crowd.light_p90_millis,
                );
                add(figures, "Those heavy reads", build, "/s", crowd.heavy_a_second);
            }
        }
    });
    for pod in &pods {
        pod.fresh("/count/by-warehouse");
        shop.check(pod);
    }
}
