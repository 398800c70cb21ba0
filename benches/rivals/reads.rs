//! Reads over all warehouses while events arrive. Each server has one core, as it would have its machine.
//! The client has the other, with Kafka, Postgres and the producer.

use std::time::Duration;

use crate::client::{Throughput, decompress_and_parse, saturate, throughput};
use crate::connection::{Address, Ask, Connection};
use crate::contender::Contender;
use crate::figures::Figures;
use crate::machine::{Core, Pinned, on};
use crate::measures::{
    COUNT_P99, COUNTS, GET_P99, GETS, GZIP_GETS, MEMORY, Measure, PARSED_GETS, POD, QUIET_GETS, RELEASE, STREAMS,
};
use crate::pods::megabytes;
use crate::shop::Shop;
use crate::stage::{Plan, Stage};
use crate::streams::{AMPLE_HEAP_MIB, Streams};

const EVENTS_A_SECOND: u32 = 2000;
/// How long the JVM's compiler has, in beats, for each kind of request.
const WARM_UP: u32 = 6;

/// One way of reading, and the measures that it gives.
#[derive(Clone, Copy)]
struct Load {
    ask: Ask,
    receive: fn(&mut Connection),
    has_writes: bool,
    rate: Measure,
    p99: Option<Measure>,
}

const GET: Load = Load {
    ask: Ask::Get,
    receive: Connection::discard_answer,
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
    rate: PARSED_GETS,
    ..GZIP
};

impl Load {
    fn apply(self, shop: &mut Shop, address: Address, duration: Duration) -> Throughput {
        let requests = shop.requests(address, self.ask);
        let read = || {
            // Not counted, while the pipeline fills or empties.
            saturate(address, &requests, self.receive, duration / 2);
            saturate(address, &requests, self.receive, duration)
        };
        match self.has_writes {
            true => on(Core::Client, || shop.while_arriving(EVENTS_A_SECOND, read)),
            false => read(),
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
                let address = contenders[nth].addresses()[0];
                turns.push(load.apply(&mut contenders[nth].shop, address, plan.beat / 2));
            }
        }
        for (&(load, nth), turns) in pairs.iter().zip(turns) {
            let mean = |of: fn(&Throughput) -> f64| turns.iter().map(of).sum::<f64>() / turns.len() as f64;
            figures.add_for(contenders[nth].name, load.rate, mean(|turn| turn.a_second));
            if let Some(p99) = load.p99 {
                figures.add_for(contenders[nth].name, p99, mean(|turn| turn.p99_millis));
            }
        }
    }
    for &(load, nth) in &pairs {
        contenders[nth].check(load.ask);
    }
}

fn one_pod(stage: &Stage, build: &'static str) -> Contender {
    let mut contender = on(Core::Client, || Contender::replica(stage, build));
    on(Core::Server, || contender.grow_to(1));
    contender
}

fn warm_up(plan: Plan, shop: &mut Shop, address: Address, loads: &[Load]) {
    for load in loads {
        load.apply(shop, address, plan.beat * WARM_UP * 2 / 3);
    }
}

pub fn measure(stage: &Stage, figures: &mut Figures) {
    println!("Reads over all warehouses while events arrive");
    let plan = stage.plan;
    let shop = || on(Core::Client, || stage.shop(1));
    let mut pod = one_pod(stage, POD);
    let mut streams = on(Core::Server, || Contender::streams(shop()));
    let mut redis = on(Core::Server, || Contender::redis(shop(), Ask::Get));
    let _broker = Pinned::new(stage.broker.pid(), Core::Client);
    let address = streams.addresses()[0];
    warm_up(plan, &mut streams.shop, address, &[COUNT, GET, COUNT, GET]);

    compare(
        plan,
        &mut [&mut pod, &mut streams, &mut redis],
        &[GET, QUIET_GET, COUNT],
        figures,
    );
    for contender in [&pod, &redis] {
        figures.add_for(contender.name, MEMORY, contender.megabytes());
    }

    println!("The same in gzip");
    let Contender { shop, servers, .. } = redis;
    drop(servers);
    let mut redis = on(Core::Server, || Contender::redis(shop, Ask::GetInGzip));
    warm_up(plan, &mut streams.shop, address, &[GZIP]);
    compare(plan, &mut [&mut pod, &mut streams, &mut redis], &[PARSED], figures);
    drop(redis);
    compare(plan, &mut [&mut pod, &mut one_pod(stage, RELEASE)], &[GZIP], figures);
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
