//! Reads the topic under the version guard, and renders each warehouse that a fetch has changed into Redis.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::READY;
use crate::connection::{Ask, redis_command};
use crate::kept::{Kept, cents_of, count_answer};
use crate::stage::PARTITIONS;
use crate::support::eventually;

const OK: &[u8] = b"+OK\r\n";

struct Cart {
    json: Box<[u8]>,
    cents: i64,
}

#[derive(Default)]
struct Carts {
    /// Each cart's version and warehouse.
    by_id: HashMap<Arc<str>, (u32, Box<str>)>,
    by_warehouse: HashMap<Box<str>, BTreeMap<Arc<str>, Cart>>,
    changed: HashSet<Box<str>>,
}

impl Carts {
    fn apply(&mut self, event: &[u8]) {
        let kept: Kept = serde_json::from_slice(event).unwrap();
        let id: Arc<str> = (*kept.cart_id).into();
        if self.by_id.get(&id).is_some_and(|(version, _)| *version > kept.version) {
            return;
        }
        let warehouse = kept.warehouse_id.clone();
        if let Some((_, left)) = self.by_id.insert(id.clone(), (kept.version, warehouse.clone()))
            && left != warehouse
        {
            self.by_warehouse.entry(left.clone()).or_default().remove(&id);
            self.changed.insert(left);
        }
        let cart = Cart {
            json: serde_json::to_vec(&kept).unwrap().as_slice().into(),
            cents: cents_of(&kept.total),
        };
        self.by_warehouse.entry(warehouse.clone()).or_default().insert(id, cart);
        self.changed.insert(warehouse);
    }

    fn list(&self, name: &str) -> Vec<u8> {
        let carts = &self.by_warehouse[name];
        let mut list = Vec::with_capacity(carts.len() * 256);
        write!(list, r#"{{"warehouse_id":"{name}","count":{},"carts":["#, carts.len()).unwrap();
        for (nth, cart) in carts.values().enumerate() {
            list.extend((nth > 0).then_some(b','));
            list.extend_from_slice(&cart.json);
        }
        list.extend_from_slice(b"]}");
        list
    }

    /// The command that sets one warehouse's answer.
    fn render(&self, name: &str, ask: Ask) -> Vec<u8> {
        let answer = match ask {
            Ask::Get => self.list(name),
            Ask::GetInGzip => {
                let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
                gzip.write_all(&self.list(name)).unwrap();
                gzip.finish().unwrap()
            }
            Ask::Count => {
                let carts = &self.by_warehouse[name];
                count_answer(name, carts.len(), carts.values().map(|cart| cart.cents).sum()).into_bytes()
            }
        };
        redis_command(&[b"SET", ask.key(name).as_bytes(), &answer])
    }
}

fn consumer(brokers: &str, topic: &str) -> BaseConsumer {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "redis")
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        .set("queued.max.messages.kbytes", "4096")
        .set("fetch.queue.backoff.ms", "1")
        .set("fetch.wait.max.ms", "100")
        .create()
        .unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(topic, 0, PARTITIONS as i32 - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    consumer
}

/// Sends them all before it reads a reply.
fn run_all(redis: &mut TcpStream, commands: impl Iterator<Item = Vec<u8>>) {
    let sent = commands.map(|command| redis.write_all(&command).unwrap()).count();
    let mut replies = vec![0; sent * OK.len()];
    redis.read_exact(&mut replies).unwrap();
    assert!(replies == OK.repeat(sent));
}

/// It leaves out expiry, which no cart of the workload reaches.
pub fn play(port: u16, brokers: &str, topic: &str, ask: Ask) {
    let consumer = consumer(brokers, topic);
    let mut redis = eventually(|| TcpStream::connect(("127.0.0.1", port)));
    redis.set_nodelay(true).unwrap();
    let mut carts = Carts::default();
    let mut ended = HashSet::new();
    let mut is_ready = false;
    loop {
        let mut wait = Duration::from_secs(1);
        while let Some(polled) = consumer.poll(wait) {
            match polled {
                Ok(message) => carts.apply(message.payload().unwrap()),
                Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                Err(error) => panic!("{error}"),
            }
            wait = Duration::ZERO;
        }
        if ended.len() == PARTITIONS {
            let changed = std::mem::take(&mut carts.changed);
            let answers = changed.iter().map(|name| carts.render(name, ask));
            let ready = (!is_ready).then(|| redis_command(&[b"SET", READY, b"yes"]));
            run_all(&mut redis, answers.chain(ready));
            is_ready = true;
        }
    }
}
