//! Steady writes, and readers that hold every answer to the record of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use cart_replica::mirror::Mirror;
use cart_replica::time::Time;
use fastrand::Rng;
use parking_lot::Mutex;
use rdkafka::producer::Producer;

use super::followers::catch_up;
use super::readers::{carts_of, read, read_mirror, watch};
use super::record::{History, Record};
use super::{as_of, seconds};
use crate::model::WAREHOUSES;
use crate::support::kafka::{Message, Topic};
use crate::support::pod::{Client, Reply};
use crate::support::{block_on, eventually, until};

pub struct Load {
    record: Arc<Record>,
    /// And after them, any followers.
    pods: Vec<Client>,
    mirror: Option<Mirror>,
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
            mirror: None,
            topic,
            rng: Rng::with_seed(seed).into(),
            publisher: None,
            poster: Some(thread::spawn(move || post(&for_post, &targets, Rng::with_seed(!seed)))),
        };
        load.resume_kafka();
        load
    }

    /// Holds these to the same checks as the pods, and two watchers too, which resume on all of them.
    pub fn add_followers(&mut self, followers: Vec<Client>, mirror: Mirror) {
        self.pods.extend(followers.clone());
        self.mirror = Some(mirror.clone());
        for follower in followers {
            self.add_reader(move |record| read(record, &follower));
        }
        self.add_reader(move |record| read_mirror(record, &mirror));
        for warehouse in [None, Some(WAREHOUSES[0])] {
            let servers = self.pods.clone();
            let rng = self.rng.lock().fork();
            self.add_reader(move |record| watch(record, &servers, warehouse, rng));
        }
    }

    fn add_reader(&mut self, read: impl FnOnce(&Record) + Send + 'static) {
        let record = self.record.clone();
        self.readers.push(thread::spawn(move || read(&record)));
    }

    pub fn resumes(&self) -> u64 {
        self.record.resumes.load(SeqCst)
    }

    /// Returns once all have what was acknowledged before this call.
    pub fn wait_until_fresh(&self) {
        self.pods.iter().for_each(|pod| _ = pod.fresh("/count/by-warehouse"));
        self.mirror.iter().for_each(catch_up);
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
            *self.record.rewound_at.lock() = Time::system();
            self.wait_until_fresh();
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
            self.record
                .check(warehouse, &carts_of(&reply), as_of(&reply), &mut last, true);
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
