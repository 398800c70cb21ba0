//! The design that cart-replica replaces, under writes: `cart` pods that re-read all recent carts, behind an LRU.

pub mod services;

use std::hint::black_box;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use cart_replica::mirror::Mirror;

use self::services::{APPLICATION_NAME, COUNTERS};
use crate::client::{NewClient, mean_waits};
use crate::connection::{Address, Ask};
use crate::figures::Figures;
use crate::machine::{cpu_seconds, rates};
use crate::measures::{ADDED_POD, CART_MEMORY, COUNT_LATENCY, GET_LATENCY, MIRROR, Measure, OLD, OLD_FRESH, POD};
use crate::pods::{becomes_ready, megabytes, start, wait_for_balance};
use crate::shop::Shop;
use crate::stage::Stage;
use crate::support::kafka::Topic;
use crate::support::pod::{Client, Reply, example};
use crate::support::process::Process;
use crate::support::{block_on, eventually, port, postgres};
use crate::workload::Cart;

const EVENTS_A_SECOND: u32 = 1000;
/// There and back between two services. It is added for each such call, since a sleep would overshoot.
const HOP_MILLIS: f64 = 0.5;
const QUESTIONS: [(Ask, Measure); 2] = [(Ask::Get, GET_LATENCY), (Ask::Count, COUNT_LATENCY)];

#[derive(Clone, Copy)]
struct Staleness {
    reload_every: Duration,
    cached_for: Duration,
}

const ITS_OWN: Staleness = Staleness {
    reload_every: Duration::from_secs(120),
    cached_for: Duration::from_secs(10),
};
const LOWEST: Staleness = Staleness {
    reload_every: Duration::from_secs(1),
    cached_for: Duration::from_secs(1),
};

struct Service {
    process: Process,
    client: Client,
}

impl Service {
    fn start(role: &str, upstream: &str, span: Duration) -> Self {
        let client = Client::at(port());
        let span = humantime::format_duration(span).to_string();
        let mut process = Process::start(&mut crate::playing(role, client.port, &[upstream, &span]));
        assert!(becomes_ready(&mut process, &client));
        Self { process, client }
    }
}

struct OldDesign {
    cart: Service,
    cache: Service,
}

impl OldDesign {
    fn start(stage: &Stage, staleness: Staleness) -> Self {
        let cart = Service::start("old-cart", &stage.database.url(), staleness.reload_every);
        let cache = Service::start("old-cache", &cart.client.url(""), staleness.cached_for);
        Self { cart, cache }
    }

    fn address(&self) -> Address {
        Address::http(self.cache.client.port)
    }

    /// The calls between services for each request since this was last asked: one to the LRU, and one for each miss.
    fn hops(&self) -> f64 {
        let [misses, requests]: [f64; 2] = serde_json::from_value(self.cache.client.get(COUNTERS).json()).unwrap();
        1.0 + misses / requests
    }

    fn check(&self, shop: &Shop) {
        for (ask, _) in QUESTIONS {
            shop.check_in_time(self.address(), ask);
        }
    }
}

fn store(client: &tokio_postgres::Client, carts: &[Cart]) {
    let sql = "
        INSERT INTO old_carts SELECT unnest($1::text[]), now(), unnest($2::text[])
        ON CONFLICT (id) DO UPDATE SET updated_at = now(), state = excluded.state";
    let ids = Vec::from_iter(carts.iter().map(|cart| &cart.id));
    let states = Vec::from_iter(carts.iter().map(|cart| cart.json().1));
    block_on(client.execute(sql, &[&ids, &states])).unwrap();
}

/// Runs `work` while each change is published, and written to `cart`'s own table.
fn under_writes<T>(stage: &Stage, shop: &mut Shop, work: impl FnOnce() -> T) -> T {
    const WRITTEN_AT_ONCE: usize = 50;
    let client = block_on(postgres::client(&stage.database.url())).unwrap();
    let (sender, changes) = mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut changes = changes.into_iter().peekable();
            while changes.peek().is_some() {
                store(&client, &Vec::from_iter(changes.by_ref().take(WRITTEN_AT_ONCE)));
            }
        });
        shop.while_also_arriving(EVENTS_A_SECOND, move |cart| sender.send(cart.clone()).unwrap(), work)
    })
}

fn http_client<'a>(address: Address, ask: Ask, names: &[String]) -> Box<dyn FnMut() + 'a> {
    let requests = Vec::from_iter(names.iter().map(|name| address.request(ask, name)));
    let mut connection = address.connect();
    Box::new(move || {
        connection.send(&requests[fastrand::usize(..requests.len())]);
        connection.discard_answer();
    })
}

fn mirror_client<'a>(mirror: &'a Mirror, ask: Ask, names: &'a [String]) -> Box<dyn FnMut() + 'a> {
    Box::new(move || {
        let key = [("warehouse_id", names[fastrand::usize(..names.len())].as_str())];
        match ask {
            Ask::Count => _ = black_box(mirror.count("warehouse", &key).unwrap()),
            Ask::Get | Ask::GetInGzip => _ = black_box(mirror.carts("warehouse", &key).unwrap()),
        }
    })
}

/// Beside a pod and its mirror, at the same time.
fn at_its_own_staleness(stage: &Stage, shop: &mut Shop, names: &[String], figures: &mut Figures) {
    let plan = stage.plan;
    let replica = stage.replica(shop);
    let (pods, _) = start(&replica, 1);
    wait_for_balance(&pods);
    let mirror = Mirror::following([pods[0].url("")]).start().unwrap();
    block_on(mirror.ready());
    stage.database.settle();
    let old = OldDesign::start(stage, ITS_OWN);
    old.check(shop);
    figures.add_for(OLD, CART_MEMORY, megabytes(&old.cart.process));

    under_writes(stage, shop, || {
        for (ask, measure) in QUESTIONS {
            let kinds: [NewClient; 3] = [
                &|| http_client(old.address(), ask, names),
                &|| http_client(Address::http(pods[0].port), ask, names),
                &|| mirror_client(&mirror, ask, names),
            ];
            mean_waits(&kinds, plan.beat * 3);
            old.hops();
            for _ in 0..plan.runs {
                // As long as an answer is cached, so that each run has the same share of misses.
                let means = mean_waits(&kinds, plan.beat * 10);
                for ((name, hops), mean) in [(OLD, old.hops()), (POD, 1.0), (MIRROR, 0.0)].into_iter().zip(means) {
                    figures.add(&format!("{}, without the hops", measure.of(name)), "ms", mean);
                    figures.add_for(name, measure, mean + hops * HOP_MILLIS);
                }
            }
        }
    });
    shop.check(&pods[0]);
}

/// With the machine to itself. What a reload costs Postgres is measured here for both stalenesses.
fn at_its_lowest_staleness(stage: &Stage, shop: &mut Shop, names: &[String], figures: &mut Figures) {
    let plan = stage.plan;
    let old = OldDesign::start(stage, LOWEST);
    let backend = format!(
        "SELECT pid FROM pg_stat_activity WHERE application_name = '{APPLICATION_NAME}' ORDER BY backend_start DESC LIMIT 1"
    );
    let backend = stage.database.sql().number(&backend) as u32;
    let totals = || {
        [
            cpu_seconds(backend),
            old.cart.client.get(COUNTERS).json().as_f64().unwrap(),
        ]
    };
    under_writes(stage, shop, || {
        for (ask, measure) in QUESTIONS {
            let kinds: [NewClient; 1] = [&|| http_client(old.address(), ask, names)];
            mean_waits(&kinds, plan.beat);
            old.hops();
            for _ in 0..plan.runs {
                let mean = mean_waits(&kinds, plan.beat * 3)[0];
                figures.add_for(OLD_FRESH, measure, mean + old.hops() * HOP_MILLIS);
            }
        }
        for _ in 0..plan.runs {
            let [cores, reloads] = rates(totals, || sleep((plan.beat * 4).max(LOWEST.reload_every * 2)));
            for (name, staleness) in [(OLD, ITS_OWN), (OLD_FRESH, LOWEST)] {
                figures.add_for(
                    name,
                    ADDED_POD,
                    100.0 * cores / reloads / staleness.reload_every.as_secs_f64(),
                );
            }
        }
    });
    old.check(shop);
    figures.add_for(OLD_FRESH, CART_MEMORY, megabytes(&old.cart.process));
}

pub fn measure(stage: &Stage, shop: &mut Shop, figures: &mut Figures) {
    println!("The old design");
    let sql = stage.database.sql();
    sql.run("CREATE TABLE old_carts (id text PRIMARY KEY, updated_at timestamptz, state text)");
    store(
        &block_on(postgres::client(&stage.database.url())).unwrap(),
        &shop.workload.carts,
    );
    let names = Vec::from_iter(shop.workload.names().map(str::to_owned));
    at_its_own_staleness(stage, shop, &names, figures);
    at_its_lowest_staleness(stage, shop, &names, figures);
    sql.run("DROP TABLE old_carts");
    figures.add_for(POD, CART_MEMORY, new_cart_memory(stage, shop));
}

/// `examples/cart`, after it has taken some changes.
fn new_cart_memory(stage: &Stage, shop: &Shop) -> f64 {
    let (client, topic) = (Client::at(port()), Topic::new(&stage.broker.address(), 1));
    let arguments = [
        &format!("--listen=127.0.0.1:{}", client.port),
        "--brokers",
        &topic.brokers,
        "--topic",
        &topic.name,
    ];
    let process = Process::start(
        example("cart")
            .args(arguments)
            .env("POSTGRES_URL", stage.database.url()),
    );
    eventually(|| client.get("/carts/none").having(404));
    let items = vec![serde_json::json!({"sku": "p00001", "quantity": 2, "price_cents": 249}); 6];
    for cart in shop.workload.carts.iter().take(stage.plan.carts / 100) {
        let contents =
            serde_json::json!({"user_id": "u1", "warehouse_id": cart.warehouse, "delivery_cents": 199, "items": items});
        Reply::to(client.request("PUT", &format!("/carts/{}", cart.id)).json(&contents))
            .having(200)
            .unwrap();
    }
    megabytes(&process)
}
