//! The only user of rdkafka.

mod admin;
mod assignment;
mod census;
mod commits;
mod error;
mod group;
mod inbox;
mod local;
mod marks;
mod message;
mod peek;
mod prefetch;
mod properties;
mod reading;
mod retention;
mod sample;
mod settings;
mod token;
mod topic;

pub use assignment::Share;
pub use commits::{Commit, Look};
pub use error::{Error, Result};
pub use group::Member;
pub use local::LocalBroker;
pub use peek::Peek;
pub use properties::{check_client, check_property, is_secret};
pub use reading::{Reading, Stretch};
pub use retention::Retention;
pub use sample::last_records;
pub use settings::{Settings, Start};
pub use token::{TokenCommand, Tokens};
pub use topic::{TopicClient, Watermarks};
