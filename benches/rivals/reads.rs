//! Reads over all warehouses while events arrive. Each server has one core, as it would have its machine.
//! The client has the other, which as a rule it shares with Kafka and Postgres.

use std::time::Duration;

use crate::client::{Throughput, decompress_and_parse, saturate, throughput};
use crate::connection::{Address, Ask, Connection};
use crate::contender::{Contender, Servers};
use crate::figures::{Figures, percentile};
use crate::machine::{Core, on, put_behind_client, put_beside_client, rates};
use crate::measures::{
    COUNT_P99, COUNTS, GET_P99, GETS, GZIP_GETS, MEMORY, Measure, PARSED_GETS, POD, QUIET_GETS, RELEASE, STREAMS,
};
use crate::pods::megabytes;
use crate::shop::Shop;
use crate::stage::{Plan, Stage};
use crate::streams::{AMPLE_HEAP_MIB, Streams};
use crate::support::pod::Client;

const EVENTS_A_SECOND: u32 = 2000;
/// In beats: the JVM's compiler has this, and half as long again, for each kind of request.
const WARM_UP: u32 = 5;

/// The name of a figure.
pub fn changes_during(reads: Measure, contender: &str) -> String {
    format!("Changes applied during {}", reads.of(contender))
}

/// Where Kafka and Postgres run. A contender must take the loads in this order, since there is no way back.
#[derive(Clone, Copy)]
enum Helpers {
    /// The client is the limit, so the server's core has room.
    Anywhere,
    /// The client leaves too little of its core for them to wait for it.
    BesideClient,
    BehindClient,
}

impl Helpers {
    fn place(self, pid: u32) {
        match self {
            Self::Anywhere => {}
            Self::BesideClient => put_beside_client(pid),
            Self::BehindClient => put_behind_client(pid),
        }
    }
}

/// One way of reading, and the measures that it gives.
#[derive(Clone, Copy)]
struct Load {
    ask: Ask,
    receive: fn(&mut Connection),
    helpers: Helpers,
    has_writes: bool,
    rate: Measure,
    p99: Option<Measure>,
}

const GET: Load = Load {
    ask: Ask::Get,
    receive: Connection::discard_answer,
    helpers: Helpers::BehindClient,
    has_writes: true,
    rate: GETS,
    p99: Some(GET_P99),
};
const QUIET_GET: Load = Load {
    has_writes: false,
    rate: QUIET_GETS,
    p99: None,
    ..GET
};
const COUNT: Load = Load {
    ask: Ask::Count,
    helpers: Helpers::BesideClient,
    rate: COUNTS,
    p99: Some(COUNT_P99),
    ..GET
};
const GZIP: Load = Load {
    ask: Ask::GetInGzip,
    rate: GZIP_GETS,
    p99: None,
    ..GET
};
const PARSED: Load = Load {
    receive: decompress_and_parse,
    helpers: Helpers::Anywhere,
    rate: PARSED_GETS,
    ..GZIP
};

/// What one turn found.
struct Turn {
    reads: Throughput,
    /// How many changes a pod applied each second meanwhile. Putting them off would flatter its reads.
    changes: Option<f64>,
}

impl Load {
    fn apply(self, shop: &mut Shop, address: Address, pod: Option<&Client>, duration: Duration) -> Turn {
        let requests = shop.requests(address, self.ask);
        let read = || {
            // Not counted, while the pipeline fills or empties.
            let mut reads = saturate(address, &requests, self.receive, duration / 2);
            let applied = || [pod.map_or(0.0, |pod| pod.metric("cache_changes_total"))];
            let [changes] = rates(applied, || reads = saturate(address, &requests, self.receive, duration));
            let changes = (pod.is_some() && self.has_writes).then_some(changes);
            Turn { reads, changes }
        };
        match self.has_writes {
            true => on(Core::Client, || shop.while_arriving(EVENTS_A_SECOND, read)),
            false => read(),
        }
    }

    fn take_turn(self, contender: &mut Contender, duration: Duration) -> Turn {
        let address = contender.addresses()[0];
        let mut pod = None;
        if let Servers::Pods { pods, database, .. } = &contender.servers {
            // Each time, since the pod may have opened a connection.
            self.helpers.place(database.postmaster());
            pod = Some(&pods[0].client);
        }
        self.apply(&mut contender.shop, address, pod, duration)
    }

    fn add_run(self, name: &str, turns: &[Turn], figures: &mut Figures) {
        let mean = |of: fn(&Turn) -> Option<f64>| Some(turns.iter().map(of).sum::<Option<f64>>()? / turns.len() as f64);
        figures.add_for(name, self.rate, mean(|turn| Some(turn.reads.a_second)).unwrap());
        if let Some(measure) = self.p99 {
            let mut waits = Vec::from_iter(turns.iter().flat_map(|turn| turn.reads.waits.iter().copied()));
            figures.add_for(name, measure, percentile(&mut waits, 99));
        }
        if let Some(changes) = mean(|turn| turn.changes) {
            figures.add(&changes_during(self.rate, name), "/s", changes);
        }
    }
}

/// Each contender takes each load in turn.
fn compare(plan: Plan, contenders: &mut [&mut Contender], loads: &[Load], figures: &mut Figures) {
    let pairs = Vec::from_iter(
        loads
            .iter()
            .flat_map(|&load| (0..contenders.len()).map(move |nth| (load, nth))),
    );
    for _ in 0..plan.runs {
        let mut turns = Vec::from_iter(pairs.iter().map(|_| Vec::new()));
        for _ in 0..plan.turns() {
            for (&(load, nth), turns) in pairs.iter().zip(&mut turns) {
                turns.push(load.take_turn(contenders[nth], plan.beat / 2));
            }
        }
        for (&(load, nth), turns) in pairs.iter().zip(turns) {
            load.add_run(contenders[nth].name, &turns, figures);
        }
    }
    for &(load, nth) in &pairs {
        contenders[nth].check(load.ask);
    }
}

fn one_pod(stage: &Stage, build: &'static str) -> Contender {
    let mut contender = Contender::replica(stage, build);
    // Its producer belongs on the client's core.
    on(Core::Client, || contender.shop.renew_producer());
    on(Core::Server, || contender.grow_to(1));
    contender
}

fn warm_up(plan: Plan, shop: &mut Shop, address: Address, loads: &[Load]) {
    for load in loads {
        load.apply(shop, address, None, plan.beat * WARM_UP);
    }
}

pub fn measure(stage: &Stage, figures: &mut Figures) {
    println!("Reads over all warehouses while events arrive");
    let plan = stage.plan;
    let shop = || on(Core::Client, || stage.shop(1));
    let mut pod = one_pod(stage, POD);
    let mut streams = on(Core::Server, || Contender::streams(shop()));
    let address = streams.addresses()[0];
    warm_up(plan, &mut streams.shop, address, &[COUNT, GET, GZIP, COUNT, GET]);

    let mut redis = on(Core::Server, || Contender::redis(shop(), Ask::GetInGzip));
    compare(plan, &mut [&mut pod, &mut streams, &mut redis], &[PARSED], figures);

    COUNT.helpers.place(stage.broker.pid());
    let mut redis = on(Core::Server, || Contender::redis(redis.into_shop(), Ask::Count));
    compare(plan, &mut [&mut pod, &mut streams, &mut redis], &[COUNT], figures);

    GET.helpers.place(stage.broker.pid());
    let shop = redis.into_shop();
    let mut release = one_pod(stage, RELEASE);
    compare(plan, &mut [&mut pod, &mut release], &[GZIP], figures);
    drop((pod, release));

    // A new pod, which holds no compressed answers.
    let mut pod = one_pod(stage, POD);
    let mut redis = on(Core::Server, || Contender::redis(shop, Ask::Get));
    compare(
        plan,
        &mut [&mut pod, &mut streams, &mut redis],
        &[GET, QUIET_GET],
        figures,
    );
    for contender in [&pod, &redis] {
        figures.add_for(contender.name, MEMORY, contender.megabytes());
    }
}

/// At the least heap that keeps four fifths of its reads. A stricter bar would fall among the heaps
/// that differ only by noise, and could charge it for three times what it needs.
pub fn streams_memory(stage: &Stage, figures: &mut Figures) {
    const HEAPS_MIB: [u32; 7] = [80, 96, 128, 160, 192, 256, 512];
    println!("The least heap that keeps the speed of Kafka Streams");
    let plan = stage.plan;
    let mut shop = stage.shop(1);
    let start = |shop: &mut Shop, heap_mib| {
        let mut instance = on(Core::Server, || Streams::on_events(&shop.topic, heap_mib));
        instance.becomes_ready().then(|| {
            warm_up(plan, shop, instance.address(), &[GET]);
            instance
        })
    };
    let ample = start(&mut shop, AMPLE_HEAP_MIB).unwrap();
    let requests = shop.requests(ample.address(), Ask::Get);
    let holds_speed = |tight: &Streams| {
        let reads = |instance: &Streams| throughput(instance.address(), &requests, plan.beat / 2);
        let shares = (0..plan.turns()).map(|_| reads(tight) / reads(&ample));
        shares.sum::<f64>() / plan.turns() as f64 >= 0.8
    };
    let least = HEAPS_MIB.into_iter().find_map(|heap_mib| {
        let tight = start(&mut shop, heap_mib)?;
        let will_do = shop.while_arriving(EVENTS_A_SECOND, || holds_speed(&tight) || plan.tiny);
        will_do.then(|| (heap_mib, megabytes(&tight.process)))
    });
    let (heap_mib, memory) = least.unwrap_or((AMPLE_HEAP_MIB, megabytes(&ample.process)));
    figures.add("Least heap, Kafka Streams", "MiB", heap_mib.into());
    figures.add_for(STREAMS, MEMORY, memory);
}
