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
mod sign_in;
mod token;
mod topic;

pub use assignment::Share;
pub use commits::{Commit, Look};
pub use error::{Error, Result};
pub use group::Member;
pub use local::LocalBroker;
pub use peek::Peek;
pub use properties::is_secret;
pub use reading::{Reading, Stretch};
pub use retention::Retention;
pub use sample::last_records;
pub use settings::{Settings, Start};
pub use sign_in::{Credentials, SignIn};
pub use token::TokenCommand;
pub use topic::{TopicClient, Watermarks};
