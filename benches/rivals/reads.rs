//! Reads of one 200-cart warehouse. Each server has one core, and the client another.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use crate::backlog::{AMPLE_HEAP_MIB, fill_bare_table, start};
use crate::bare;
use crate::client::{Framing, http, throughput};
use crate::figures::Figures;
use crate::machine::{Core, Pinned, on};
use crate::stage::{Shop, Stage, Streams, becomes_ready};
use crate::support::pod::{Client, Finished};
use crate::support::process::Process;
use crate::support::{eventually, port};

pub fn one_warehouse(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    let (workload, folder) = (&shop.workload, TempDir::new().unwrap());
    let warehouse = workload.typical();
    println!(
        "Reads of a warehouse with {} carts, {} B",
        workload.kept_in(warehouse).len(),
        workload.answer(warehouse).len()
    );
    let replica = stage.replica(shop);
    drop(start(&replica, 1));
    let (pod, (_nginx, nginx), (_redis, redis, hvals, reply)) =
        on(Core::Server, || (replica.pod(), nginx(shop, &folder), redis(shop)));
    shop.check(&pod);
    let script = prepare_postgres(stage, shop, &folder);

    let streams = warm_streams(stage, shop, AMPLE_HEAP_MIB).unwrap();
    let bare = Client::at(on(Core::Server, || bare::serve(&workload.answer(warehouse))));
    assert!(bare.get("/").text() == workload.answer(warehouse));

    let (one, all) = (&http(&[workload.path(warehouse)]), &http(&workload.paths()));
    let reads = |port, requests| move |duration| throughput(port, requests, Framing::Http, duration);
    stage.plan.compare(
        figures,
        "/s",
        [
            ("Reads, cart-replica", &mut reads(pod.port, one)),
            ("Reads, bare loop", &mut reads(bare.port, one)),
            ("Reads, nginx", &mut reads(nginx, one)),
            ("Reads, Kafka Streams", &mut reads(streams.client.port, one)),
            ("Reads, Redis", &mut |duration| {
                throughput(redis, std::slice::from_ref(&hvals), reply, duration)
            }),
            ("Reads, Postgres", &mut |duration| pgbench(stage, &script, duration)),
            ("Reads over all warehouses, cart-replica", &mut reads(pod.port, all)),
            (
                "Reads over all warehouses, Kafka Streams",
                &mut reads(streams.client.port, all),
            ),
        ],
    );
    stage.sql().run("DROP TABLE bare");
}

fn nginx(shop: &Shop, folder: &TempDir) -> (Process, u16) {
    let (client, warehouse, root) = (Client::at(port()), shop.workload.typical(), folder.path().display());
    std::fs::create_dir(folder.path().join("get")).unwrap();
    std::fs::write(folder.path().join("get/by-warehouse"), shop.workload.answer(warehouse)).unwrap();
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {root}/{kind};"))
        .concat();
    let settings = format!(
        "daemon off; master_process off; pid {root}/pid; events {{}}
         http {{ {scratch} access_log off; sendfile on; tcp_nopush on; open_file_cache max=10; keepalive_requests 1000000000;
                 default_type application/json; server {{ listen 127.0.0.1:{}; root {root}; }} }}",
        client.port
    );
    std::fs::write(folder.path().join("nginx.conf"), settings).unwrap();
    let process = Process::start(
        Command::new("nginx")
            .args(["-e", "stderr", "-c"])
            .arg(folder.path().join("nginx.conf")),
    );
    assert!(
        eventually(|| client.get(&shop.workload.path(warehouse)).having(200)).text() == shop.workload.answer(warehouse)
    );
    (process, client.port)
}

fn resp<'a>(words: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
    let words: Vec<_> = words
        .into_iter()
        .map(|word| format!("${}\r\n{word}\r\n", word.len()))
        .collect();
    format!("*{}\r\n{}", words.len(), words.concat()).into_bytes()
}

/// A hash for each warehouse, in the compact encoding, which is the quicker to read whole.
fn redis(shop: &Shop) -> (Process, u16, Vec<u8>, Framing) {
    let (workload, port) = (&shop.workload, port());
    let settings = [
        "--bind",
        "127.0.0.1",
        "--save",
        "",
        "--hash-max-listpack-entries",
        "2048",
        "--hash-max-listpack-value",
        "1024",
    ];
    let process = Process::start(
        Command::new("redis-server")
            .args(settings)
            .args(["--port", &port.to_string()]),
    );
    let mut socket = eventually(|| TcpStream::connect(("127.0.0.1", port)));
    let mut exchange = |request: &[u8], expected: &[u8]| {
        let mut reply = vec![0; expected.len()];
        socket
            .write_all(request)
            .and_then(|()| socket.read_exact(&mut reply))
            .unwrap();
        assert!(
            reply == expected,
            "a wrong answer: {:.600}",
            String::from_utf8_lossy(&reply)
        );
    };
    let mut hvals = Vec::new();
    for (warehouse, (name, members)) in workload.warehouses.iter().enumerate() {
        let kept = workload.kept_in(warehouse);
        let fields = members
            .iter()
            .zip(&kept)
            .flat_map(|(&place, json)| [workload.carts[place].id.as_str(), json]);
        exchange(
            &resp(["HSET", name].into_iter().chain(fields)),
            format!(":{}\r\n", kept.len()).as_bytes(),
        );
        let (request, reply) = (resp(["HVALS", name]), resp(kept.iter().map(String::as_str)));
        exchange(&request, &reply);
        hvals.push((request, Framing::Fixed(reply.len())));
    }
    let (request, reply) = hvals.swap_remove(workload.typical());
    (process, port, request, reply)
}

/// An index-only scan that returns one row. Returns the path of its script.
fn prepare_postgres(stage: &Stage, shop: &Shop, folder: &TempDir) -> String {
    fill_bare_table(stage, shop);
    let (sql, warehouse) = (stage.sql(), shop.workload.typical());
    sql.run("CREATE TABLE readable AS SELECT warehouse, id, updated_at, convert_from(state, 'UTF8') AS state FROM bare ORDER BY 1, 2");
    sql.run("DROP TABLE bare; ALTER TABLE readable RENAME TO bare; CREATE INDEX ON bare (warehouse, id) INCLUDE (updated_at, state)");
    sql.run("VACUUM ANALYZE bare");
    let query = format!(
        "SELECT string_agg(state, ',') FROM (SELECT state FROM bare WHERE warehouse = '{}' AND updated_at > now() - interval '2 h' ORDER BY id) active",
        shop.workload.warehouses[warehouse].0
    );
    assert!(sql.run(&query) == [shop.workload.kept_in(warehouse).join(",")]);
    let script = folder.path().join("read.sql");
    std::fs::write(&script, query).unwrap();
    script.to_str().unwrap().to_owned()
}

fn pgbench(stage: &Stage, script: &str, duration: Duration) -> f64 {
    let _backends = Pinned::new(stage.postmaster(), Core::Server);
    let seconds = duration.as_secs().max(1).to_string();
    let arguments = [
        "--no-vacuum",
        "--protocol=prepared",
        "--client=4",
        "--time",
        &seconds,
        "--file",
        script,
        &stage.postgres.url(),
    ];
    let output = on(Core::Client, || {
        Finished::of(Command::new("pgbench").args(arguments), b"")
    })
    .success();
    output
        .split_once("tps = ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

/// `None` if the heap is too small.
fn warm_streams(stage: &Stage, shop: &Shop, heap_mib: u32) -> Option<Streams> {
    let (workload, mut instance) = (&shop.workload, on(Core::Server, || shop.streams(heap_mib)));
    becomes_ready(&mut instance.process, &instance.client).then(|| {
        shop.check(&instance.client);
        for (paths, beats) in [(workload.paths(), 2), (vec![workload.path(workload.typical())], 6)] {
            throughput(
                instance.client.port,
                &http(&paths),
                Framing::Http,
                stage.plan.beat * beats,
            );
        }
        instance
    })
}

/// At the least heap that keeps four fifths of its reads. A stricter bar would fall among the heaps
/// that differ only by noise, and could charge it for three times what it needs.
pub fn streams_memory(stage: &Stage, shop: &Shop, figures: &mut Figures) {
    println!("The least heap that keeps the speed of Kafka Streams");
    let one = &http(&[shop.workload.path(shop.workload.typical())]);
    let reads = |port| move |duration| throughput(port, one, Framing::Http, duration);
    let (warm, ample) = (
        |heap| warm_streams(stage, shop, heap),
        warm_streams(stage, shop, AMPLE_HEAP_MIB).unwrap(),
    );
    // From the bottom up, and in any of three tries, so that one slow stretch cannot cost it a heap that would do.
    let holds_speed = |instance: &Streams| {
        let mut tries = (0..3).map(|_| {
            stage
                .plan
                .in_turns([&mut reads(instance.client.port), &mut reads(ample.client.port)])
        });
        tries.any(|[tight, ample]| tight >= 0.8 * ample)
    };
    let mut heaps = [64, 80, 96, 128, 160, 192, 256, 512]
        .into_iter()
        .take(if stage.plan.tiny { 1 } else { usize::MAX });
    let (heap, least) = heaps
        .find_map(|heap| Some((heap, warm(heap).filter(holds_speed)?)))
        .unwrap_or((AMPLE_HEAP_MIB, ample));
    figures.add("Least heap, Kafka Streams", "MiB", heap.into());
    figures.add(
        "Whole memory, Kafka Streams",
        "MB",
        least.process.memory_bytes("VmRSS") as f64 / 1e6,
    );
}
