//! What questions cost, and what an index through an array takes.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::client::throughput;
use crate::connection::{Address, http_request};
use crate::figures::Figures;
use crate::machine::{Core, cpu_seconds, on};
use crate::pods::{resting_memory, start};
use crate::shop::Shop;
use crate::stage::Stage;
use crate::support::pod::{Pod, Replica};

const KEPT: &str = "events.keep = ['status', 'items.product_id', 'items.title']
    events.sum = ['total', 'items.quantity']
    indexes.warehouse = 'warehouse_id'";
/// Every cart has the one status.
const ALL_IN_ONE: &str = "indexes.status = 'status'";
const PAGE: usize = 500;

pub fn measure(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("Queries");
    let carts: Vec<Value> = shop
        .workload
        .carts
        .iter()
        .map(|cart| cart.json().1.parse().unwrap())
        .collect();
    let mut replica = stage.replica(shop);
    drop(start(replica.configure(KEPT), 1));
    index_memory(stage, &mut replica, &carts, figures);

    let settings = format!("{KEPT}\n{ALL_IN_ONE}\nindexes.sku = ['warehouse_id', 'items.product_id']");
    let pod = on(Core::Server, || replica.configure(&settings).pod());
    counts(stage, shop, &pod, &carts, figures);
    pages(stage, &pod, &carts, figures);

    let small_shop = stage.shop_of(stage.plan.carts / 10, stage.plan.warehouses.div_ceil(10));
    let mut small_replica = stage.replica(&small_shop);
    drop(start(small_replica.configure(KEPT), 1));
    let small_pod = on(Core::Server, || small_replica.pod());
    let typical = |shop: &Shop| {
        let (name, members) = &shop.workload.warehouses[shop.workload.typical()];
        (format!("/count/by-warehouse?warehouse_id={name}"), members.len())
    };
    let everyone = ("/count/by-status?status=active".to_owned(), carts.len());
    let dear = carts
        .iter()
        .filter(|cart| cart["total"].as_f64().unwrap() > 100.0)
        .count();
    assert_eq!(pod.get(&format!("{}&total.gt=100", everyone.0)).json()["count"], dear);
    let filtered = |pod, (path, carts): (String, usize)| {
        let mut cost = cpu_for_each(pod, move |nth| format!("{path}&total.gt=100.{nth:09}"));
        move |duration| cost(duration) / carts as f64
    };
    stage.plan.compare(
        figures,
        "µs a cart",
        [
            (
                "A new filtered count of a warehouse",
                &mut filtered(&pod, typical(shop)),
            ),
            (
                "The same in a tenth of the cache",
                &mut filtered(&small_pod, typical(&small_shop)),
            ),
            ("The same of one group with all carts", &mut filtered(&pod, everyone)),
        ],
    );
}

fn lines(cart: &Value) -> impl Iterator<Item = &Value> {
    cart["items"].as_array().unwrap().iter()
}

/// Each index is added to the same schema.
fn index_memory(stage: &Stage, replica: &mut Replica, carts: &[Value], figures: &mut Figures) {
    let mut memory = |index: &str| {
        // The first pod with a new index also looks for its fields.
        drop(replica.configure(&format!("{KEPT}\n{index}")).pod());
        resting_memory(stage.plan, &replica.pod())
    };
    for _ in 0..stage.plan.runs {
        let without = memory("");
        for (field, groups) in [("title", "large groups"), ("product_id", "a group each")] {
            let keys = |cart| BTreeSet::from_iter(lines(cart).map(|line| line[field].as_str())).len();
            let added = memory(&format!("indexes.sku = ['warehouse_id', 'items.{field}']")) - without;
            let name = format!("Memory for a cart's key in an index through an array, {groups}");
            figures.add(&name, "B", added / carts.iter().map(keys).sum::<usize>() as f64);
        }
    }
}

fn counts(stage: &Stage, shop: &Shop, pod: &Pod, carts: &[Value], figures: &mut Figures) {
    let mut of_warehouses = Vec::new();
    let mut of_skus = Vec::new();
    for (warehouse, members) in &shop.workload.warehouses {
        let sku = carts[members[0]]["items"][0]["product_id"].as_str().unwrap();
        let its_lines = members
            .iter()
            .flat_map(|&place| lines(&carts[place]))
            .filter(|line| line["product_id"] == sku);
        let units: u64 = its_lines.map(|line| line["quantity"].as_u64().unwrap()).sum();
        let path = format!("/count/by-sku?warehouse_id={warehouse}&items_product_id={sku}");
        assert_eq!(pod.get(&path).json()["sum"]["items.quantity"], units);
        of_skus.push(path);
        of_warehouses.push(format!("/count/by-warehouse?warehouse_id={warehouse}"));
    }
    let reads = |paths: &[String]| {
        let requests = Vec::from_iter(paths.iter().map(|path| http_request(path, "")));
        move |duration| throughput(Address::http(pod.port), &requests, duration)
    };
    stage.plan.compare(
        figures,
        "/s",
        [
            ("Counts of a warehouse", &mut reads(&of_warehouses)),
            ("Counts of a SKU in a warehouse", &mut reads(&of_skus)),
        ],
    );
}

fn pages(stage: &Stage, pod: &Pod, carts: &[Value], figures: &mut Figures) {
    let mut ids: Vec<&str> = carts.iter().map(|cart| cart["cart_id"].as_str().unwrap()).collect();
    ids.sort_unstable();
    let first = format!("/get/by-status?status=active&limit={PAGE}");
    let last = format!("{first}&after={}", ids[ids.len() - PAGE - 1]);
    assert_eq!(pod.get(&first).json()["next"], ids[PAGE - 1]);
    assert_eq!(pod.get(&last).json()["carts"][PAGE - 1]["cart_id"], ids[ids.len() - 1]);
    let page = |path: String| cpu_for_each(pod, move |nth| format!("{path}&within={}ms", 7_000_000 - nth));
    stage.plan.compare(
        figures,
        "µs",
        [
            ("The first page of all carts", &mut page(first)),
            ("The last page of all carts", &mut page(last)),
        ],
    );
}

/// Measures the pod's CPU for each request, in microseconds. No two are the same, so no earlier answer serves one.
fn cpu_for_each(pod: &Pod, path: impl Fn(usize) -> String) -> impl FnMut(Duration) -> f64 {
    let mut asked = 0;
    move |duration| {
        let began = Instant::now();
        let cpu_before = cpu_seconds(pod.process.pid());
        let asked_before = asked;
        while began.elapsed() < duration {
            asked += 1;
            assert_eq!(pod.get(&path(asked)).status, 200);
        }
        (cpu_seconds(pod.process.pid()) - cpu_before) * 1e6 / (asked - asked_before) as f64
    }
}
