//! What a cart and a read cost, with the usual number of carts and with ten times as many.

use crate::backlog;
use crate::client::throughput;
use crate::connection::{Address, Ask};
use crate::figures::Figures;
use crate::machine::{Core, on};
use crate::measures::{Measure, POD};
use crate::pods::{megabytes, resting_memory, start, stop};
use crate::shop::Shop;
use crate::stage::Stage;
use crate::support::pod::Replica;
use crate::workload::SETTINGS;

/// The contender's name at that size.
pub const TENFOLD: &str = "cart-replica at 10×";

pub const CART_BYTES: Measure = Measure {
    name: "Memory for a cart",
    unit: "B",
};
pub const READ_TIME: Measure = Measure {
    name: "Time for a read over all warehouses",
    unit: "µs",
};
pub const KEPT_BYTES: &str = "Kept bytes of a cart";

pub fn measure(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("Ten times the carts");
    let plan = stage.plan;
    let large_shop = stage.shop(10);
    let sizes = [(POD, shop), (TENFOLD, &large_shop)];
    let replicas = sizes.map(|(_, shop)| stage.replica(shop));
    stop(start(&replicas[0], 1).0);
    // Once, since it takes most of a minute.
    backlog::one_pod(stage, &large_shop, &replicas[1], TENFOLD, figures);
    stage.database.settle();

    let empty = Replica::on(&stage.database.url(), Some(stage.empty_topic()), SETTINGS);
    let baseline = resting_memory(plan, &on(Core::Server, || empty.pod()));
    figures.add("Memory of an empty pod", "MB", baseline / 1e6);
    figures.add(
        KEPT_BYTES,
        "B",
        shop.workload.kept_bytes() / shop.workload.carts.len() as f64,
    );
    let pods = replicas.each_ref().map(|replica| on(Core::Server, || replica.pod()));
    for ((name, shop), pod) in sizes.iter().zip(&pods) {
        let for_carts = resting_memory(plan, pod) - baseline;
        figures.add_for(name, CART_BYTES, for_carts / shop.workload.carts.len() as f64);
        shop.check(pod);
    }

    let [mut usual, mut tenfold] = [0, 1].map(|nth| {
        let address = Address::http(pods[nth].port);
        let requests = sizes[nth].1.requests(address, Ask::Get);
        move |duration| 1e6 / throughput(address, &requests, duration)
    });
    let names = sizes.map(|(name, _)| READ_TIME.of(name));
    plan.compare(
        figures,
        READ_TIME.unit,
        [(&names[0], &mut usual), (&names[1], &mut tenfold)],
    );
    for ((name, _), pod) in sizes.iter().zip(&pods) {
        figures.add(
            &format!("Memory after those reads, {name}"),
            "MB",
            megabytes(&pod.process),
        );
    }
}
