//! Three brokers and a controller. Each broker reaches the controller through a proxy of its own.
//!
//! The controller tells the brokers its address, so that is a name, which leads each to its proxy.

use std::net::Ipv4Addr;

use parking_lot::{Mutex, MutexGuard};
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::kafka::{Broker, PATIENCE, Topic};
use super::proxy::Proxy;
use super::{eventually, port, request, until};

pub const BROKERS: [i32; 3] = [1, 2, 3];
const CONTROLLER: i32 = 100;

/// A partition as a broker describes it.
#[derive(Debug)]
pub struct Placement {
    pub leader: i32,
    pub replicas: Vec<i32>,
}

pub struct Cluster {
    brokers: Vec<(Broker, Proxy)>,
    _controller: Broker,
    /// Four JVMs are all that a small machine can take at once.
    _only_one: MutexGuard<'static, ()>,
}

impl Cluster {
    pub fn start() -> Self {
        Self::with("")
    }

    /// `settings` are `name=value`, with spaces between them.
    pub fn with(settings: &str) -> Self {
        static RUNNING: Mutex<()> = Mutex::new(());
        let only_one = RUNNING.lock();
        let id = format!("{:021x}A", fastrand::u128(..1 << 84));
        let controller_port = port();
        let node = |number: i32, port: u16, controller_is_at: Ipv4Addr| {
            let role = match number {
                CONTROLLER => format!(
                    "process.roles=controller listeners=CONTROLLER://127.0.0.1:{port}
                     advertised.listeners=CONTROLLER://controller.test:{port}"
                ),
                _ => format!("process.roles=broker listeners=PLAINTEXT://127.0.0.1:{port}"),
            };
            let arguments = format!(
                "--cluster {id} node.id={number} {role}
                 controller.quorum.voters={CONTROLLER}@controller.test:{controller_port} default.replication.factor=2
                 offsets.topic.replication.factor=3 transaction.state.log.replication.factor=3
                 auto.leader.rebalance.enable=false controller.quorum.request.timeout.ms=1000 {settings}"
            );
            let arguments = Vec::from_iter(arguments.split_whitespace().map(String::from));
            Broker::launch(port, &arguments, &format!("{controller_is_at} controller.test"))
        };
        let mut controller = node(CONTROLLER, controller_port, Ipv4Addr::LOCALHOST);
        let mut brokers = Vec::from(BROKERS.map(|number| {
            let own_address = Ipv4Addr::new(127, 0, 0, 10 + number as u8);
            let proxy = Proxy::at((own_address, controller_port).into(), controller_port);
            (node(number, port(), own_address), proxy)
        }));
        controller.wait_until_listening();
        brokers.iter_mut().for_each(|(broker, _)| broker.wait_until_listening());
        let cluster = Self {
            brokers,
            _controller: controller,
            _only_one: only_one,
        };
        for asked in BROKERS {
            cluster.wait_until_listed(asked, &BROKERS);
        }
        cluster
    }

    pub fn address(&self, brokers: &[i32]) -> String {
        Vec::from_iter(brokers.iter().map(|&number| self.broker(number).address())).join(",")
    }

    pub fn broker(&self, number: i32) -> &Broker {
        &self.brokers[number as usize - 1].0
    }

    pub fn broker_mut(&mut self, number: i32) -> &mut Broker {
        &mut self.brokers[number as usize - 1].0
    }

    /// The broker keeps its clients, and goes on telling them what it last knew.
    pub fn cut_off(&self, number: i32) {
        self.brokers[number as usize - 1].1.go_silent_after(0);
    }

    pub fn reconnect(&self, number: i32) {
        self.brokers[number as usize - 1].1.speak_again();
    }

    /// A client that has heard of no other broker yet, so its first answer is this one's.
    fn ask(&self, number: i32, topic: Option<&str>) -> rdkafka::metadata::Metadata {
        eventually(|| {
            let client: BaseConsumer = ClientConfig::new()
                .set("bootstrap.servers", self.address(&[number]))
                .create()
                .unwrap();
            let metadata = client.fetch_metadata(topic, PATIENCE / 30);
            let metadata = metadata.map_err(|error| error.to_string())?;
            match metadata.orig_broker_id() {
                answered if [-1, number].contains(&answered) => Ok(metadata),
                other => Err(format!("broker {other} answered")),
            }
        })
    }

    /// Until the broker that is asked takes exactly these to be alive.
    pub fn wait_until_listed(&self, asked: i32, alive: &[i32]) {
        until("the controller has fenced or unfenced a broker", || {
            let metadata = self.ask(asked, None);
            metadata.brokers().len() == alive.len()
                && metadata.brokers().iter().all(|broker| alive.contains(&broker.id()))
        });
    }

    pub fn placements(&self, asked: i32, topic: &Topic) -> Vec<Placement> {
        let metadata = self.ask(asked, Some(&topic.name));
        let placement = |partition: &rdkafka::metadata::MetadataPartition| Placement {
            leader: partition.leader(),
            replicas: partition.replicas().to_vec(),
        };
        metadata.topics()[0].partitions().iter().map(placement).collect()
    }

    /// Until every broker is back, and every replica of every topic is in sync.
    pub fn wait_until_whole(&self) {
        for asked in BROKERS {
            self.wait_until_listed(asked, &BROKERS);
            until("every replica is in sync", || {
                let metadata = self.ask(asked, None);
                let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
                partitions
                    .all(|partition| partition.leader() > 0 && partition.isr().len() == partition.replicas().len())
            });
        }
    }

    /// Through a broker that has the controller. `partitions` is their number after that.
    pub fn add_partition(&self, asked: i32, topic: &Topic, replicas: &[i32], partitions: usize) {
        request::add_partition(&self.address(&[asked]), &topic.name, partitions as i32, replicas);
        until("it has the partition", || {
            self.placements(asked, topic).len() == partitions
        });
    }

    /// Moves a partition, and waits until it has moved.
    pub fn reassign(&self, topic: &Topic, partition: i32, replicas: &[i32]) {
        request::reassign(&self.address(&BROKERS[..1]), &topic.name, partition, replicas);
        until("the partition has moved", || {
            self.placements(BROKERS[0], topic)[partition as usize].replicas == replicas
        });
    }
}

/// All but these.
pub fn others(brokers: &[i32]) -> Vec<i32> {
    BROKERS.into_iter().filter(|number| !brokers.contains(number)).collect()
}
