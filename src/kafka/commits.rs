//! The group's offsets. Lag tools read them, and pods look at who else writes them.

use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::assignment::Share;
use super::error::Result;

const LOOK_TIMEOUT: Duration = Duration::from_secs(5);

/// What the group has for one partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Commit {
    pub partition: i32,
    pub offset: i64,
    /// Whatever its writer sent with it.
    pub stamp: String,
}

/// The commits, on their way. It gives none if they cannot be had.
pub type Look = JoinHandle<Vec<Commit>>;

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
        let Self { consumer, topic } = self.clone();
        std::thread::spawn(move || {
            let mut wanted = TopicPartitionList::new();
            wanted.add_partition_range(&topic, 0, partitions as i32 - 1);
            let found = consumer.committed_offsets(wanted, LOOK_TIMEOUT).unwrap_or_default();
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
            commits
        })
    }
}
