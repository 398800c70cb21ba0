//! `serve`: one pod.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::logging::start_logging;
use crate::config::{self, Config};
use crate::runtime::Signals;
use crate::{kafka, pod};

pub async fn run(config: Config) -> anyhow::Result<()> {
    let signals = Signals::catch()?;
    if let Some(settings) = &config.kafka {
        kafka::check_client(settings).map_err(|error| config::Error::new("kafka.properties", error))?;
    }
    start_logging(&config.log);
    // Each watcher holds a connection, and the usual soft limit is 1,024 files.
    if let Ok((_, hard_limit)) = getrlimit(Resource::RLIMIT_NOFILE) {
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit);
    }
    pod::start(config)?.run(signals).await
}
