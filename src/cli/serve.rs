//! `serve`: one pod.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::logging::start_logging;
use crate::config::Config;
use crate::pod;
use crate::runtime::Signals;

pub async fn run(config: Config) -> anyhow::Result<()> {
    let signals = Signals::catch()?;
    config.check_clients()?;
    start_logging(&config.log);
    // Each watcher holds a connection, and the usual soft limit is 1,024 files.
    if let Ok((_, hard_limit)) = getrlimit(Resource::RLIMIT_NOFILE) {
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit);
    }
    pod::start(config)?.run(signals).await
}
