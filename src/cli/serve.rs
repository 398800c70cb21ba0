//! `serve`: one pod, or one follower.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use super::logging::start_logging;
use super::renewal::Renewal;
use crate::config::Config;
use crate::pod;
use crate::pod::follower::Following;
use crate::runtime::{self, Signals};

pub async fn run(config: Config) -> anyhow::Result<()> {
    let mut signals = Signals::catch()?;
    let renewal = Renewal::catch()?;
    config.check_clients()?;
    start_logging(&config.log);
    // Each watcher holds a connection, and the usual soft limit is 1,024 files.
    if let Ok((_, hard_limit)) = getrlimit(Resource::RLIMIT_NOFILE) {
        _ = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit);
    }
    runtime::keep_releasing_memory();
    let mut secrets = config.secrets();
    if let Some(upstream) = config.upstream.clone() {
        renewal.start(secrets);
        return Following::listen(config, upstream.link)?.run(signals.next()).await;
    }
    let pod = pod::start(config)?;
    secrets.push(pod.database.secrets());
    renewal.start(secrets);
    pod.run(signals).await
}
