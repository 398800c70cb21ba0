//! Taking in a backlog, and starting up.

use std::time::Instant;

use crate::client::{Framing, http, throughput};
use crate::figures::Figures;
use crate::machine::{Core, cpu_seconds, on};
use crate::stage::{Shop, Stage, becomes_ready};
use crate::support::kafka::Topic;
use crate::support::pod::{Pod, Replica};
use crate::support::{block_on, postgres};
use crate::workload::SETTINGS;

/// Far more than Kafka Streams needs.
pub const AMPLE_HEAP_MIB: u32 = 1024;

/// Starts pods, and returns them with the seconds until the last was ready.
pub fn start(replica: &Replica, pods: usize) -> (Vec<Pod>, f64) {
    let began = Instant::now();
    let mut pods: Vec<_> = (0..pods).map(|_| replica.launch()).collect();
    pods.iter_mut()
        .for_each(|pod| assert!(becomes_ready(&mut pod.process, &pod.client)));
    (pods, began.elapsed().as_secs_f64())
}

/// Its resident bytes, once the allocator has had time to give back what starting up took.
pub fn resting_memory(stage: &Stage, pod: &Pod) -> f64 {
    std::thread::sleep(stage.plan.beat * 4);
    pod.process.memory_bytes("VmRSS") as f64
}

/// What an event, a read and a cart cost. `size` ends the figures' names.
pub fn one_pod(stage: &Stage, shop: &Shop, size: &str, figures: &mut Figures) {
    println!("One pod takes the backlog, and a new pod starts{size}");
    let (workload, events) = (&shop.workload, shop.workload.events() as f64);
    let mut add = |name: &str, unit, value| figures.add(&format!("{name}{size}"), unit, value);
    let empty = Replica::on(
        &stage.postgres.url(),
        Some(Topic::new(&stage.broker.address(), 6).into()),
        SETTINGS,
    );
    let baseline = resting_memory(stage, &on(Core::Server, || empty.pod()));
    for _ in 0..stage.plan.runs {
        stage.settle();
        let (replica, before) = (stage.replica(shop), stage.postgres_cpu());
        let (pods, seconds) = start(&replica, 1);
        let (postgres, pod) = (stage.postgres_cpu() - before, cpu_seconds(pods[0].process.pid()));
        add("Backlog, 1 pod", "s", seconds);
        add("Postgres CPU an event", "µs", postgres / events * 1e6);
        add("Postgres and pod CPU an event", "µs", (postgres + pod) / events * 1e6);
        add(
            "A pod's peak memory in the backlog",
            "MB",
            pods[0].process.memory_bytes("VmHWM") as f64 / 1e6,
        );
        shop.check(&pods[0]);
        add(
            "A pod's memory after the backlog",
            "MB",
            resting_memory(stage, &pods[0]) / 1e6,
        );
        let stored = replica.sql().number("SELECT pg_total_relation_size('carts')");
        add("Store for a cart", "B", stored as f64 / workload.carts.len() as f64);

        let (newcomer, seconds) = start(&replica, 1);
        add("New pod to ready", "s", seconds);
        shop.check(&newcomer[0]);
        drop((pods, newcomer));

        let pod = on(Core::Server, || replica.pod());
        add(
            "Memory for a cart",
            "B",
            (resting_memory(stage, &pod) - baseline) / workload.carts.len() as f64,
        );
        add(
            "Kept bytes of a cart",
            "B",
            workload.kept_bytes() / workload.carts.len() as f64,
        );
        let reads = |paths: &[String]| throughput(pod.port, &http(paths), Framing::Http, stage.plan.beat * 2);
        add(
            "Time for a read",
            "µs",
            1e6 / reads(&[workload.path(workload.typical())]),
        );
        add(
            "Time for a read over all warehouses",
            "µs",
            1e6 / reads(&workload.paths()),
        );
        add(
            "Whole memory, cart-replica",
            "MB",
            pod.process.memory_bytes("VmRSS") as f64 / 1e6,
        );
    }
}

pub fn four_pods(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("Four pods take the backlog");
    for _ in 0..stage.plan.runs {
        stage.settle();
        let replica = stage.replica(shop);
        let (pods, seconds) = start(&replica, 4);
        figures.add("Backlog, 4 pods", "s", seconds);
        pods.iter().for_each(|pod| shop.check(pod));
    }
}

pub fn streams(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("Kafka Streams takes the backlog");
    for (name, count) in [
        ("New Kafka Streams instance to ready", 1),
        ("Backlog, 4 Kafka Streams instances", 4),
    ] {
        for _ in 0..stage.plan.runs {
            let began = Instant::now();
            let mut instances: Vec<_> = (0..count).map(|_| shop.streams(AMPLE_HEAP_MIB)).collect();
            instances
                .iter_mut()
                .for_each(|instance| assert!(becomes_ready(&mut instance.process, &instance.client)));
            figures.add(name, "s", began.elapsed().as_secs_f64());
            instances.iter().for_each(|instance| shop.check(&instance.client));
        }
    }
}

/// Writes the backlog's kept states into the table `bare`, a thousand to a prepared, guarded upsert.
pub fn fill_bare_table(stage: &Stage, shop: &Shop) {
    block_on(async {
        let client = postgres::client(&stage.postgres.url()).await.unwrap();
        let table = "DROP TABLE IF EXISTS bare;
                     CREATE TABLE bare (id bytea PRIMARY KEY, version bigint, updated_at timestamptz, warehouse text, state bytea)
                     WITH (fillfactor = 80)";
        client.batch_execute(table).await.unwrap();
        let upsert = "INSERT INTO bare SELECT unnest($1::bytea[]), unnest($2::bigint[]), unnest($3::timestamptz[]), unnest($4::text[]), unnest($5::bytea[])
                      ON CONFLICT (id) DO UPDATE
                      SET version = excluded.version, updated_at = excluded.updated_at, warehouse = excluded.warehouse, state = excluded.state
                      WHERE excluded.version > bare.version";
        let upsert = client.prepare(upsert).await.unwrap();
        let mut carts = shop.workload.backlog().map(|(_, cart)| cart).peekable();
        while carts.peek().is_some() {
            let mut batch: Vec<_> = carts.by_ref().take(1000).collect();
            batch.sort_by(|a, b| a.id.cmp(&b.id));
            let (ids, versions): (Vec<_>, Vec<_>) = batch
                .iter()
                .map(|cart| (cart.id.as_bytes(), i64::from(cart.version)))
                .unzip();
            let (times, warehouses): (Vec<_>, Vec<_>) =
                batch.iter().map(|cart| (cart.updated_at, &cart.warehouse)).unzip();
            let states: Vec<_> = batch.iter().map(|cart| cart.json().0.into_bytes()).collect();
            client
                .execute(&upsert, &[&ids, &versions, &times, &warehouses, &states])
                .await
                .unwrap();
        }
    });
}

pub fn bare_upsert(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("A bare upsert of the same rows");
    for _ in 0..stage.plan.runs {
        stage.sql().run("DROP TABLE IF EXISTS bare");
        stage.settle();
        let before = stage.postgres_cpu();
        fill_bare_table(stage, shop);
        figures.add(
            "Postgres CPU an event, bare upsert",
            "µs",
            (stage.postgres_cpu() - before) / shop.workload.events() as f64 * 1e6,
        );
        let stored = stage
            .sql()
            .run("SELECT convert_from(state, 'UTF8') FROM bare ORDER BY warehouse, id");
        assert!(
            stored
                .into_iter()
                .eq((0..shop.workload.warehouses.len()).flat_map(|warehouse| shop.workload.kept_in(warehouse)))
        );
    }
    stage.sql().run("DROP TABLE bare");
}
