//! One way of doing the job, with a topic of its own, so that it works only in its own turns.

use crate::connection::{Address, Ask};
use crate::database::Database;
use crate::measures::{REDIS, STREAMS};
use crate::pods::{megabytes, of_build, start, stop, wait_for_balance};
use crate::redis::Redis;
use crate::shop::Shop;
use crate::stage::Stage;
use crate::streams::{AMPLE_HEAP_MIB, Streams};
use crate::support::pod::{Pod, Replica};
use crate::workload::SETTINGS;

pub struct Contender {
    pub name: &'static str,
    pub shop: Shop,
    pub servers: Servers,
}

pub enum Servers {
    /// On a Postgres of their own, so that its load is theirs.
    Pods {
        pods: Vec<Pod>,
        replica: Replica,
        database: Database,
    },
    Streams(Streams),
    Redis(Redis),
}

impl Contender {
    /// It has a filled store, and no pods yet. `build` is this one's name, or the release's.
    pub fn replica(stage: &Stage, build: &'static str) -> Self {
        let shop = stage.shop(1);
        let database = Database::start();
        let replica = Replica::on(&database.url(), Some(shop.topic.clone()), SETTINGS);
        let replica = of_build(stage.plan, build, replica);
        stop(start(&replica, 1).0);
        database.settle();
        let pods = Vec::new();
        Self {
            name: build,
            shop,
            servers: Servers::Pods {
                pods,
                replica,
                database,
            },
        }
    }

    /// Starts pods until it has this many.
    pub fn grow_to(&mut self, count: usize) {
        if let Servers::Pods { pods, replica, .. } = &mut self.servers {
            pods.extend(start(replica, count - pods.len()).0);
            wait_for_balance(pods);
        }
    }

    pub fn streams(shop: Shop) -> Self {
        let mut instance = Streams::on_events(&shop.topic, AMPLE_HEAP_MIB);
        assert!(instance.becomes_ready());
        Self {
            name: STREAMS,
            shop,
            servers: Servers::Streams(instance),
        }
    }

    /// It keeps only the answers to `ask`, as the others render only what is asked for.
    pub fn redis(shop: Shop, ask: Ask) -> Self {
        Self {
            name: REDIS,
            servers: Servers::Redis(Redis::start(&shop, ask)),
            shop,
        }
    }

    /// Stops its servers.
    pub fn into_shop(self) -> Shop {
        self.shop
    }

    pub fn addresses(&self) -> Vec<Address> {
        match &self.servers {
            Servers::Pods { pods, .. } => pods.iter().map(|pod| Address::http(pod.port)).collect(),
            Servers::Streams(instance) => vec![instance.address()],
            Servers::Redis(redis) => vec![redis.address],
        }
    }

    pub fn database(&self) -> Option<&Database> {
        match &self.servers {
            Servers::Pods { database, .. } => Some(database),
            Servers::Streams(_) | Servers::Redis(_) => None,
        }
    }

    /// Of the processes that answer.
    pub fn megabytes(&self) -> f64 {
        match &self.servers {
            Servers::Pods { pods, .. } => pods.iter().map(|pod| megabytes(&pod.process)).sum(),
            Servers::Streams(instance) => megabytes(&instance.process),
            Servers::Redis(redis) => redis.megabytes(),
        }
    }

    pub fn check(&self, ask: Ask) {
        for address in self.addresses() {
            self.shop.check_in_time(address, ask);
        }
    }
}
