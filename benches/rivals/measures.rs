//! The names of the contenders, and of the measures that several of them have.

pub const POD: &str = "cart-replica";
pub const MIRROR: &str = "the mirror";
pub const RELEASE: &str = "0.1.0";
pub const STREAMS: &str = "Kafka Streams";
pub const REDIS: &str = "Redis";
pub const OLD: &str = "old design";
pub const OLD_FRESH: &str = "old design at 1 s";
pub const BARE: &str = "bare upsert";

#[derive(Clone, Copy)]
pub struct Measure {
    pub name: &'static str,
    pub unit: &'static str,
}

impl Measure {
    /// The name of one contender's figure.
    pub fn of(self, contender: &str) -> String {
        format!("{}, {contender}", self.name)
    }
}

const fn measure(name: &'static str, unit: &'static str) -> Measure {
    Measure { name, unit }
}

pub const GETS: Measure = measure("`/get` under writes", "/s");
pub const GET_P99: Measure = measure("`/get` under writes, p99", "ms");
pub const COUNTS: Measure = measure("`/count` under writes", "/s");
pub const COUNT_P99: Measure = measure("`/count` under writes, p99", "ms");
pub const PARSED_GETS: Measure = measure("`/get` under writes, decompressed and parsed", "/s");
pub const GZIP_GETS: Measure = measure("`/get` under writes, in gzip", "/s");
pub const QUIET_GETS: Measure = measure("`/get` with no writes", "/s");
pub const MEMORY: Measure = measure("Memory of an instance", "MB");

pub const DELAY_P50: Measure = measure("Publish to visible, median", "ms");
pub const DELAY_P90: Measure = measure("Publish to visible, p90", "ms");
pub const DELAY_P99: Measure = measure("Publish to visible, p99", "ms");
pub const FIRST_DELAY: Measure = measure("The first event after a silence, on the last of 8 pods", "ms");
pub const BUSY_POSTGRES: Measure = measure("Postgres's CPU with 2 pods under writes", "%");
pub const IDLE_POSTGRES: Measure = measure("Postgres's CPU with 8 idle pods", "%");
pub const ADDED_POD: Measure = measure("Postgres's CPU for each added pod", "%");

pub const START: Measure = measure("A new instance is ready", "s");
pub const BACKLOG: Measure = measure("One instance takes the backlog", "s");
pub const BACKLOG_OF_FOUR: Measure = measure("Four instances take the backlog", "s");
pub const EVENT_IN_POSTGRES: Measure = measure("Postgres's CPU for an event of the backlog", "µs");
pub const EVENT_IN_ALL: Measure = measure("Postgres's and the pod's CPU for an event of the backlog", "µs");

pub const GET_LATENCY: Measure = measure("A client's mean wait for `/get`, at 0.5 ms a hop", "ms");
pub const COUNT_LATENCY: Measure = measure("A client's mean wait for `/count`, at 0.5 ms a hop", "ms");
pub const CART_MEMORY: Measure = measure("Memory of a `cart` pod", "MB");
