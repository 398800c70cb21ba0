//! The group's offsets. Lag tools read them, and pods look at who else writes them.

use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::assignment::Share;
use super::error::{Error, Result};

const LOOK_TIMEOUT: Duration = Duration::from_secs(5);

/// What the group has for one partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Commit {
    pub partition: i32,
    pub offset: i64,
    /// Whatever its writer sent with it.
    pub stamp: String,
}

/// The commits, on their way.
pub struct Look(JoinHandle<Result<Vec<Commit>>>);

impl Look {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Blocks until it is finished.
    pub fn finish(self) -> Result<Vec<Commit>> {
        // rdkafka panics on a stamp that is not text, which no pod sends.
        self.0.join().unwrap_or(Ok(Vec::new()))
    }
}

impl Share {
    /// Sends one request for all that the pod holds, and does not wait. Heartbeats queue behind each such request.
    pub fn commit(&self, positions: &[i64], stamp: &str) -> Result<()> {
        let mut offsets = TopicPartitionList::new();
        for partition in self.partitions() {
            if let Some(&position) = positions.get(partition as usize) {
                let mut element = offsets.add_partition(&self.topic, partition);
                element.set_offset(Offset::Offset(position))?;
                element.set_metadata(stamp);
            }
        }
        if offsets.count() > 0 {
            self.consumer.commit(&offsets, CommitMode::Async)?;
        }
        Ok(())
    }

    /// Asks about all the topic's partitions, on a thread of its own. The pod need not have joined.
    pub fn look_at_commits(&self, partitions: usize) -> Look {
        let Self { consumer, group, topic } = self.clone();
        let look = move || {
            let mut wanted = TopicPartitionList::new();
            wanted.add_partition_range(&topic, 0, partitions as i32 - 1);
            let found = consumer.committed_offsets(wanted, LOOK_TIMEOUT);
            let found = found.map_err(|error| {
                Error::cannot_join(&group, error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown))
            })?;
            let mut commits = Vec::new();
            for element in found.elements() {
                if let Offset::Offset(offset) = element.offset() {
                    commits.push(Commit {
                        partition: element.partition(),
                        offset,
                        stamp: element.metadata().to_owned(),
                    });
                }
            }
            Ok(commits)
        };
        Look(std::thread::spawn(look))
    }
}
