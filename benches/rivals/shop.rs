//! A workload and its topic: where a contender's events come from, and what its answers must be.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use cart_replica::time::Time;
use rdkafka::producer::{FutureProducer, Producer};
use serde_json::Value;

use crate::client::gunzip;
use crate::connection::{Address, Ask};
use crate::support::eventually;
use crate::support::kafka::{PATIENCE, Topic};
use crate::support::pod::Pod;
use crate::workload::{Cart, Workload, cents_in};

/// In case the work never ends.
const MAX_SECONDS_OF_EVENTS: u32 = 600;

pub struct Shop {
    pub workload: Workload,
    pub topic: Arc<Topic>,
    producer: FutureProducer,
}

fn live_producer(topic: &Topic) -> FutureProducer {
    let producer = topic.producer(&[("compression.type", "lz4")]);
    producer.client().fetch_metadata(Some(&topic.name), PATIENCE).unwrap();
    producer
}

impl Shop {
    /// The topic has the workload's backlog.
    pub fn new(workload: Workload, topic: Arc<Topic>) -> Self {
        let producer = live_producer(&topic);
        Self {
            workload,
            topic,
            producer,
        }
    }

    /// Its threads get the caller's cores.
    pub fn renew_producer(&mut self) {
        self.producer = live_producer(&self.topic);
    }

    /// One for each warehouse.
    pub fn requests(&self, address: Address, ask: Ask) -> Vec<Vec<u8>> {
        self.workload.names().map(|name| address.request(ask, name)).collect()
    }

    /// Runs `work` while events are published. Each carries the time at which it was due, so a stall counts.
    pub fn while_arriving<T>(&mut self, a_second: u32, work: impl FnOnce() -> T) -> T {
        self.while_also_arriving(a_second, |_| {}, work)
    }

    /// The same, and `also` is given each new state.
    pub fn while_also_arriving<T>(
        &mut self,
        a_second: u32,
        mut also: impl FnMut(&Cart) + Send,
        work: impl FnOnce() -> T,
    ) -> T {
        let is_done = AtomicBool::new(false);
        let publish = || {
            // An event's time has whole milliseconds.
            let began = Time::from_millis(Time::system().0 / 1_000_000);
            let times =
                (0..a_second * MAX_SECONDS_OF_EVENTS).map(|nth| began + Duration::from_secs(1) / a_second * nth);
            for due in times.take_while(|_| !is_done.load(Ordering::Relaxed)) {
                if due > Time::system() {
                    sleep(due.since(Time::system()).max(Duration::from_millis(1)));
                }
                let cart = self.workload.change(due);
                drop(self.topic.enqueue(&self.producer, &cart.message()));
                also(cart);
            }
            self.producer.flush(PATIENCE).unwrap();
        };
        std::thread::scope(|scope| {
            scope.spawn(publish);
            let result = work();
            is_done.store(true, Ordering::Relaxed);
            result
        })
    }

    /// Compares every warehouse's answer with the model: lists byte for byte, and counts by their numbers.
    pub fn compare(&self, address: Address, ask: Ask) -> Result<(), String> {
        let mut connection = address.connect();
        for (warehouse, (name, members)) in self.workload.warehouses.iter().enumerate() {
            let mut body = connection.ask(&address.request(ask, name));
            if ask == Ask::GetInGzip {
                body = gunzip(&body);
            }
            let is_right = match ask {
                Ask::Get | Ask::GetInGzip => body == self.workload.answer(warehouse).as_bytes(),
                Ask::Count => {
                    let count: Value = serde_json::from_slice(&body).unwrap();
                    count["count"] == members.len()
                        && cents_in(&count["sum"]["total"]) == self.workload.cents_in(warehouse)
                }
            };
            if !is_right {
                return Err(format!("a wrong answer: {:.600}", String::from_utf8_lossy(&body)));
            }
        }
        Ok(())
    }

    /// For a server that cannot say whether it has caught up.
    pub fn check_in_time(&self, address: Address, ask: Ask) {
        eventually(|| self.compare(address, ask));
    }

    pub fn check(&self, pod: &Pod) {
        pod.fresh("/count/by-warehouse");
        self.compare(Address::http(pod.port), Ask::Get).unwrap();
    }
}
