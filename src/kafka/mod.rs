//! The only user of rdkafka.

mod assignment;
mod describe;
mod error;
mod group;
mod inbox;
mod local;
mod partition;
mod properties;
mod record;
mod settings;
mod topic;

pub use assignment::Assignment;
pub use error::{Error, Result};
pub use group::Member;
pub use local::LocalBroker;
pub use partition::Partition;
pub use properties::{check_client, check_property};
pub use settings::{Settings, Start};
pub use topic::{TopicClient, Watermarks};
