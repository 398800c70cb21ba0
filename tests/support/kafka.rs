//! Apache Kafka brokers, and topics on them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use cart_replica::demo::Tether;
use futures_util::future::join_all;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication, TopicResult,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::process::{Process, Signal, send};
use super::{ROOT, block_on, eventually, port, unique_name, until};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// The broker for tests that leave it intact. Each has its own topic.
pub fn shared_brokers() -> String {
    static BROKER: LazyLock<Broker> = LazyLock::new(|| Broker::start(port(), &[]));
    std::env::var("KAFKA_BROKERS").unwrap_or_else(|_| BROKER.address())
}

pub struct Broker {
    process: Option<Process>,
    port: u16,
    folder: PathBuf,
    settings: Vec<String>,
    java_options: String,
    _cleaner: Tether,
}

impl Broker {
    pub fn start(port: u16, settings: &[String]) -> Self {
        let mut broker = Self::launch(port, settings, "");
        broker.wait_until_listening();
        broker
    }

    /// It allows everything about whatever has no ACL.
    pub fn with_authorizer() -> Self {
        let settings = [
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found=true",
        ];
        Self::start(port(), &settings.map(String::from))
    }

    /// It may not be listening yet. `hosts` stands for /etc/hosts, unless it is empty.
    pub fn launch(port: u16, settings: &[String], hosts: &str) -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        let cleaner = Tether::new(r#"sleep 0.3; rm -rf "$1""#, &[folder.as_os_str()]).unwrap();
        let mut java_options = std::env::var("KAFKA_OPTS").unwrap_or_default();
        if !hosts.is_empty() {
            std::fs::write(folder.join("hosts"), hosts).unwrap();
            java_options += &format!(" -Djdk.net.hosts.file={}/hosts", folder.display());
        }
        // A broker that was killed must wait out its own session before it can register again.
        let quick = [
            "broker.session.timeout.ms=3000",
            "broker.heartbeat.interval.ms=500",
            "log.retention.check.interval.ms=500",
            "log.initial.task.delay.ms=0",
        ]
        .map(String::from);
        let mut broker = Self {
            process: None,
            port,
            folder,
            settings: [&quick, settings].concat(),
            java_options,
            _cleaner: cleaner,
        };
        broker.relaunch();
        broker
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Where it keeps a partition's segments.
    pub fn log_folder(&self, topic: &Topic, partition: i32) -> PathBuf {
        self.folder.join(format!("data/{}-{partition}", topic.name))
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.process.take().unwrap().wait();
    }

    /// Starts it on the data that it had.
    pub fn relaunch(&mut self) {
        let mut command = Command::new(format!("{ROOT}/scripts/kafka"));
        command
            .args(["--port", &self.port.to_string(), "--dir"])
            .arg(&self.folder)
            .args(&self.settings)
            .env("KAFKA_OPTS", &self.java_options);
        self.process = Some(Process::start(&mut command));
    }

    pub fn wait_until_listening(&mut self) {
        let address = self.address();
        let process = self.process.as_mut().unwrap();
        until("the broker listens", || {
            assert_eq!(process.exit_status(), None);
            process.output().lines().any(|line| line.ends_with(&address))
        });
    }

    pub fn pid(&self) -> u32 {
        std::fs::read_to_string(self.folder.join("pid"))
            .unwrap()
            .trim()
            .parse()
            .unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }
}

#[derive(Clone, Default)]
pub struct Message {
    /// `None` lets the key decide.
    pub partition: Option<i32>,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub millis: Option<i64>,
    pub headers: Vec<(&'static str, Option<Vec<u8>>)>,
}

impl Message {
    pub fn new(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self {
            value: Some(value.as_ref().to_vec()),
            ..Self::null(key)
        }
    }

    pub fn null(key: impl AsRef<[u8]>) -> Self {
        Self {
            key: Some(key.as_ref().to_vec()),
            ..Self::default()
        }
    }

    pub fn on(self, partition: i32) -> Self {
        Self {
            partition: Some(partition),
            ..self
        }
    }
}

/// Repeats a request about one topic until it succeeds, or fails with `done` because an earlier try did.
fn insist(done: RDKafkaErrorCode, request: impl Fn() -> KafkaResult<Vec<TopicResult>>) {
    eventually(|| match request().map_err(|error| error.to_string())?[0] {
        Err((_, code)) if code != done => Err(code.to_string()),
        _ => Ok(()),
    });
}

pub struct Topic {
    pub name: String,
    pub brokers: String,
    is_owned: bool,
    admin: AdminClient<DefaultClientContext>,
    producer: parking_lot::Mutex<Option<FutureProducer>>,
}

impl Topic {
    /// Only a name, until it is created.
    pub fn named(brokers: &str) -> Self {
        let admin = ClientConfig::new().set("bootstrap.servers", brokers).create().unwrap();
        Self {
            name: unique_name(),
            brokers: brokers.to_owned(),
            is_owned: true,
            admin,
            producer: None.into(),
        }
    }

    pub fn new(brokers: &str, partitions: i32) -> Self {
        let topic = Self::named(brokers);
        topic.create(partitions);
        topic
    }

    pub fn create(&self, partitions: i32) {
        self.create_as(partitions, TopicReplication::Fixed(-1));
    }

    /// With these replicas for each partition, its leader first.
    pub fn placed(brokers: &str, replicas: &[&[i32]]) -> Self {
        let topic = Self::named(brokers);
        topic.create_as(replicas.len() as i32, TopicReplication::Variable(replicas));
        topic
    }

    /// Replaces all of its settings.
    pub fn configure(&self, settings: &[(&str, &str)]) {
        let change = AlterConfig {
            specifier: ResourceSpecifier::Topic(&self.name),
            entries: settings.iter().copied().collect(),
        };
        eventually(
            || match block_on(self.admin.alter_configs([&change], &AdminOptions::new())) {
                Ok(results) if results[0].is_ok() => Ok(()),
                other => Err(other),
            },
        );
    }

    fn create_as(&self, partitions: i32, replication: TopicReplication) {
        let topic = NewTopic::new(&self.name, partitions, replication).set("max.message.bytes", "16777216");
        insist(RDKafkaErrorCode::TopicAlreadyExists, || {
            block_on(self.admin.create_topics([&topic], &AdminOptions::new()))
        });
        self.wait_for_partitions(partitions);
    }

    fn wait_for_partitions(&self, partitions: i32) {
        let (client, patience) = (self.admin.inner(), Duration::from_secs(1));
        eventually(|| {
            client.fetch_metadata(Some(&self.name), patience)?;
            (0..partitions).try_for_each(|partition| client.fetch_watermarks(&self.name, partition, patience).map(drop))
        });
        *self.producer.lock() = None;
    }

    pub fn delete(&self) {
        block_on(self.admin.delete_topics(&[&self.name], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    }

    pub fn grow(&self, partitions: i32) {
        let wanted = NewPartitions::new(&self.name, partitions as usize);
        insist(RDKafkaErrorCode::InvalidPartitions, || {
            block_on(self.admin.create_partitions([&wanted], &AdminOptions::new()))
        });
        self.wait_for_partitions(partitions);
    }

    /// With a new producer each time, until one is lucky in the broker that it asks. It may publish repeats.
    pub fn insist_on_publishing(&self, message: &Message) {
        eventually(|| {
            let producer = self.producer(&[("enable.idempotence", "false"), ("message.timeout.ms", "500")]);
            block_on(self.try_enqueue(&producer, message)?)
        });
    }

    /// Does to a partition what retention would.
    pub fn expire_before(&self, partition: i32, offset: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets
            .add_partition_offset(&self.name, partition, Offset::Offset(offset))
            .unwrap();
        eventually(|| block_on(self.admin.delete_records(&offsets, &AdminOptions::new()))?.elements()[0].error());
    }

    /// Its first offset, and its end.
    pub fn watermarks(&self, partition: i32) -> (i64, i64) {
        eventually(|| {
            self.admin
                .inner()
                .fetch_watermarks(&self.name, partition, Duration::from_secs(1))
        })
    }

    /// The same topic for a client that starts from these brokers. Dropping it deletes nothing.
    pub fn through(&self, brokers: &str) -> Self {
        let mut topic = Self::named(brokers);
        topic.name = self.name.clone();
        topic.is_owned = false;
        topic
    }

    /// One that never gives up on a record, and keeps their order.
    pub fn producer(&self, properties: &[(&str, &str)]) -> FutureProducer {
        let usual = [
            ("bootstrap.servers", self.brokers.as_str()),
            ("enable.idempotence", "true"),
            ("message.timeout.ms", "0"),
            ("message.max.bytes", "16777216"),
            ("queue.buffering.max.messages", "0"),
            ("reconnect.backoff.max.ms", "500"),
            ("topic.metadata.refresh.interval.ms", "1000"),
            ("metadata.max.age.ms", "60000"),
        ];
        let config: ClientConfig = usual
            .iter()
            .chain(properties)
            .map(|&(name, value)| (name.to_owned(), value.to_owned()))
            .collect();
        config.create().unwrap()
    }

    /// A producer in a transaction that it has just begun.
    pub fn transaction(&self) -> FutureProducer {
        let producer = self.producer(&[
            ("transactional.id", &unique_name()),
            ("transaction.timeout.ms", "300000"),
        ]);
        producer.init_transactions(PATIENCE).unwrap();
        producer.begin_transaction().unwrap();
        producer
    }

    /// Resolves once the broker has acknowledged the message.
    pub fn enqueue(&self, producer: &FutureProducer, message: &Message) -> impl Future<Output = ()> + use<> {
        let delivery = self.try_enqueue(producer, message).unwrap();
        async { delivery.await.unwrap() }
    }

    fn try_enqueue(
        &self,
        producer: &FutureProducer,
        message: &Message,
    ) -> KafkaResult<impl Future<Output = KafkaResult<()>> + use<>> {
        let Message {
            partition,
            key,
            value,
            millis,
            headers,
        } = message;
        let add = |all: OwnedHeaders, (key, value): &(&str, Option<Vec<u8>>)| {
            all.insert(Header {
                key,
                value: value.as_ref(),
            })
        };
        let record = FutureRecord {
            partition: *partition,
            key: key.as_ref(),
            payload: value.as_ref(),
            timestamp: *millis,
            headers: (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), add)),
            ..FutureRecord::to(&self.name)
        };
        let delivery = producer.send_result(record).map_err(|(error, _)| error)?;
        Ok(async { delivery.await.unwrap().map(drop).map_err(|(error, _)| error) })
    }

    pub fn publish_with(&self, producer: &FutureProducer, messages: impl IntoIterator<Item = Message>) {
        let deliveries: Vec<_> = messages
            .into_iter()
            .map(|message| self.enqueue(producer, &message))
            .collect();
        block_on(async { tokio::time::timeout(2 * PATIENCE, join_all(deliveries)).await }).unwrap();
    }

    pub fn publish(&self, messages: impl IntoIterator<Item = Message>) {
        let producer = self.producer.lock().get_or_insert_with(|| self.producer(&[])).clone();
        self.publish_with(&producer, messages);
    }
}

impl Drop for Topic {
    fn drop(&mut self) {
        let options = AdminOptions::new().request_timeout(Some(Duration::from_secs(1)));
        if self.is_owned {
            _ = block_on(self.admin.delete_topics(&[&self.name], &options));
        }
    }
}
