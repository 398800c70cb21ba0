//! The only user of rdkafka.

mod admin;
mod assignment;
mod census;
mod error;
mod group;
mod inbox;
mod local;
mod marks;
mod partition;
mod peek;
mod properties;
mod record;
mod retention;
mod settings;
mod topic;

pub use assignment::Assignment;
pub use error::{Error, Result};
pub use group::Member;
pub use local::LocalBroker;
pub use partition::Partition;
pub use peek::Peek;
pub use properties::{check_client, check_property};
pub use retention::Retention;
pub use settings::{Settings, Start};
pub use topic::{TopicClient, Watermarks};
