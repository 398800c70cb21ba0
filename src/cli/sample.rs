//! The topic's last records, with the schemas that they need.

use crate::catalog::Times;
use crate::config::{self, Config};
use crate::event::{Decoder, Record, Road, Schemas, Source};
use crate::kafka;
use crate::time::Time;

pub(super) struct Sample {
    /// Oldest first.
    pub records: Vec<Record>,
    /// Of each record.
    pub sources: Vec<Source>,
    pub schemas: Schemas,
    pub taken: Time,
}

impl Sample {
    pub async fn take(config: &Config, count: usize) -> anyhow::Result<Self> {
        let settings = config.kafka.clone();
        let settings =
            settings.ok_or_else(|| config::Error::new("kafka.brokers", "it is required to read the topic"))?;
        let read = tokio::task::spawn_blocking(move || kafka::last_records(&settings, count));
        let as_history = |(partition, record): (i32, Record)| {
            let incarnation = 0;
            let is_history = true;
            (
                Source::Kafka { incarnation, partition },
                Record { is_history, ..record },
            )
        };
        let (sources, records): (Vec<Source>, Vec<Record>) = read.await??.into_iter().map(as_history).unzip();
        let now = Time::system();
        Ok(Self {
            schemas: config.catalog.schemas(&records, Times { queued: now, now }).await?,
            records,
            sources,
            taken: now,
        })
    }

    pub fn each(&self) -> impl Iterator<Item = (Source, &Record)> {
        self.sources.iter().copied().zip(&self.records)
    }

    pub fn roads<'a>(&'a self, decoder: &'a Decoder) -> impl Iterator<Item = Road<'a>> {
        self.each()
            .map(|(source, record)| decoder.road(&self.schemas, source, record, self.taken))
    }
}
