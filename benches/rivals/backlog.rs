//! Taking in a backlog from the topic, and starting from what is already stored.

use std::time::Instant;

use crate::bare_upsert;
use crate::connection::Ask;
use crate::figures::Figures;
use crate::machine::cpu_seconds;
use crate::measures::{
    BACKLOG, BACKLOG_OF_FOUR, BARE, EVENT_IN_ALL, EVENT_IN_POSTGRES, POD, REDIS, RELEASE, START, STREAMS,
};
use crate::pods::{of_build, start, stop};
use crate::redis::Redis;
use crate::shop::Shop;
use crate::stage::Stage;
use crate::streams::{AMPLE_HEAP_MIB, Streams, projected_topic};
use crate::support::pod::Replica;

fn micros_an_event(shop: &Shop, seconds: f64) -> f64 {
    seconds / shop.workload.events() as f64 * 1e6
}

/// One pod takes the backlog, and then a new one starts. The figures are put down to `name`.
pub fn one_pod(stage: &Stage, shop: &Shop, replica: &Replica, name: &str, figures: &mut Figures) {
    stage.database.settle();
    let before = stage.database.cpu();
    let (pods, seconds) = start(replica, 1);
    let postgres = stage.database.cpu() - before;
    let process = &pods[0].process;
    figures.add_for(name, BACKLOG, seconds);
    figures.add_for(name, EVENT_IN_POSTGRES, micros_an_event(shop, postgres));
    figures.add_for(
        name,
        EVENT_IN_ALL,
        micros_an_event(shop, postgres + cpu_seconds(process.pid())),
    );
    let peak = process.memory_bytes("VmHWM") as f64;
    figures.add(&format!("Peak memory in the backlog, {name}"), "MB", peak / 1e6);
    let stored = replica.sql().number("SELECT pg_total_relation_size('carts')") as f64;
    figures.add(
        &format!("Store for a cart, {name}"),
        "B",
        stored / shop.workload.carts.len() as f64,
    );
    shop.check(&pods[0]);

    let (newcomer, seconds) = start(replica, 1);
    figures.add_for(name, START, seconds);
    shop.check(&newcomer[0]);
    stop(newcomer);
    stop(pods);
}

fn four_pods(stage: &Stage, shop: &Shop) -> f64 {
    stage.database.settle();
    let replica = stage.replica(shop);
    let (pods, seconds) = start(&replica, 4);
    pods.iter().for_each(|pod| shop.check(pod));
    seconds
}

/// The seconds until all are ready.
fn streams(shop: &Shop, count: usize, launch: impl Fn() -> Streams) -> f64 {
    let began = Instant::now();
    let mut instances = Vec::from_iter((0..count).map(|_| launch()));
    assert!(instances.iter_mut().all(Streams::becomes_ready));
    let seconds = began.elapsed().as_secs_f64();
    for instance in instances {
        shop.compare(instance.address(), Ask::Get).unwrap();
    }
    seconds
}

fn redis(shop: &Shop, figures: &mut Figures) {
    let began = Instant::now();
    let primary = Redis::start(shop, Ask::Get);
    let alone = began.elapsed().as_secs_f64();
    let (_replicas, for_three) = primary.replicas(3);
    let (newcomer, for_one) = primary.replicas(1);
    figures.add_for(REDIS, BACKLOG, alone);
    figures.add_for(REDIS, BACKLOG_OF_FOUR, alone + for_three);
    figures.add_for(REDIS, START, for_one);
    for redis in [&primary, &newcomer[0]] {
        shop.compare(redis.address, Ask::Get).unwrap();
    }
}

pub fn measure(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("Each takes the backlog, and a new instance starts");
    // Not counted: whoever goes first waits for the broker to warm up.
    drop(start(&stage.replica(shop), 1));
    for _ in 0..stage.plan.runs {
        for build in [POD, RELEASE] {
            one_pod(
                stage,
                shop,
                &of_build(stage.plan, build, stage.replica(shop)),
                build,
                figures,
            );
        }
        figures.add_for(
            BARE,
            EVENT_IN_POSTGRES,
            micros_an_event(shop, bare_upsert::cost(stage, shop)),
        );
    }

    let projected = projected_topic(stage, &shop.workload);
    let on_events = || Streams::on_events(&shop.topic, AMPLE_HEAP_MIB);
    for _ in 0..stage.plan.runs {
        figures.add_for(STREAMS, START, streams(shop, 1, || Streams::on_projected(&projected)));
        figures.add_for(STREAMS, BACKLOG, streams(shop, 1, on_events));
        figures.add_for(STREAMS, BACKLOG_OF_FOUR, streams(shop, 4, on_events));
        figures.add_for(POD, BACKLOG_OF_FOUR, four_pods(stage, shop));
        redis(shop, figures);
    }
}
