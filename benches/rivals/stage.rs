//! The size of a run, and the servers that its parts share.

use std::sync::Arc;
use std::time::Duration;

use crate::database::Database;
use crate::figures::Figures;
use crate::shop::Shop;
use crate::support::kafka::{Broker, Message, Topic};
use crate::support::pod::Replica;
use crate::support::port;
use crate::workload::{Cart, SETTINGS, Workload};

pub const PARTITIONS: usize = 6;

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
pub type Meter<'a> = (&'a str, &'a mut dyn FnMut(Duration) -> f64);

impl Plan {
    /// How many short turns each contender has in a run. A shared machine's speed drifts by more than the
    /// differences between contenders, so they must meet the same drift.
    pub fn turns(&self) -> usize {
        if self.tiny { 1 } else { 8 }
    }

    /// Each run's figure is the mean of its turns.
    pub fn compare<const N: usize>(&self, figures: &mut Figures, unit: &'static str, meters: [Meter; N]) {
        for _ in 0..self.runs {
            let mut means = [0.0; N];
            for nth in (0..N).cycle().take(self.turns() * N) {
                means[nth] += meters[nth].1(self.beat / 2) / self.turns() as f64;
            }
            for ((name, _), mean) in meters.iter().zip(means) {
                figures.add(name, unit, mean);
            }
        }
    }
}

pub struct Stage {
    pub plan: Plan,
    pub database: Database,
    pub broker: Broker,
}

impl Stage {
    pub fn new(plan: Plan) -> Self {
        println!("Starting Postgres and Kafka");
        Self {
            plan,
            database: Database::start(),
            broker: Broker::start(port(), &[]),
        }
    }

    /// With `scale` times the plan's carts and warehouses.
    pub fn shop(&self, scale: usize) -> Shop {
        self.shop_of(self.plan.carts * scale, self.plan.warehouses * scale)
    }

    pub fn shop_of(&self, carts: usize, warehouses: usize) -> Shop {
        let workload = Workload::new(carts, warehouses);
        let topic = self.topic_of(&workload, Cart::message);
        Shop::new(workload, topic)
    }

    pub fn empty_topic(&self) -> Arc<Topic> {
        Arc::new(Topic::new(&self.broker.address(), PARTITIONS as i32))
    }

    /// With the workload's backlog in it.
    pub fn topic_of(&self, workload: &Workload, message: impl Fn(&Cart) -> Message) -> Arc<Topic> {
        let topic = self.empty_topic();
        fill(&topic, workload.backlog().map(|(_, cart)| message(&cart)));
        topic
    }

    pub fn replica(&self, shop: &Shop) -> Replica {
        Replica::on(&self.database.url(), Some(shop.topic.clone()), SETTINGS)
    }
}

pub fn fill(topic: &Topic, messages: impl Iterator<Item = Message>) {
    const AT_ONCE: usize = 50_000;
    let producer = topic.producer(&[("compression.type", "lz4"), ("linger.ms", "50")]);
    let mut messages = messages.peekable();
    while messages.peek().is_some() {
        topic.publish_with(&producer, messages.by_ref().take(AT_ONCE));
    }
}
