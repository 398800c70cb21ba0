//! librdkafka's in-process broker, for the demo. It keeps only 5 MiB of each partition.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext};

use super::error::Result;

pub struct LocalBroker {
    producer: BaseProducer,
    cluster: MockCluster<'static, DefaultProducerContext>,
    topic: String,
}

impl LocalBroker {
    pub fn start(topic: &str, partitions: i32) -> Result<Self> {
        let cluster = MockCluster::new(1)?;
        cluster.create_topic(topic, partitions, 1)?;
        let producer = ClientConfig::new()
            .set("bootstrap.servers", cluster.bootstrap_servers())
            .create()?;
        Ok(Self {
            producer,
            cluster,
            topic: topic.to_owned(),
        })
    }

    pub fn address(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    pub fn publish(&self, key: &str, value: &str) -> Result<()> {
        self.producer.poll(Duration::ZERO);
        Ok(self
            .producer
            .send(BaseRecord::to(&self.topic).key(key).payload(value))
            .map_err(|(error, _)| error)?)
    }
}
