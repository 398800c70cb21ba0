//! Steady writes, a record of when each was acknowledged, and readers that hold every answer to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cart_replica::time::Time;
use fastrand::Rng;
use parking_lot::Mutex;
use rdkafka::producer::Producer;
use serde_json::Value;

use super::sse::Stream;
use super::{as_of, cart, deleted, seconds};
use crate::model::{Mirror, WAREHOUSES};
use crate::support::kafka::{Message, Topic};
use crate::support::pod::{Client, Reply};
use crate::support::{block_on, eventually, until};

/// One thing said about a cart. Its place in the cart's history is its version.
#[derive(Clone)]
struct Step {
    /// `None` is a null value.
    json: Option<String>,
    /// `None` is a removal.
    warehouse: Option<&'static str>,
    acknowledged: Option<Time>,
}

struct History {
    id: String,
    /// `None` if the cart comes by POST.
    partition: Option<i32>,
    /// Step 0 stands for the time before the cart existed.
    steps: Vec<Step>,
}

impl History {
    fn extend(&mut self, rng: &mut Rng) -> usize {
        let (version, warehouse) = (self.steps.len(), WAREHOUSES[rng.usize(..WAREHOUSES.len())]);
        let stays = self.steps[version - 1]
            .warehouse
            .filter(|_| rng.u8(..4) > 0)
            .unwrap_or(warehouse);
        let (json, warehouse) = match rng.u8(..10) {
            0 if self.partition.is_some() => (None, None),
            0 | 1 => (Some(deleted(&self.id, version as i64)), None),
            _ => (Some(cart(&self.id, version as i64, stays)), Some(stays)),
        };
        self.steps.push(Step {
            json,
            warehouse,
            acknowledged: None,
        });
        version
    }

    /// A new step that has a version, and so outranks all before it even if those are lost.
    fn extend_with_version(&mut self, rng: &mut Rng) -> usize {
        loop {
            let step = self.extend(rng);
            if self.steps[step].json.is_some() {
                return step;
            }
            self.steps.pop();
        }
    }

    fn message(&self, step: usize) -> Message {
        Message {
            partition: self.partition,
            value: self.steps[step].json.clone().map(Into::into),
            ..Message::null(&self.id)
        }
    }

    /// A new step, or now and then an old state again, as a producer's retry would send it.
    fn next_to_send(&mut self, rng: &mut Rng) -> usize {
        let old = rng.usize(..self.steps.len());
        if rng.u8(..5) == 0 && self.steps[old].json.is_some() {
            old
        } else {
            self.extend(rng)
        }
    }
}

#[derive(Default)]
struct Record {
    carts: Mutex<Vec<History>>,
    /// Odd while the database is going back in time, which may lose posted events and lower versions.
    rewinds: AtomicU64,
    /// Odd while there may be a hole. At any other time, one is a false alarm.
    holes: AtomicU64,
    /// Since when the replica has had all that it takes to know that nothing can be read.
    garbled_at: Mutex<Option<Time>>,
    stop_publishing: AtomicBool,
    stop_posting: AtomicBool,
    stop_reading: AtomicBool,
    events: AtomicU64,
    answers: AtomicU64,
}

impl Record {
    fn add_carts(&self, partition: Option<i32>) {
        let mut carts = self.carts.lock();
        for number in carts.len()..carts.len() + 20 {
            let before = Step {
                json: None,
                warehouse: None,
                acknowledged: Some(Time::MIN),
            };
            carts.push(History {
                id: format!("c{number}"),
                partition,
                steps: vec![before],
            });
        }
    }

    fn acknowledge(&self, cart: usize, step: usize) {
        self.carts.lock()[cart].steps[step]
            .acknowledged
            .get_or_insert_with(Time::system);
        self.events.fetch_add(1, SeqCst);
    }

    /// Holds a warehouse's answer to the record. `floors` are the steps that this pod has shown.
    fn check(&self, warehouse: &str, reply: &Reply, floors: &mut HashMap<usize, usize>, posts_count: bool) {
        let (answer, as_of) = (reply.json(), as_of(reply));
        let knows_of_losses = self.garbled_at.lock().is_some_and(|time| time < as_of);
        assert!(
            !knows_of_losses,
            "broken promise: a 200 as of {as_of}, when every event is refused"
        );
        let mut shown: HashMap<_, _> = answer["carts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cart| (cart["cart_id"].as_str().unwrap(), cart))
            .collect();
        for (number, History { id, partition, steps }) in self.carts.lock().iter().enumerate() {
            let counts = partition.is_some() || posts_count;
            let promised = steps
                .iter()
                .rposition(|step| counts && step.acknowledged.is_some_and(|time| time < as_of))
                .unwrap_or(0);
            let seen = floors.get(&number).copied().unwrap_or(0);
            let least = promised.max(seen);
            let cart = shown.remove(id.as_str());
            let step = match cart {
                Some(cart) => Some(cart["version"].as_u64().unwrap() as usize).filter(|&step| {
                    let sent = steps
                        .get(step)
                        .filter(|step| step.warehouse == Some(warehouse))
                        .and_then(|step| step.json.as_ref());
                    step >= least && sent.is_some_and(|sent| serde_json::from_str::<Value>(sent).unwrap() == *cart)
                }),
                None => (least..steps.len()).find(|&step| steps[step].warehouse != Some(warehouse)),
            };
            let broken = || {
                panic!(
                    "broken promise: as of {as_of}, {id} had reached step {promised} and the pod had shown step {seen}, but {warehouse} has {cart:?}"
                )
            };
            floors.insert(number, step.unwrap_or_else(broken));
        }
        assert!(shown.is_empty(), "broken promise: nobody sent {shown:?}");
        self.answers.fetch_add(1, SeqCst);
    }
}

pub struct Load {
    record: Arc<Record>,
    pods: Vec<Client>,
    topic: Arc<Topic>,
    rng: Mutex<Rng>,
    publisher: Option<JoinHandle<()>>,
    poster: Option<JoinHandle<()>>,
    readers: Vec<JoinHandle<()>>,
}

impl Load {
    /// `pods` are addresses, at which pods may come and go.
    pub fn start(topic: Arc<Topic>, partitions: i32, pods: Vec<Client>, seed: u64) -> Self {
        let record = Arc::new(Record::default());
        (0..partitions)
            .map(Some)
            .chain([None])
            .for_each(|partition| record.add_carts(partition));
        let (for_post, targets) = (record.clone(), pods.clone());
        let reader = |pod: &Client| {
            let (record, pod) = (record.clone(), pod.clone());
            thread::spawn(move || read(&record, &pod))
        };
        let mut load = Self {
            readers: pods.iter().map(reader).collect(),
            record,
            pods,
            topic,
            rng: Rng::with_seed(seed).into(),
            publisher: None,
            poster: Some(thread::spawn(move || post(&for_post, &targets, Rng::with_seed(!seed)))),
        };
        load.resume_kafka();
        load
    }

    /// Returns once all that was sent to Kafka has been acknowledged.
    pub fn pause_kafka(&mut self) {
        self.record.stop_publishing.store(true, SeqCst);
        self.publisher.take().unwrap().join().unwrap();
    }

    /// With a new producer, unless one is running.
    pub fn resume_kafka(&mut self) {
        self.record.stop_publishing.store(false, SeqCst);
        let (record, topic, rng) = (self.record.clone(), self.topic.clone(), self.rng.lock().fork());
        self.publisher
            .get_or_insert_with(|| thread::spawn(move || publish(&record, &topic, rng)));
    }

    /// Publishes a new version of every cart that comes by Kafka. Only while that is paused.
    pub fn backfill(&self, topic: &Topic) {
        *self.record.garbled_at.lock() = None;
        let mut steps = Vec::new();
        let mut messages = Vec::new();
        for (number, cart) in self.record.carts.lock().iter_mut().enumerate() {
            if cart.partition.is_some() {
                let step = cart.extend_with_version(&mut self.rng.lock());
                steps.push((number, step));
                messages.push(cart.message(step));
            }
        }
        topic.publish_with(&topic.producer(&[]), messages);
        steps
            .into_iter()
            .for_each(|(cart, step)| self.record.acknowledge(cart, step));
    }

    /// Publishes only what cannot be read. From then until the next backfill, no 200 is right.
    pub fn garble(&self, topic: &Topic) {
        let garbled = |number| Message::new(format!("c{number}"), r#"{"cartId":"c1"}"#);
        topic.publish_with(&topic.producer(&[]), (0..100).map(garbled));
        *self.record.garbled_at.lock() = Some(Time::system());
    }

    pub fn expect_hole(&self) {
        self.record.holes.fetch_or(1, SeqCst);
    }

    pub fn expect_no_hole(&self) {
        self.record.holes.fetch_add(self.record.holes.load(SeqCst) % 2, SeqCst);
    }

    pub fn use_partition(&self, partition: i32) {
        self.record.add_carts(Some(partition));
    }

    /// Returns once more events have been acknowledged and more answers checked.
    pub fn flow(&self) {
        let (events, answers) = self.totals();
        until("the load flows", || {
            self.assert_unbroken();
            self.totals().0 >= events + 20 && self.totals().1 >= answers + 5
        });
    }

    /// Events acknowledged, and answers checked.
    pub fn totals(&self) -> (u64, u64) {
        (self.record.events.load(SeqCst), self.record.answers.load(SeqCst))
    }

    pub fn assert_unbroken(&self) {
        assert!(
            !self.readers.iter().any(JoinHandle::is_finished),
            "a reader found a broken promise"
        );
    }

    pub fn begin_rewind(&self) {
        self.record.rewinds.fetch_add(1, SeqCst);
    }

    /// Posted events are only as durable as Postgres, so this sends their latest states again.
    pub fn end_rewind(&self) {
        if self.record.rewinds.load(SeqCst) % 2 == 1 {
            let latest = |cart: &History| cart.steps.last()?.json.clone().filter(|_| cart.partition.is_none());
            let states: Vec<_> = self.record.carts.lock().iter().filter_map(latest).collect();
            eventually(|| self.pods[0].try_post(states.join("\n")).having(202));
            self.pods.iter().for_each(|pod| _ = pod.fresh("/count/by-warehouse"));
            self.record.rewinds.fetch_add(1, SeqCst);
        }
    }

    /// Stops writing, and checks that every pod then holds exactly the last step of every cart.
    pub fn finish(&mut self) {
        self.pause_kafka();
        self.record.stop_posting.store(true, SeqCst);
        self.poster.take().unwrap().join().unwrap();
        assert!(
            self.record
                .carts
                .lock()
                .iter()
                .flat_map(|cart| &cart.steps)
                .all(|step| step.acknowledged.is_some())
        );
        for (pod, warehouse) in self
            .pods
            .iter()
            .flat_map(|pod| WAREHOUSES.map(|warehouse| (pod, warehouse)))
        {
            let reply = pod.fresh(&format!("/get/by-warehouse?warehouse_id={warehouse}"));
            let mut last = self
                .record
                .carts
                .lock()
                .iter()
                .map(|cart| cart.steps.len() - 1)
                .enumerate()
                .collect();
            self.record.check(warehouse, &reply, &mut last, true);
        }
        self.record.stop_reading.store(true, SeqCst);
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.record.stop_publishing.store(true, SeqCst);
        self.record.stop_posting.store(true, SeqCst);
        self.record.stop_reading.store(true, SeqCst);
    }
}

/// Picks a cart that comes the given way, and something to send about it.
fn pick(record: &Record, rng: &mut Rng, by_kafka: bool) -> (usize, usize, Message) {
    let mut carts = record.carts.lock();
    let number = rng
        .choice(Vec::from_iter(
            (0..carts.len()).filter(|&number| carts[number].partition.is_some() == by_kafka),
        ))
        .unwrap();
    let step = carts[number].next_to_send(rng);
    (number, step, carts[number].message(step))
}

fn publish(record: &Arc<Record>, topic: &Topic, mut rng: Rng) {
    let (producer, mut known_partitions) = (topic.producer(&[]), 0);
    block_on(async {
        let mut deliveries = tokio::task::JoinSet::new();
        while !record.stop_publishing.load(SeqCst) {
            let (cart, step, message) = pick(record, &mut rng, true);
            while message.partition >= Some(known_partitions) {
                let metadata = producer.client().fetch_metadata(Some(&topic.name), seconds(1));
                known_partitions = metadata.map_or(0, |metadata| metadata.topics()[0].partitions().len() as i32);
            }
            let (delivered, record) = (topic.enqueue(&producer, &message), record.clone());
            deliveries.spawn(async move {
                delivered.await;
                record.acknowledge(cart, step);
            });
            std::iter::from_fn(|| deliveries.try_join_next()).for_each(Result::unwrap);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        tokio::time::timeout(seconds(90), deliveries.join_all()).await.unwrap();
    });
}

fn post(record: &Record, pods: &[Client], mut rng: Rng) {
    while !record.stop_posting.load(SeqCst) {
        let (cart, step, message) = pick(record, &mut rng, false);
        let attempt = |pod: &Client| {
            pod.request("POST", "/events")
                .header("content-type", "application/json")
                .timeout(seconds(2))
        };
        while Reply::to(attempt(&pods[rng.usize(..pods.len())]).body(message.value.clone().unwrap())).status != 202 {
            if record.stop_reading.load(SeqCst) {
                return;
            }
            thread::sleep(Duration::from_millis(50));
        }
        record.acknowledge(cart, step);
        thread::sleep(Duration::from_millis(100));
    }
}

fn read(record: &Record, pod: &Client) {
    let (mut floors, mut floors_since) = (HashMap::new(), 0);
    for turn in (0..).take_while(|_| !record.stop_reading.load(SeqCst)) {
        thread::sleep(Duration::from_millis(80));
        let holes = record.holes.load(SeqCst);
        let (warehouse, before) = (WAREHOUSES[turn % WAREHOUSES.len()], record.rewinds.load(SeqCst));
        let reply = Reply::to(
            pod.request("GET", &format!("/get/by-warehouse?warehouse_id={warehouse}"))
                .timeout(seconds(2)),
        );
        assert!([0, 200, 503].contains(&reply.status), "{reply:?}");
        let is_hole_expected = holes % 2 == 1 || record.holes.load(SeqCst) != holes;
        let cause = reply.header("replica-incomplete");
        assert!(cause.is_empty() || is_hole_expected, "a false alarm: {}", reply.text());
        let steady = before % 2 == 0 && record.rewinds.load(SeqCst) == before;
        if !steady || std::mem::replace(&mut floors_since, before) != before {
            floors.clear();
        }
        if reply.status == 200 {
            record.check(warehouse, &reply, &mut floors, steady);
        }
        // Only a stream shows all groups at one moment.
        if turn % 25 == 0 {
            let mut mirror = Mirror::default();
            let stream = Stream::try_open(pod, "/watch/by-warehouse", seconds(2))
                .into_iter()
                .flatten();
            stream
                .take_while(|(name, _)| name == "snapshot")
                .for_each(|(name, data)| mirror.apply(&name, data));
        }
    }
}
