//! Runs `StreamsReplica.java`.

use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use crate::connection::Address;
use crate::pods::becomes_ready;
use crate::stage::{Stage, fill};
use crate::support::kafka::{Message, Topic};
use crate::support::pod::Client;
use crate::support::process::Process;
use crate::support::{ROOT, port};
use crate::workload::{Cart, Workload};

/// Far more than it needs.
pub const AMPLE_HEAP_MIB: u32 = 1024;

pub struct Streams {
    pub process: Process,
    client: Client,
    _state: TempDir,
}

impl Streams {
    pub fn on_events(topic: &Topic, heap_mib: u32) -> Self {
        Self::launch(topic, "events", heap_mib)
    }

    /// The topic must come from [`projected_topic`].
    pub fn on_projected(topic: &Topic) -> Self {
        Self::launch(topic, "projected", AMPLE_HEAP_MIB)
    }

    fn launch(topic: &Topic, content: &str, heap_mib: u32) -> Self {
        let client = Client::at(port());
        let state = TempDir::new().unwrap();
        let jars = format!("{ROOT}/target/jars/streams");
        let mut java = Command::new("java");
        java.arg(format!("-Xmx{heap_mib}m"))
            .args([
                "-XX:+UseSerialGC",
                "-XX:+ExitOnOutOfMemoryError",
                "-XX:MaxDirectMemorySize=1g",
            ])
            .args(["-cp", &format!("{jars}/*:{jars}/classes"), "StreamsReplica"])
            .args([&topic.brokers, &topic.name, content, &client.port.to_string()])
            .arg(state.path());
        Self {
            process: Process::start(&mut java),
            client,
            _state: state,
        }
    }

    /// False if its heap is too small.
    pub fn becomes_ready(&mut self) -> bool {
        becomes_ready(&mut self.process, &self.client)
    }

    pub fn address(&self) -> Address {
        Address::http(self.client.port)
    }
}

/// What a projecting topology would leave once compaction had caught up: each cart's last state, ready to store.
pub fn projected_topic(stage: &Stage, workload: &Workload) -> Arc<Topic> {
    let stored = |cart: &Cart| {
        let mut value = Vec::new();
        for number in [cart.version.into(), cart.updated_at.0 / 1_000_000, cart.cents()] {
            value.extend(number.to_be_bytes());
        }
        value.push(cart.warehouse.len() as u8);
        value.extend(cart.warehouse.bytes());
        value.extend(cart.json().0.bytes());
        Message::new(&cart.id, value)
    };
    let topic = stage.empty_topic();
    topic.configure(&[("cleanup.policy", "compact")]);
    fill(&topic, workload.carts.iter().map(stored));
    topic
}
