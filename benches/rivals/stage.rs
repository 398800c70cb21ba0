//! The servers that all contenders share, and how each contender is started and checked.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cart_replica::demo::PrivatePostgres;
use tempfile::TempDir;

use crate::figures::Figures;
use crate::machine::cpu_seconds;
use crate::support::kafka::{Broker, Message, Topic};
use crate::support::pod::{Client, Replica};
use crate::support::postgres::{self, Sql};
use crate::support::process::Process;
use crate::support::{ROOT, port};
use crate::workload::{Cart, SETTINGS, Workload};

#[derive(Clone, Copy)]
pub struct Plan {
    pub carts: usize,
    pub warehouses: usize,
    pub runs: usize,
    /// Every timed stretch is a multiple of this.
    pub beat: Duration,
    pub tiny: bool,
}

/// A figure's name, and what measures it for a stretch of time.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut(Duration) -> f64);

impl Plan {
    /// The mean of each measure over short turns. A shared machine's speed drifts by more than the
    /// differences between contenders, so they must meet the same drift.
    pub fn in_turns<const N: usize>(&self, measures: [&mut dyn FnMut(Duration) -> f64; N]) -> [f64; N] {
        let (turns, mut means) = (if self.tiny { 1 } else { 8 }, [0.0; N]);
        for nth in (0..N).cycle().take(turns * N) {
            means[nth] += measures[nth](self.beat / 2) / turns as f64;
        }
        means
    }

    pub fn compare<const N: usize>(&self, figures: &mut Figures, unit: &'static str, mut contenders: [Contender; N]) {
        for _ in 0..self.runs {
            let means = self.in_turns(contenders.each_mut().map(|(_, measure)| &mut **measure as _));
            contenders
                .iter()
                .zip(means)
                .for_each(|((name, _), mean)| figures.add(name, unit, mean));
        }
    }
}

pub struct Stage {
    pub plan: Plan,
    pub postgres: PrivatePostgres,
    pub broker: Broker,
}

/// A workload, with its backlog in a topic.
pub struct Shop {
    pub workload: Workload,
    pub topic: Arc<Topic>,
}

impl Stage {
    pub fn new(plan: Plan) -> Self {
        println!("Starting Postgres and Kafka");
        // `fsync` and `synchronous_commit` stay on.
        let postgres = postgres::start("shared_buffers = 1GB\nmax_wal_size = 16GB\nmax_connections = 200");
        Self {
            plan,
            postgres,
            broker: Broker::start(port(), &[]),
        }
    }

    pub fn shop(&self, scale: usize) -> Shop {
        self.shop_of(self.plan.carts * scale, self.plan.warehouses * scale)
    }

    pub fn shop_of(&self, carts: usize, warehouses: usize) -> Shop {
        let workload = Workload::new(carts, warehouses);
        let topic = self.topic_of(&workload, Cart::message);
        Shop { workload, topic }
    }

    /// With the workload's backlog in it.
    pub fn topic_of(&self, workload: &Workload, message: impl Fn(&Cart) -> Message) -> Arc<Topic> {
        let topic = Arc::new(Topic::new(&self.broker.address(), 6));
        let (producer, mut bytes) = (topic.producer(&[("compression.type", "lz4"), ("linger.ms", "50")]), 0);
        let mut messages = workload.backlog().map(|(_, cart)| message(&cart)).peekable();
        while messages.peek().is_some() {
            let some = messages
                .by_ref()
                .take(50_000)
                .inspect(|message| bytes += message.value.as_ref().unwrap().len());
            topic.publish_with(&producer, some);
        }
        drop(messages);
        let (events, kept) = (workload.events(), workload.kept_bytes() as usize / workload.carts.len());
        println!(
            "Published {events} events of {} B, {kept} B of them kept",
            bytes / events
        );
        topic
    }

    pub fn replica(&self, shop: &Shop) -> Replica {
        Replica::on(&self.postgres.url(), Some(shop.topic.clone()), SETTINGS)
    }

    pub fn sql(&self) -> Sql {
        Sql::connect(&self.postgres.url())
    }

    pub fn postmaster(&self) -> u32 {
        let lock_file = std::fs::read_to_string(self.postgres.folder().join("data/postmaster.pid")).unwrap();
        lock_file.lines().next().unwrap().parse().unwrap()
    }

    pub fn postgres_cpu(&self) -> f64 {
        cpu_seconds(self.postmaster())
    }

    /// So that no run pays for the writes of the one before.
    pub fn settle(&self) {
        self.sql().run("CHECKPOINT");
    }
}

impl Shop {
    /// Checks every warehouse's answer, byte for byte.
    pub fn check(&self, client: &Client) {
        for warehouse in 0..self.workload.warehouses.len() {
            let answer = client.get(&self.workload.path(warehouse)).text();
            assert!(
                answer == self.workload.answer(warehouse),
                "a wrong answer: {answer:.600}"
            );
        }
    }

    pub fn streams(&self, heap_mib: u32) -> Streams {
        let (client, state) = (Client::at(port()), TempDir::new().unwrap());
        let mut java = Command::new("java");
        java.args([
            &format!("-Xmx{heap_mib}m"),
            "-XX:+UseSerialGC",
            "-XX:+ExitOnOutOfMemoryError",
            "-cp",
        ]);
        java.arg(format!(
            "{ROOT}/target/jars/streams/*:{ROOT}/target/jars/streams/classes"
        ));
        java.args([
            "StreamsReplica",
            &self.topic.brokers,
            &self.topic.name,
            &client.port.to_string(),
        ])
        .arg(state.path());
        Streams {
            process: Process::start(&mut java),
            client,
            _state: state,
        }
    }
}

pub struct Streams {
    pub process: Process,
    pub client: Client,
    _state: TempDir,
}

/// Returns false if the process ends first, or takes ten minutes.
pub fn becomes_ready(process: &mut Process, client: &Client) -> bool {
    let began = Instant::now();
    while client.get("/readyz").status != 200 {
        if process.exit_status().is_some() || began.elapsed().as_secs() > 600 {
            return false;
        }
        std::thread::sleep((began.elapsed() / 100).clamp(Duration::from_millis(3), Duration::from_millis(30)));
    }
    true
}
