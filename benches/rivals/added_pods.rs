//! What each further pod costs Postgres while events arrive.

use std::thread::sleep;

use crate::figures::Figures;
use crate::machine::rates;
use crate::measures::{ADDED_POD, POD};
use crate::pods::{start, wait_for_balance};
use crate::shop::Shop;
use crate::stage::Stage;
use crate::support::proxy::Proxy;

const EVENTS_A_SECOND: u32 = 1000;
const POD_COUNTS: [usize; 3] = [1, 4, 16];

pub fn measure(stage: &Stage, shop: &mut Shop, figures: &mut Figures) {
    println!("Postgres's load with more and more pods");
    let beat = stage.plan.beat;
    let proxy = Proxy::to(stage.database.0.port);
    let mut replica = stage.replica(shop);
    replica.set("POSTGRES__URL", &proxy.url_for(&stage.database.0));
    let mut pods = Vec::new();
    let loads = POD_COUNTS.map(|count| {
        pods.extend(start(&replica, count - pods.len()).0);
        wait_for_balance(&pods);
        stage.database.settle();
        let totals = || [100.0 * stage.database.cpu(), proxy.bytes() as f64 / 1e3];
        let runs = shop.while_arriving(EVENTS_A_SECOND, || {
            sleep(beat * 2);
            Vec::from_iter((0..stage.plan.runs).map(|_| rates(totals, || sleep(beat * 5))))
        });
        for &[cpu, traffic] in &runs {
            figures.add(&format!("Postgres's CPU under writes, pods: {count}"), "%", cpu);
            figures.add(
                &format!("Postgres's traffic under writes, pods: {count}"),
                "kB/s",
                traffic,
            );
        }
        runs
    });
    pods.iter().for_each(|pod| shop.check(pod));

    let [fewest, .., most] = POD_COUNTS;
    let [with_fewest, .., with_most] = loads;
    for (few, many) in with_fewest.into_iter().zip(with_most) {
        let [cpu, traffic] = [0, 1].map(|nth| (many[nth] - few[nth]) / (most - fewest) as f64);
        figures.add_for(POD, ADDED_POD, cpu);
        figures.add("Postgres's traffic for each added pod", "kB/s", traffic);
    }
}
