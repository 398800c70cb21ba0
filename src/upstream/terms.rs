//! What an upstream says before its frames, and how it is asked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::cache::relay::{PROTOCOL, Request};
use crate::event::{Field, IndexFields, Rules};
use crate::time::Time;

/// Its answer is a [`Greeting`] as a line of JSON, and then frames. With no `request`, it is only the greeting.
pub const FOLLOW_PATH: &str = "/follow";
/// Its answer is a [`ClockReading`]. With a `request`, the upstream also hurries to a later as-of time.
pub const CLOCK_PATH: &str = "/follow/clock";

/// The settings that shape answers. A follower takes them from its upstream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    id: Field,
    version: Field,
    updated_at: Field,
    timezone: Option<String>,
    sum: BTreeSet<Field>,
    indexes: BTreeMap<String, IndexFields>,
    pub list_name: String,
    pub window: Duration,
    pub max_staleness: Duration,
}

impl Terms {
    pub fn new(rules: &Rules, list_name: &str, window: Duration, max_staleness: Duration) -> Self {
        Self {
            id: rules.id.clone(),
            version: rules.version.clone(),
            updated_at: rules.updated_at.clone(),
            timezone: rules.timezone.clone(),
            sum: rules.sum.clone(),
            indexes: rules.indexes.clone(),
            list_name: list_name.to_owned(),
            window,
            max_staleness,
        }
    }

    /// Those for reading events are left at their defaults.
    pub fn rules(&self) -> Rules {
        Rules {
            id: self.id.clone(),
            version: self.version.clone(),
            updated_at: self.updated_at.clone(),
            timezone: self.timezone.clone(),
            sum: self.sum.clone(),
            indexes: self.indexes.clone(),
            ..Rules::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    pub terms: Terms,
    pub clock: ClockReading,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ClockReading {
    /// Another epoch may be another server, with another clock.
    pub epoch: i64,
    /// Postgres's time is no later than this.
    pub now: Time,
}

pub(super) fn request_to_text(request: &Request) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(postcard::to_stdvec(&(PROTOCOL, request)).expect("its parts have known lengths"))
}

/// `None` unless it is one of this release's protocol.
pub fn request_from_text(text: &str) -> Option<Request> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
    let (protocol, request): (u32, Request) = postcard::from_bytes(&bytes).ok()?;
    (protocol == PROTOCOL).then_some(request)
}
